from typing import Annotated

from typer import Option

from ebb.cli import flags


def plan(
    nodes: Annotated[
        list[str] | None,
        Option("--node", metavar="NAME", help="Ask about this node, however busy. Repeatable."),
    ] = None,
    selector: Annotated[
        str, Option("--selector", "-l", metavar="LABELS", help="Ask about the nodes that match.")
    ] = "",
    threshold: Annotated[
        str | None, Option(metavar="SHARE", help="Keep nodes with more requested, as 50% or 0.5.")
    ] = None,
    headroom: Annotated[
        str | None, Option(metavar="SHARE", help="Keep this much of the cpu and memory free.")
    ] = None,
    max_nodes: Annotated[int | None, Option(min=0, help="Remove at most this many.")] = None,
    min_per_pool: Annotated[int, Option(min=0, help="Leave this many nodes in each pool.")] = 0,
    min_per_zone: Annotated[int, Option(min=0, help="Leave this many nodes in each zone.")] = 0,
    pool_label: Annotated[
        str | None, Option(metavar="KEY", help="The label that names a node's pool, if unusual.")
    ] = None,
    allow_pending: Annotated[
        bool,
        Option("--allow-pending", help="Include nodes whose pods wait until the Node is deleted."),
    ] = False,
    files: flags.Files = None,
    output: flags.Output = flags.Form.TABLE,
    scheduler_config: flags.SchedulerConfig = None,
    now: flags.Now = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Show the most nodes that can go, and why the others stay.

    Every pod on them gets a place that the scheduler would accept. Nothing is changed.
    """
    from ebb.cli.reading import read
    from ebb.errors import InputError
    from ebb.manifests.scheduler_file import load_schedulers
    from ebb.model.markers import POOL_LABELS
    from ebb.model.selectors import parse_selector
    from ebb.planning.options import PlanOptions, parse_share
    from ebb.planning.plan import make_plan
    from ebb.report.plan import print_plan
    from ebb.report.progress import progress_bar

    try:
        selected = parse_selector(selector)
    except ValueError as error:
        raise InputError(f"--selector: {error}") from error
    options = PlanOptions(
        nodes=tuple(it.removeprefix("node/") for each in nodes or () for it in each.split(",")),
        selector=selected,
        threshold=None if threshold is None else parse_share(threshold, "--threshold"),
        headroom=parse_share(headroom or "0", "--headroom"),
        most_nodes=max_nodes,
        fewest_per_pool=min_per_pool,
        fewest_per_zone=min_per_zone,
        pool_labels=(pool_label,) if pool_label else POOL_LABELS,
        allow_pending=allow_pending,
        schedulers=load_schedulers(scheduler_config),
    )
    reading = read(files, kubeconfig, context, now, namespace)
    # Without its pods, every node would look free to go.
    reading.require(pods=True)
    with progress_bar() as progress:
        result = make_plan(reading.cluster, reading.now, options, progress)
    print_plan(output, result)
