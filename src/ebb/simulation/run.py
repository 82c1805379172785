"""One policy on one case, from event to event."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.model.node_state import NodePool
from ebb.model.refs import Ref
from ebb.simulation.autoscaler import SimulatedAutoscaler
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.deployments import Deployment, scalable
from ebb.simulation.lower_bound import lower_bound
from ebb.simulation.measurements import Meter
from ebb.simulation.policies.registry import POLICIES
from ebb.simulation.removal_rules import with_autoscaler, with_tuning
from ebb.simulation.scheduler import schedule
from ebb.simulation.setup import Case, Change, Setup, Stream

# From one step of a rollout to the next: the time that a pod takes to become available.
_ROLLOUT_STEP_SECONDS = 60
_MAX_POINTS = 600


class Figures(NamedTuple):
    """The totals of one run."""

    node_hours: float
    cost: float
    node_hours_bound: float
    cost_bound: float
    node_hours_ratio: float
    """To the bound."""
    evictions: float
    over_skew_share: float
    """Of the time, as the mean over spread constraints."""
    zone_empty_share: float
    scale_downs_over_skew_share: float
    pending_pod_minutes: float
    api_writes: float
    warm_up_evictions: float
    """They are not among the `evictions`. Those that only happen once are here."""


class Timeline(NamedTuple):
    """One run through time, for charts."""

    hours: list[float]
    nodes: list[float]
    bound: list[float]
    over_skew_share: list[float]
    zone_gap: list[float]


class RunResult(NamedTuple):
    """All that one run gives."""

    figures: Figures
    series: Timeline
    unplaceable: list[str]
    pod_hours: float = 0
    cost_by_pool: Mapping[str, float] = {}


class _Counts(NamedTuple):
    evictions: int
    writes: int
    scale_downs: int
    over_skew: int


class Simulation:
    """One policy on one case."""

    def __init__(self, case: Case, policy: str, setup: Setup) -> None:
        self._case = case
        setup = replace(with_autoscaler(setup, case.cluster, case.now), catalog=case.catalog)
        self._setup = setup
        random = Stream.RUN.of(case.seed)
        self.simulated = simulated = SimulatedCluster(
            case.cluster.frozen(), case.now, setup.schedulers, random
        )
        for pool in simulated.cluster.every(NodePool):
            simulated.cluster.put(with_tuning(pool, setup))
        self._supply = NodeSupply(case.catalog, DaemonPods(case.cluster))
        self._autoscaler = SimulatedAutoscaler(simulated, self._supply, setup)
        self._deployments = {ref: Deployment(simulated, ref) for ref in scalable(simulated.cluster)}
        self._policy = POLICIES[policy].start(simulated, setup)
        self.meter = Meter(simulated, case)
        self._changes = deque(case.changes)
        self._busy: dict[Ref, None] = dict.fromkeys(self._deployments)
        self._next_rollout_step = math.inf
        self._scheduled = -1, -1
        self._scale_downs = self._over_skew = 0
        simulated.arrivals = [pod for pod in simulated.cluster.pods.values() if pod.node_name]
        self._react()

    def run(self, progress: Callable[[float], None] = lambda _: None) -> RunResult:
        """`progress` is told the share that is done."""
        simulated, setup, start = self.simulated, self._setup, self._case.now
        at_start = None if setup.warm_up else _Counts(0, 0, 0, 0)
        while simulated.now < start + setup.end:
            if at_start is None and simulated.now >= start + setup.warm_up:
                at_start = self._counts()
            self._act()
            progress((simulated.now - start) / setup.end)
            simulated.now = self._next_event()
        return self._outcome(at_start or self._counts())

    def _next_event(self) -> float:
        start, step = self._case.now, self._setup.step
        next_step = start + step * (math.floor((self.simulated.now - start) / step + 1e-6) + 1)
        change = start + self._changes[0].at if self._changes else math.inf
        return min(
            next_step,
            change,
            self._next_rollout_step,
            self._autoscaler.next_event,
            self._policy.next_event,
        )

    def _act(self) -> None:
        simulated, autoscaler = self.simulated, self._autoscaler
        autoscaler.register()
        shrunk = []
        while self._changes and self._case.now + self._changes[0].at <= simulated.now:
            shrunk += self._apply(self._changes.popleft())
        self._sync_deployments()
        self._schedule()
        autoscaler.consolidate()
        self._schedule()
        self._react()
        self._schedule()
        autoscaler.provision()
        self.meter.read(launch.node for launch in autoscaler.launches)
        spread = [each.shape for each in shrunk if each.shape.spread and each.replicas]
        self._scale_downs += len(spread)
        self._over_skew += sum(map(self.meter.is_over_skew, spread))

    def _apply(self, change: Change) -> list[Deployment]:
        """Returns those that shrink."""
        shrunk = []
        for ref, replicas in change.replicas.items():
            deployment = self._deployments[ref]
            if replicas < deployment.replicas:
                shrunk.append(deployment)
            deployment.set_replicas(replicas)
            self._busy[ref] = None
        for ref in change.rollouts:
            self._deployments[ref].roll_out()
            self._busy[ref] = None
        return shrunk

    def _sync_deployments(self) -> None:
        simulated = self.simulated
        if simulated.now >= self._next_rollout_step:
            self._next_rollout_step = math.inf
            self._busy |= {
                ref: None for ref, deployment in self._deployments.items() if deployment.is_rolling
            }
        busy = [self._deployments[ref] for ref in self._busy]
        self._busy = {}
        for index in simulated.random.permutation(len(busy)):
            busy[index].shrink(self._policy.victims)
        for deployment in busy:
            deployment.grow()
        if any(deployment.is_rolling for deployment in busy):
            self._next_rollout_step = min(
                self._next_rollout_step, simulated.now + _ROLLOUT_STEP_SECONDS
            )

    def _version(self) -> tuple[int, int]:
        return self.simulated.pod_changes, self.simulated.node_changes

    def _schedule(self) -> None:
        if self._scheduled != self._version():
            schedule(self.simulated)
            self._scheduled = self._version()

    def _react(self) -> None:
        simulated = self.simulated
        arrivals, simulated.arrivals = simulated.arrivals, []
        self._policy.react(arrivals)

    def _counts(self) -> _Counts:
        return _Counts(
            self.simulated.evictions, self._policy.writes, self._scale_downs, self._over_skew
        )

    def _outcome(self, at_start: _Counts) -> RunResult:
        setup, start, recorder = self._setup, self._case.now, self.meter
        counts = _Counts(*(now - then for now, then in zip(self._counts(), at_start, strict=True)))
        bound = lower_bound(self._case, self._supply, setup)
        measured, pods = (start + setup.warm_up, start + setup.end), self._case.scale.pods
        totals = recorder.totals(*measured)
        least_hours, least_cost = bound.hours(setup.warm_up, setup.end)
        figures = Figures(
            node_hours=totals["nodes"],
            cost=totals["price"],
            node_hours_bound=least_hours,
            cost_bound=least_cost,
            node_hours_ratio=totals["nodes"] / least_hours if least_hours else 1,
            evictions=counts.evictions * pods,
            over_skew_share=totals["over_skew"] / (totals["spreads"] or 1),
            zone_empty_share=totals["zone_empty"] / (totals["zone_spreads"] or 1),
            scale_downs_over_skew_share=counts.over_skew / (counts.scale_downs or 1),
            pending_pod_minutes=totals["pending"] * 60 * pods,
            api_writes=counts.writes * pods,
            warm_up_evictions=at_start.evictions * pods,
        )
        moments = np.linspace(0, setup.end, min(_MAX_POINTS, math.ceil(setup.end / setup.step)) + 1)
        at = np.searchsorted(recorder.times, start + moments + 1e-3) - 1
        measurements = [recorder.measurements[index] for index in at]
        series = Timeline(
            (moments / 3600).tolist(),
            [measurement.nodes for measurement in measurements],
            [bound.nodes[index] for index in np.searchsorted(bound.times, moments + 1e-3) - 1],
            [measurement.over_skew / (measurement.spreads or 1) for measurement in measurements],
            [measurement.zone_gap for measurement in measurements],
        )
        unplaceable, by_pool = (
            sorted(self._autoscaler.unplaceable),
            recorder.cost_by_pool(*measured),
        )
        return RunResult(figures, series, unplaceable, totals["pods"] * pods, by_pool)
