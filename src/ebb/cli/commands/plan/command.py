from ebb.cli.commands.plan import waive_flag
from ebb.cli.options import flags, report_flags
from ebb.cli.options.plan_flags import PlanFlags


def plan(
    config: flags.ConfigFlags,
    source: flags.InputFlags,
    plan_flags: PlanFlags,
    waive: waive_flag.Waive = None,
    node_types: report_flags.NodeTypes = None,
    html: report_flags.Html = None,
    output: flags.WideOutput = flags.WideForm.TABLE,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Show what the nodes cost, what could be saved now, and what each fix adds.

    Every pod that moves gets a place that the scheduler would accept. It also says which nodes to
    provision for Pending pods. Nothing is changed.
    """
    from ebb.advice.blockers import waiving
    from ebb.advice.blockers.ranking import rank_blockers
    from ebb.advice.savings import savings_of
    from ebb.cli.commands.plan.blockers_report import PlanReport
    from ebb.cli.commands.plan.report import print_plan
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.read_cluster import read

    loaded = config.load().with_prices(node_types)
    options = plan_flags.options()
    cluster_input = read(source, namespace, with_prices=not node_types)
    # Without its pods, every node would look free to go.
    cluster_input.require(pods=True)
    view = loaded.view(cluster_input.cluster, cluster_input.now)
    waived = None
    waivers = waive_flag.waivers(waive, view.cluster, namespace) if waive else []
    with progress_bar() as progress:
        savings = savings_of(view, options, progress)
        if waivers:
            savings, waived = waiving.waive(savings, options, waivers, progress)
        ranking = rank_blockers(savings, options, progress)
    report = PlanReport(savings, ranking, waived)
    if html:
        from ebb.cli.html.page import write_page

        write_page(html, "plan", savings.view, report.warnings, report=report)
    print_plan(output, report)
