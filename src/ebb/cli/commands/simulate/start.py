"""From a scenario's name or a cluster to what is simulated, and what to warn of."""

from dataclasses import replace
from typing import NamedTuple

from ebb.autoscalers import karpenter
from ebb.autoscalers.catalogue import Catalog, reported_prices
from ebb.autoscalers.registry import no_removal_warnings
from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.records import Records
from ebb.cli.read_cluster import ClusterInput
from ebb.errors import InputError
from ebb.inputs.files.scenario import load_scenario
from ebb.model.money import PriceSource, Pricing
from ebb.model.node_usage import must_move
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.settings import NodeAutoscaler
from ebb.moves.missing_input import missing_for_moves, missing_input_warnings
from ebb.moves.view import ClusterView
from ebb.simulation.first_answer import coarse, is_quick_in_full, small_enough
from ebb.simulation.history import matched
from ebb.simulation.observed import Observed, as_if_stock
from ebb.simulation.setup import DAY, Setup, Subject

_LONGEST_HISTORY_DAYS = 92


class SimulationInput(NamedTuple):
    """What is simulated, and what to warn of."""

    subject: Subject
    setup: Setup
    """With the autoscaler's settings as they are today."""
    now: ClusterView
    """The user's cluster as it was read, or the start of a scenario, with its prices."""
    demand: str
    """A sentence that says what the workloads do."""
    warnings: list[Reason]
    pricing: Pricing
    autoscaler: NodeAutoscaler = NodeAutoscaler.UNKNOWN
    built_in_pools: tuple[str, ...] = ()
    """The NodePools that cannot be given any setting."""

    @property
    def is_scenario(self) -> bool:
        return not isinstance(self.subject, Observed)

    @property
    def sampled_nodes(self) -> int | None:
        """None if the whole cluster is played."""
        if isinstance(self.subject, Observed) and self.subject.scales:
            return len(self.subject.cluster.nodes)
        return None


def from_scenario(name: str, setup: Setup, seed: int) -> SimulationInput:
    scenario = load_scenario(name)
    autoscaler = setup.nodes.manager.name or NodeAutoscaler.UNKNOWN
    if scenario.node_pool:
        autoscaler = NodeAutoscaler.KARPENTER
        setup = replace(setup, consolidation=Consolidation.WHEN_POSSIBLE)
    case = scenario.case(setup, seed)
    now = replace(setup, catalog=case.catalog).view(case.cluster, case.now)
    about = f" ({scenario.description})" if scenario.description else ""
    demand = f"This is the scenario {scenario.name}{about}, and not your cluster."
    pricing = scenario.types[0].pricing._replace(source=PriceSource.SCENARIO)
    return SimulationInput(scenario, setup, now, demand, [], pricing, autoscaler)


def from_cluster(
    cluster_input: ClusterInput,
    setup: Setup,
    records: Records,
    rollouts_per_day: float,
    lasts_as_recorded: bool,
) -> SimulationInput:
    cluster = as_if_stock(cluster_input.cluster, cluster_input.now)
    autoscalers = setup.view(cluster, cluster_input.now).autoscalers
    nodes = cluster_input.cluster.nodes
    launched = [node for node in nodes.values() if autoscalers.of(node) is not NodeAutoscaler.NONE]
    reported = [(nodes[name], price) for name, price in sorted(records.prices.items())]
    if not (reported or records.types):
        reported = reported_prices(cluster_input.cluster)
    source = PriceSource.PROMETHEUS if records.prices else PriceSource.METRICS
    # Without a list of types, the simulated autoscaler could not launch a size that is guessed.
    with_pools = cluster if records.types else None
    catalog = Catalog(launched or nodes.values(), records.types, (), reported, with_pools, source)
    as_in_a_plan = Catalog(
        nodes.values(), records.types, (), reported, cluster_input.cluster, source
    )
    unpriced = catalog.warnings(cluster_input.cluster)
    warnings = [*missing_input_warnings(cluster_input.cluster), *records.warnings, *unpriced]
    movable = [*filter(must_move, cluster.pods.values())]
    warnings += missing_for_moves(cluster_input.cluster, movable)
    as_read = setup.view(cluster_input.cluster, cluster_input.now).autoscalers
    warnings += no_removal_warnings(cluster_input.cluster, as_read)
    pools = (karpenter.pool_of(cluster, node) for node in nodes.values())
    built_in = sorted({pool.ref.name for pool in pools if pool and pool.is_built_in})
    if built_in:
        said = f"the simulated settings cannot be given to NodePool {listed(built_in)}"
        warnings.append(Reason(Code.BUILT_IN_POOL, f"{said}. {karpenter.BUILT_IN_ADVICE}"))
    history = None
    if recording := records.recording:
        history, unmatched = matched(recording, cluster)
        warnings += unmatched
        times = [at for points in history.values() for at, _ in (points[0], points[-1])]
        if lasts_as_recorded:
            setup = _lasting(setup, max(times) - min(times), recording.source)
        elif setup.warm_up + setup.duration > max(times) - min(times) + setup.step:
            said = f"{recording.source} ends before --duration does, and its last counts then hold"
            warnings.append(Reason(Code.HISTORY_TOO_SHORT, said))
    observed = Observed(cluster, cluster_input.now, catalog, history, rollouts_per_day)
    warnings += observed.warnings()
    return SimulationInput(
        observed,
        setup.with_pools(as_read.tunings(setup.tuning)),
        replace(setup, catalog=as_in_a_plan).view(cluster_input.cluster, cluster_input.now),
        _demand(observed),
        warnings,
        catalog.pricing,
        autoscalers.main(),
        tuple(built_in),
    )


def as_first_answer(start: SimulationInput, keeps_step: bool) -> SimulationInput:
    """A scenario, or a cluster that takes little time, stays as it is."""
    if not isinstance(start.subject, Observed) or is_quick_in_full(start.subject, start.setup):
        return start
    setup = coarse(start.setup, keeps_step)
    return start._replace(subject=small_enough(start.subject, setup), setup=setup)


def _demand(observed: Observed) -> str:
    if observed.history:
        return f"Demand follows the history of {counted(len(observed.history), 'workload')}."
    hpas = counted(len(observed.replica_ranges()), "HPA")
    return (
        f"Demand is assumed, with {hpas} going from minimum to maximum each day. "
        "--prometheus or --history gives the real demand."
    )


def _lasting(setup: Setup, span: float, source: str) -> Setup:
    if not span:
        raise InputError(f"{source}: all its counts are for one moment, and a history needs two")
    if span > _LONGEST_HISTORY_DAYS * DAY:
        raise InputError(
            f"{source}: it spans {span / DAY:,.0f} days, and ebb plays at most "
            f"{_LONGEST_HISTORY_DAYS}. Check its dates, or play its start with --duration"
        )
    if setup.warm_up > span:
        raise InputError(f"--warm-up is longer than {source}, which leaves nothing to measure")
    # The last counts hold for one step, as the others do.
    return replace(setup, duration=span + setup.step - setup.warm_up)
