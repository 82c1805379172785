"""The fewest evictions that mend broken rules, each of them sure to improve matters.

A move is an improvement if no required rule gets worse, and either one gets better or, where
preferences were asked for, their weighted sum does. So moves cannot go round in circles.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from ebb.autoscalers.rules import Cap
from ebb.model.cluster import Cluster
from ebb.model.markers import RemovalState
from ebb.model.moves import MoveKind
from ebb.model.node_kinds import is_virtual
from ebb.model.node_removal import is_ebbing, removal_evidence, was_emptied
from ebb.model.node_usage import must_move
from ebb.model.objects import Pod
from ebb.model.ownership import workload_of
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.settings import AutoscalerSettings
from ebb.moves.commands import Move
from ebb.moves.destinations import Destinations, sure_destinations
from ebb.moves.eviction.checks import EvictionChecks
from ebb.moves.eviction_scope import EvictionScope
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, Schedulers
from ebb.scheduling.rules.violations import Violation, Violations, node_signature

_MAX_COMPARED, _MAX_TRIED = 8, 64


_AFFINITIES = (Code.POD_AFFINITY, Code.PREFERRED_POD_AFFINITY)


@dataclass(frozen=True)
class RebalanceOptions:
    """Which rules rebalancing mends, and which pods it may move."""

    preferences: bool = False
    scope: EvictionScope = field(default_factory=EvictionScope)
    max_tainted: int = 30
    schedulers: Schedulers = field(default_factory=lambda: DEFAULT_SCHEDULERS)
    manager: AutoscalerSettings = field(default_factory=AutoscalerSettings)


class Repair(NamedTuple):
    """A move that brings a broken rule nearer to being met."""

    move: Move
    workload: Ref
    rule: Reason
    keep_off: tuple[str, ...]


class BrokenRule(NamedTuple):
    """A rule that stays broken, and why no move helps."""

    workload: Ref
    rule: Reason
    reasons: list[Reason]


class RebalancePlan(NamedTuple):
    """The moves that mend rules, and the rules that stay broken."""

    evictions: list[Repair]
    left: list[BrokenRule]
    is_cut_short: bool = False
    """Rules are still broken after the most evictions that were asked for."""


class _Option(NamedTuple):
    merit: tuple[int, ...]
    pod: Pod
    filters: PodFilters
    destinations: Destinations


def plan_rebalance(
    cluster: Cluster,
    now: float,
    options: RebalanceOptions,
    most: int | None = None,
    progress: Progress = no_progress,
) -> RebalancePlan:
    """Only the first eviction is sure. The others assume that the scheduler does the likeliest."""
    rebalancer = _Rebalancer(cluster, now, options, progress)
    evictions = list(islice(rebalancer.repairs(), most))
    left = rebalancer.left()
    return (
        RebalancePlan(evictions, [], bool(left))
        if len(evictions) == most
        else RebalancePlan(evictions, left)
    )


class _Rebalancer:
    def __init__(
        self, cluster: Cluster, now: float, options: RebalanceOptions, progress: Progress
    ) -> None:
        self._progress = progress
        self._cluster = cluster
        self._options = options
        self._gate = EvictionChecks(cluster, now, options.manager, options.scope)
        self._layout = layout = Layout(cluster)
        for pod in cluster.pods_by_node[""].values():
            if (node := layout.table.position.get(pod.nominated_node)) is not None:
                layout.add_pod(pod, node, pod.requests)
        self._violations = Violations(layout, options.preferences, progress)
        self._broken = [
            violation
            for violation in self._violations.all
            if self._is_asked_about(violation) and violation.amount()
        ]
        self._broken.sort(key=lambda violation: not violation.is_required)
        self._refusals: dict[int, list[Reason]] = {}
        self._moved: set[str] = set()
        self._taken: Counter[Cap] = Counter()
        self._closed = [
            not node.ready
            or is_virtual(node)
            or is_ebbing(cluster, node)
            or was_emptied(cluster, node)
            or any(removal_evidence(state, cluster, node, now) for state in RemovalState)
            for node in (layout.table.nodes if self._broken else ())
        ]

    def repairs(self) -> Iterator[Repair]:
        layout, has_moved = self._layout, True
        while has_moved:
            has_moved = False
            for index, violation in enumerate(self._broken):
                while violation.amount() and (option := self._best(index, violation)):
                    _, pod, filters, destinations = option
                    layout.remove_pod(pod)
                    target = int(destinations.likeliest(filters)[0])
                    layout.add_pod(pod, target, filters.context.pod.shape.requests)
                    warnings = self._gate.moves.options(pod).warnings(destinations.how)
                    self._moved.add(pod.key)
                    self._taken += self._gate.job_caps([pod])
                    has_moved = True
                    keep_off = tuple(
                        layout.table.nodes[position].name for position in destinations.keep_off
                    )
                    workload, likely = workload_of(self._cluster, pod), layout.table.nodes[target]
                    yield Repair(
                        Move(pod, likely.name, 0, warnings, destinations.how),
                        workload,
                        violation.reason,
                        keep_off,
                    )

    def left(self) -> list[BrokenRule]:
        found = []
        for index, violation in enumerate(self._broken):
            if violation.amount():
                by_shape = self._cluster.pods_by_shape
                pods = (pod for shape in violation.stated_by for pod in by_shape[shape].values())
                workload = workload_of(self._cluster, min(pods, key=lambda pod: pod.key))
                found.append(BrokenRule(workload, violation.reason, self._refusals.get(index, [])))
        return found

    def _is_asked_about(self, violation: Violation) -> bool:
        self._progress("Checking the rules", 0, 0)
        namespace = self._options.scope.namespace
        return any(namespace in (None, shape.namespace) for shape in violation.stated_by)

    def _best(self, index: int, violation: Violation) -> _Option | None:
        options: list[_Option] = []
        refusals: dict[str, Reason] = {}
        for pod in islice(self._candidates(violation, refusals), _MAX_TRIED):
            if isinstance(found := self._option(pod, violation), Reason):
                refusals.setdefault(found.code, found)
                continue
            options.append(found)
            if len(options) == _MAX_COMPARED:
                break
        self._refusals[index] = list(refusals.values())
        return max(options, key=lambda option: option.merit, default=None)

    def _candidates(self, violation: Violation, refusals: dict[str, Reason]) -> Iterator[Pod]:
        """One of each set of pods that the rules cannot tell apart, the most helpful first."""
        layout, before = self._layout, violation.amount()
        alike: dict[object, list[Pod]] = {}
        for shape in violation.shapes:
            touching = self._violations.touching(shape)
            for pod in filter(must_move, self._cluster.pods_by_shape[shape].values()):
                node = layout.node_of(pod)
                if node is not None and pod.node_name and pod.key not in self._moved:
                    alike.setdefault((shape, pod.owner, node_signature(touching, node)), []).append(
                        pod
                    )
        ranked, busy = [], self._options.scope.busy
        for pods in alike.values():
            self._progress("Choosing pods", 0, 0)
            pods.sort(
                key=lambda pod: (pod.ready, busy.get(pod.key, 0), -(pod.created or 0), pod.key)
            )
            crowd = violation.crowd(layout.table.position[pods[0].node_name])
            with layout.what_if():
                layout.remove_pod(pods[0])
                relief = before - violation.amount()
            # A partner helps by where it arrives, and not by where it leaves.
            is_partner = violation.reason.code in _AFFINITIES and relief == 0
            if relief > 0 or is_partner:
                ranked.append((-relief, busy.get(pods[0].key, 0), -crowd, pods[0].key, pods))
        for *_, pods in sorted(ranked, key=lambda entry: entry[:4]):
            for pod in pods:
                if not (objection := self._gate.move_blocker(pod) or self._over_cap(pod)):
                    yield pod
                    break
                refusals.setdefault(objection.code, objection)

    def _over_cap(self, pod: Pod) -> Reason | None:
        caps = self._gate.job_caps([pod])
        return next((cap.reason for cap in caps if self._taken[cap] >= cap.allowed), None)

    def _option(self, pod: Pod, violation: Violation) -> _Option | Reason:
        layout, violations = self._layout, self._violations.touching(pod.shape)
        filters = PodFilters(layout, incoming_pod_for(self._cluster, pod), self._options.schedulers)
        for (code, message, _), _ in filters.unknowns:
            return Reason(code, f"ebb cannot tell where {pod.key} would fit: {message}")
        before = [violation.amount() for violation in violations]
        crowd = violation.crowd(layout.table.position[pod.node_name])
        move_kinds = self._gate.moves.options(pod).allowed()
        gains: dict[object, tuple[int, int] | None] = {}

        def gain(node: int) -> tuple[int, int] | None:
            """In required rules and in preferences. None unless it is an improvement."""
            self._progress("Choosing pods", 0, 0)
            if (like := node_signature(violations, node)) not in gains:
                with layout.what_if():
                    layout.add_pod(pod, node, pod.requests)
                    falls = [
                        (violation, was - violation.amount())
                        for violation, was in zip(violations, before, strict=True)
                    ]
                required = [fall for violation, fall in falls if violation.is_required]
                total = (
                    sum(required),
                    sum(fall for violation, fall in falls if not violation.is_required),
                )
                gains[like] = total if min(required, default=0) >= 0 and total > (0, 0) else None
            return gains[like]

        def is_good(node: int) -> bool:
            return (
                not self._closed[node] and bool(filters.can_start[node]) and gain(node) is not None
            )

        with layout.what_if():
            layout.remove_pod(pod)
            destinations = sure_destinations(
                filters,
                pod,
                is_good,
                self._options.max_tainted,
                move_kinds,
                self._options.scope.nominates,
            )
            if destinations is None:
                better = [
                    node
                    for node in np.flatnonzero(filters.can_start & ~filters.rejects()).tolist()
                    if gain(node)
                ]
                if better and sure_destinations(
                    filters, pod, is_good, self._options.max_tainted, list(MoveKind), False
                ):
                    for blocker in self._gate.why_not_evicted_first(pod):
                        return blocker
                return _no_destination(pod, better, self._closed)
            least = min(
                gain(node) or (0, 0) for node in np.flatnonzero(destinations.nodes).tolist()
            )
        busyness = self._options.scope.busy.get(pod.key, 0)
        return _Option(
            (least[0], -busyness, least[1], crowd, -len(destinations.keep_off)),
            pod,
            filters,
            destinations,
        )


def _no_destination(pod: Pod, better: list[int], closed: list[bool]) -> Reason:
    if not better:
        code, said = Code.NO_BETTER_NODE, "fits on no node where it would improve matters"
    elif all(closed[node] for node in better):
        code, said = (
            Code.WOULD_REFILL,
            "would help only on a node that is ebbing, emptied, going or virtual",
        )
    else:
        code = Code.UNSAFE_LANDING
        said = "might land where it does not help, and a taint on a few nodes cannot prevent that"
    return Reason(code, f"{pod.key} {said}", (str(pod.ref),))
