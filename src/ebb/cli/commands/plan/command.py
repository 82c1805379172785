from ebb.cli.commands.plan import waive_flag
from ebb.cli.options import flags, plan_flags, report_flags


def plan(
    nodes: plan_flags.Nodes = None,
    selector: plan_flags.Selector = "",
    threshold: plan_flags.Threshold = None,
    headroom: plan_flags.Headroom = None,
    max_nodes: plan_flags.MaxNodes = None,
    min_per_pool: plan_flags.MinPerPool = 0,
    min_per_zone: plan_flags.MinPerZone = 0,
    pool_label: plan_flags.PoolLabel = None,
    allow_pending: plan_flags.AllowPending = False,
    minimize: plan_flags.Objective = plan_flags.Minimize.COST,
    waive: waive_flag.Waive = None,
    node_types: report_flags.NodeTypes = None,
    html: report_flags.Html = None,
    files: flags.Files = None,
    output: flags.WideOutput = flags.WideForm.TABLE,
    config: flags.ConfigFile = None,
    scheduler_config: flags.SchedulerConfig = None,
    now: flags.Now = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Show the nodes that can go, and what keeps the others.

    Every pod on them gets a place that the scheduler would accept. Blockers are ranked by what
    lifting them saves, each with its cure. It also says which nodes to provision for Pending pods,
    and where a cheaper node pays. Nothing is changed.
    """
    from ebb.advice.blockers import waiving
    from ebb.advice.blockers.ranking import rank_blockers
    from ebb.advice.blockers.trials import make_trial
    from ebb.capacity.provisioning.advice import advise
    from ebb.cli.commands.plan.blockers_report import Answer
    from ebb.cli.commands.plan.report import print_plan
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.read_cluster import read
    from ebb.inputs.files.config import load_config
    from ebb.inputs.files.node_types import load_node_types
    from ebb.inputs.files.scheduler_config import load_schedulers

    loaded = load_config(config, load_schedulers(scheduler_config))
    options = plan_flags.plan_options(
        nodes=nodes,
        selector=selector,
        threshold=threshold,
        headroom=headroom,
        max_nodes=max_nodes,
        min_per_pool=min_per_pool,
        min_per_zone=min_per_zone,
        pool_label=pool_label,
        allow_pending=allow_pending,
        minimize=minimize,
    )
    types = load_node_types(node_types)
    cluster_input = read(files, kubeconfig, context, now, namespace)
    # Without its pods, every node would look free to go.
    cluster_input.require(pods=True)
    view, what_if = cluster_input.view(loaded, types), None
    waivers = waive_flag.waivers(waive, view.cluster, namespace) if waive else []
    with progress_bar() as progress:
        trial = make_trial(view, options, progress)
        if waivers:
            trial, what_if = waiving.waive(trial, options, waivers, progress)
        ranking = rank_blockers(trial, options, progress)
        view, result = trial.view, trial.plan
        # Its layout is as large as the one that the advice makes.
        del trial
        advice = advise(view, result, options, progress)
    answer = Answer(result, ranking, view.catalog.pricing, what_if)
    if html:
        from ebb.cli.html.node_map import node_map
        from ebb.cli.html.page import write_page

        zones = node_map(view, plan=result)
        warnings = result.warnings + advice.warnings
        write_page(html, "plan", zones, warnings, answer=answer, advice=advice)
    print_plan(output, answer, advice)
