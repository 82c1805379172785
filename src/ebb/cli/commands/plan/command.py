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
    """Show the nodes that can go, and what keeps the others.

    Every pod on them gets a place that the scheduler would accept. Blockers are ranked by what
    lifting them saves, each with its fix. It also says which nodes to provision for Pending pods,
    and where a cheaper node pays. Nothing is changed.
    """
    from ebb.advice.blockers import waiving
    from ebb.advice.blockers.ranking import rank_blockers
    from ebb.advice.blockers.trials import make_trial
    from ebb.capacity.provisioning.advice import advise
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
        trial = make_trial(view, options, progress)
        if waivers:
            trial, waived = waiving.waive(trial, options, waivers, progress)
        ranking = rank_blockers(trial, options, progress)
        view, result = trial.view, trial.plan
        # This frees the trial's layout before `advise` builds another of the same size.
        del trial
        advice = advise(view, result, options, progress)
    report = PlanReport(result, ranking, view.catalog.pricing, waived)
    if html:
        from ebb.cli.html.page import write_page

        warnings = result.warnings + advice.warnings
        write_page(html, "plan", view, warnings, report=report, advice=advice)
    print_plan(output, report, advice)
