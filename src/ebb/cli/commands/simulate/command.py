from ebb.cli.commands.simulate import flags as simulate_flags
from ebb.cli.options import flags, report_flags


def simulate(
    config: flags.ConfigFlags,
    source: flags.InputFlags,
    scenario: simulate_flags.Scenario = None,
    prometheus: simulate_flags.Prometheus = None,
    prometheus_token_file: simulate_flags.PrometheusToken = None,
    prometheus_ca: simulate_flags.PrometheusCa = None,
    prometheus_tenant: simulate_flags.PrometheusTenant = None,
    prometheus_selector: simulate_flags.PrometheusSelector = None,
    history: simulate_flags.History = None,
    date_order: simulate_flags.Dates = None,
    policies: simulate_flags.Policies = None,
    recommend: simulate_flags.Recommend = False,
    consolidate: simulate_flags.Consolidation = None,
    threshold: simulate_flags.Threshold = None,
    removal_delay: simulate_flags.RemovalDelay = None,
    start_up: simulate_flags.StartUp = "90s",
    node_types: report_flags.NodeTypes = None,
    scoring: simulate_flags.Score = None,
    rollouts_per_day: simulate_flags.Rollouts = 0,
    duration: simulate_flags.Duration = None,
    warm_up: simulate_flags.WarmUp = None,
    step: simulate_flags.Step = None,
    seeds: simulate_flags.Seeds = None,
    seed: simulate_flags.Seed = 0,
    jobs: simulate_flags.Jobs = None,
    html: report_flags.Html = None,
    output: flags.Output = flags.Form.TABLE,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Show what ebb would save each month, against what a cluster does today.

    It plays replica counts through time on a model of the scheduler and a node autoscaler. Nothing
    is changed.
    """
    from dataclasses import replace

    from ebb.autoscalers.rules import Consolidation, Tuning
    from ebb.cli.commands.simulate.answer import Answer
    from ebb.cli.commands.simulate.recommendation_report import print_recommendation
    from ebb.cli.commands.simulate.records import Records, with_prometheus
    from ebb.cli.commands.simulate.report import print_comparison
    from ebb.cli.commands.simulate.runs import run_trials, usable_cores
    from ebb.cli.commands.simulate.start import as_first_answer, from_cluster, from_scenario
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.read_cluster import read
    from ebb.errors import InputError
    from ebb.inputs.files.config import load_config
    from ebb.inputs.files.history.load import load_history
    from ebb.inputs.files.node_types import load_node_types
    from ebb.inputs.files.scheduler_config import load_schedulers
    from ebb.inputs.prometheus.client import Prometheus
    from ebb.moves.consolidation.options import parse_share
    from ebb.simulation.comparison import Comparison
    from ebb.simulation.policies.registry import policies_named
    from ebb.simulation.recommendation.frontier import Frontier, Point
    from ebb.simulation.recommendation.trials import trials, usual_trials
    from ebb.simulation.setup import Setup, Trial

    wrong_threshold = InputError("--threshold goes with --consolidate when-underused")
    if threshold and consolidate not in (None, simulate_flags.Consolidate.WHEN_UNDERUSED):
        raise wrong_threshold
    if scenario and (source.files or history or prometheus or node_types or rollouts_per_day):
        raise InputError(
            "a scenario states its own cluster, demand, node types and rollouts, so --scenario "
            "takes no -f, --history, --prometheus, --node-types or --rollouts-per-day"
        )
    if recommend and policies:
        raise InputError("--recommend chooses the policies itself, so it takes no --policy")
    names = policies_named(policies or ())
    access = prometheus_token_file, prometheus_ca, prometheus_tenant, prometheus_selector
    if prometheus is None and any(access):
        raise InputError("the --prometheus-* flags go with --prometheus URL")
    if prometheus and history and node_types:
        raise InputError("--history and --node-types leave nothing to read from --prometheus")
    server = None if prometheus is None else Prometheus(prometheus, *access)
    is_fetched = bool(server and not history)
    schedulers = load_schedulers(config.scheduler_config)
    if scoring:
        schedulers = {
            name: replace(profile, strategy=scoring.value) for name, profile in schedulers.items()
        }
    stated = load_config(config.config, schedulers)
    setup = Setup(
        removal_delay=simulate_flags.parse_span(removal_delay or "10m", "--removal-delay"),
        threshold=parse_share(threshold or "50%", "--threshold"),
        start_up=simulate_flags.parse_span(start_up, "--start-up", 1),
        warm_up=simulate_flags.parse_span(
            warm_up or ("0" if history or server else "1d"), "--warm-up"
        ),
        duration=simulate_flags.parse_span(
            duration or ("7d" if is_fetched else "1d"), "--duration", 1
        ),
        step=simulate_flags.parse_span(step or "5m", "--step", 10),
        nodes=stated.settings.nodes,
        loops=stated.settings.loops,
        evictions=stated.settings.evictions,
        choosers=stated.choosers,
        schedulers=schedulers,
    )
    if scenario:
        start = from_scenario(scenario, setup, seed)
    else:
        types = load_node_types(node_types)
        day_first = None if date_order is None else date_order is simulate_flags.DateOrder.DAY_FIRST
        recorded = load_history(history, day_first) if history else None
        cluster_input = read(
            source, namespace, all_annotations=stated.all_annotations, with_prices=not types
        )
        cluster_input.require(pods=True)
        records = Records(recorded, types)
        if server:
            records = with_prometheus(records, server, cluster_input, setup)
        lasts_as_recorded = duration is None or is_fetched
        start = from_cluster(cluster_input, setup, records, rollouts_per_day, lasts_as_recorded)

    def as_stated(_: str, tuning: Tuning) -> Tuning:
        """A flag holds for every pool."""
        return tuning.in_mode(Consolidation(consolidate or tuning.mode))._replace(
            threshold=setup.threshold if threshold else tuning.threshold,
            delay_seconds=setup.removal_delay if removal_delay else tuning.delay_seconds,
        )

    start = start._replace(setup=start.setup.retuned(as_stated))
    modes = {tuning.mode for tuning in start.setup.tunings.values()}
    if threshold and Consolidation.WHEN_UNDERUSED not in modes:
        raise wrong_threshold
    if setup.step > start.setup.duration:
        raise InputError("--step is longer than the time that is measured")
    if seeds is None:
        start = as_first_answer(start, keeps_step=step is not None)
    default_seeds = 1 if recommend or is_fetched or start.setup.is_coarse else 3
    seed_range = range(seed, seed + (seeds or default_seeds))
    if policies:
        tried = [Trial(name, start.setup) for name in names]
    else:
        make_trials = trials if recommend else usual_trials
        tried = make_trials(start.setup, start.autoscaler)
    with progress_bar() as progress:
        results = run_trials(start.subject, tried, seed_range, jobs or usable_cores(), progress)
    points = list(map(Point, tried, results))
    frontier = Frontier(points) if recommend else None
    shown = frontier.before_and_after() if frontier else points
    runs = {trial.policy: outcomes for trial, outcomes in shown}
    setups = dict(point.trial for point in shown)
    comparison = Comparison(start.setup, seed_range, runs, start.warnings, start.pricing, setups)
    answer = Answer(start, comparison, frontier)
    if html:
        from ebb.cli.html.page import write_page

        write_page(html, "simulate", start.now, answer.warnings, answer=answer)
    if frontier:
        print_recommendation(output, answer, frontier)
    else:
        print_comparison(output, answer, names_policies=bool(policies))
