from typing import Annotated

from typer import Argument

from ebb.cli.options import flags


def fit(
    source: flags.InputFlags,
    subject: Annotated[
        list[str],
        Argument(metavar="KIND/NAME", help="pod/NAME, or a workload such as deploy/NAME."),
    ],
    namespace: flags.Namespace = None,
    all_namespaces: flags.AllNamespaces = False,
    output: flags.Output = flags.Form.TABLE,
    scheduler_config: flags.SchedulerConfig = None,
) -> None:
    """Show which nodes the scheduler would accept a pod on.

    For a running pod this is about its replacement, as if the pod were gone. For a workload it is
    about one more pod.
    """
    from ebb.cli.commands.fit.report import print_fit
    from ebb.cli.read_cluster import locate, parse_subject, read
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import POD, WORKLOADS
    from ebb.inputs.files.scheduler_config import load_schedulers
    from ebb.model.objects import Pod, Workload
    from ebb.moves.missing_input import missing_input_warnings
    from ebb.scheduling.fit import Fit
    from ebb.scheduling.incoming_pod import incoming_pod_for, one_more
    from ebb.scheduling.layout import Layout
    from ebb.steering.replica_sets import not_found

    kind, name = parse_subject(subject)
    if kind not in (resource.kind for resource in (POD, *WORKLOADS)):
        raise InputError(f"name a pod or a workload, such as pod/NAME or deploy/NAME, not a {kind}")
    schedulers = load_schedulers(scheduler_config)
    cluster_input = read(source, namespace)
    cluster_input.require()
    cluster = cluster_input.cluster
    ref = locate(cluster_input, kind, name, namespace, all_namespaces)
    found, layout = cluster.get(ref), Layout(cluster)
    if isinstance(found, Pod):
        result = Fit(layout, incoming_pod_for(cluster, found), [found], schedulers)
        what = f"A replacement for {ref}" if found.node_name else str(ref)
    elif isinstance(found, Workload) and kind == "DaemonSet":
        result = Fit(layout, one_more(cluster, found), cluster.active_pods(found), schedulers)
        what = f"The pod of {ref}"
    elif isinstance(found, Workload):
        result = Fit(layout, one_more(cluster, found), (), schedulers)
        what = f"One more pod of {ref}"
    else:
        raise not_found(cluster, ref)
    nodes = [fit._replace(score=None) if kind == "DaemonSet" else fit for fit in result.nodes()]
    print_fit(output, what, nodes, list(missing_input_warnings(cluster)))
