from ebb.cli.options import flags


def explain(
    source: flags.InputFlags,
    workload: flags.WorkloadName,
    replicas: flags.Replicas,
    namespace: flags.Namespace = None,
    all_namespaces: flags.AllNamespaces = False,
    output: flags.Output = flags.Form.TABLE,
    ask_pods: flags.AskPods = False,
    config: flags.ConfigFile = None,
) -> None:
    """Show which pods a scale-down would remove, and why.

    Beside it stands what stock Kubernetes might leave. Nothing is changed.
    """
    import asyncio

    from ebb.cli.commands.explain.report import print_explanation
    from ebb.cli.read_cluster import locate, parse_subject, read
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import HELPS_TO_STEER, NEEDED_TO_STEER
    from ebb.inputs.files.config import load_config
    from ebb.steering import explanation
    from ebb.steering.facts import NO_FACTS, Facts
    from ebb.steering.replica_sets import check_steerable, replica_set_for

    kind, name = parse_subject(workload)
    check_steerable(kind)
    if ask_pods and source.files:
        raise InputError("--ask-pods needs a live cluster, so it cannot go with -f")
    loaded = load_config(config)
    cluster_input = read(source, namespace, NEEDED_TO_STEER, HELPS_TO_STEER, loaded.all_annotations)
    cluster = cluster_input.cluster
    replica_set = replica_set_for(
        cluster, locate(cluster_input, kind, name, namespace, all_namespaces)
    )
    cluster_input.require(nodes=replica_set.replicas > 0, pods=replica_set.replicas > 0)

    async def gather() -> Facts:
        from ebb.actions.gathering import Gatherer
        from ebb.kube.client import Client

        async with Client(source.connection()) as client:
            return await Gatherer.for_cli(client, loaded, ask_pods).gather(cluster, replica_set)

    facts = NO_FACTS
    if not source.files and 0 < replicas < len(cluster.active_pods(replica_set)):
        facts = asyncio.run(gather())
    chooser = loaded.choosers.create(cluster, replica_set, cluster_input.now, facts=facts)
    choice = chooser.victims(replicas)
    print_explanation(output, explanation.explain(cluster, replica_set, replicas, chooser, choice))
