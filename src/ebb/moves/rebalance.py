"""The fewest evictions that fix broken rules, each of them sure to improve matters.

A move is an improvement if no required rule gets worse, and either one gets better or, where
preferences were asked for, their weighted sum does. So moves cannot go round in circles.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ebb.autoscalers.rules import Cap
from ebb.model.moves import MoveKind
from ebb.model.node_usage import must_move
from ebb.model.objects import Pod
from ebb.model.ownership import workload_of
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.moves.commands import Move
from ebb.moves.planner import Destinations, Planner, any_of
from ebb.moves.view import ClusterView, NodeStanding
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.node_table import Mask
from ebb.scheduling.rules.violations import Violation, Violations, node_signature

_MAX_COMPARED, _MAX_TRIED = 8, 64


_AFFINITIES = (Code.POD_AFFINITY, Code.PREFERRED_POD_AFFINITY)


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
    """The moves that fix rules, and the rules that stay broken."""

    evictions: list[Repair]
    left: list[BrokenRule]
    is_cut_short: bool = False
    """Rules are still broken after the most evictions that were asked for."""


class _Option(NamedTuple):
    merit: tuple[int, ...]
    moving: MovingPod
    destinations: Destinations


def plan_rebalance(
    view: ClusterView,
    with_preferences: bool = False,
    most: int | None = None,
    progress: Progress = no_progress,
) -> RebalancePlan:
    """Only the first eviction is sure. The others assume that the scheduler does the likeliest."""
    rebalancer = _Rebalancer(view, with_preferences, progress)
    evictions = list(islice(rebalancer.repairs(), most))
    left = rebalancer.left()
    if len(evictions) == most:
        return RebalancePlan(evictions, [], is_cut_short=bool(left))
    return RebalancePlan(evictions, left)


class _Rebalancer:
    """The policy for broken rules: a pod moves only to where it improves matters."""

    def __init__(self, view: ClusterView, with_preferences: bool, progress: Progress) -> None:
        self._view = view
        self._cluster = view.cluster
        self._progress = progress
        self._layout = layout = view.layout()
        self._violations = Violations(layout, None, with_preferences, progress)
        self._planner = Planner(view, layout, self._violations)
        asked = filter(self._is_asked_about, self._violations.all)
        self._broken = [violation for violation in asked if violation.amount()]
        self._broken.sort(key=lambda violation: not violation.is_required)
        self._refusals: dict[int, list[Reason]] = {}
        self._moved: set[str] = set()
        self._taken: Counter[Cap] = Counter()
        # A move must not refill a node that is on its way to being empty.
        self._targets = view.standings(layout.table.nodes) == NodeStanding.STAYING
        self._moving_pods = MovingPods(layout, view.schedulers, self._targets)

    def repairs(self) -> Iterator[Repair]:
        has_moved = True
        while has_moved:
            has_moved = False
            for index, violation in enumerate(self._broken):
                while violation.amount() and (option := self._best(index, violation)):
                    command = self._planner.move(option.moving, option.destinations)
                    [move], has_moved = command.moves, True
                    self._moved.add(move.pod.key)
                    self._taken += self._view.checks.job_caps([move.pod])
                    workload = workload_of(self._cluster, move.pod)
                    yield Repair(move, workload, violation.reason, command.keep_off)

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
        namespace = self._view.run.scope.namespace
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
                    like = shape, pod.owner, node_signature(touching, node)
                    alike.setdefault(like, []).append(pod)
        ranked, busy = [], self._view.run.busy
        for pods in alike.values():
            self._progress("Choosing pods", 0, 0)
            pods.sort(
                key=lambda pod: (pod.ready, busy.get(pod.key, 0), -(pod.created or 0), pod.key)
            )
            crowd = violation.crowd(layout.table.position[pods[0].node_name])
            with layout.what_if(without=[pods[0]]):
                relief = before - violation.amount()
            # A partner helps by where it arrives, and not by where it leaves.
            is_partner = violation.reason.code in _AFFINITIES and relief == 0
            if relief > 0 or is_partner:
                ranked.append((-relief, busy.get(pods[0].key, 0), -crowd, pods[0].key, pods))
        for *_, pods in sorted(ranked, key=lambda entry: entry[:4]):
            for pod in pods:
                if not (objection := self._view.checks.move_blocker(pod) or self._over_cap(pod)):
                    yield pod
                    break
                refusals.setdefault(objection.code, objection)

    def _over_cap(self, pod: Pod) -> Reason | None:
        caps = self._view.checks.job_caps([pod])
        return next((cap.reason for cap in caps if self._taken[cap] >= cap.allowed), None)

    def _option(self, pod: Pod, violation: Violation) -> _Option | Reason:
        self._progress("Choosing pods", 0, 0)
        planner, [moving] = self._planner, self._moving_pods.of([pod])
        if unknowns := moving.unknown_fits():
            return unknowns[0]
        crowd = violation.crowd(self._layout.table.position[pod.node_name])
        with planner.lifted(moving) as effects:
            # How much better the required rules, and the preferences, get on each node.
            required = np.zeros(len(self._targets), dtype=np.int64)
            preferred = required.copy()
            for rule, change in effects.changes:
                if rule.is_required:
                    required -= change
                else:
                    preferred -= change
            improves = effects.keeps(lambda rule: rule.is_required)
            improves &= (required > 0) | (preferred > 0)
            found = planner.find(moving, any_of(improves), planner.move_kinds(pod))
            if found is None:
                return self._why_no_move(moving, improves)
        least_required = required[found.nodes].min()
        least_preferred = preferred[found.nodes & (required == least_required)].min()
        busyness = self._view.run.busy.get(pod.key, 0)
        merit = least_required, -busyness, least_preferred, crowd, -len(found.keep_off)
        return _Option(merit, moving, found)

    def _why_no_move(self, moving: MovingPod, improves: Mask) -> Reason:
        pod, filters = moving.pod, moving.kind.filters
        better = improves & filters.can_start & ~filters.rejects()
        if not better.any():
            code, said = Code.NO_BETTER_NODE, "fits on no node where it would improve matters"
        elif not (better & self._targets).any():
            code = Code.WOULD_REFILL
            said = "would help only on a node that is ebbing, emptied, going or virtual"
        else:
            if self._planner.find(moving, any_of(improves), [MoveKind.EVICT_FIRST]):
                for blocker in self._view.checks.why_not_evicted_first(pod):
                    return blocker
            code = Code.UNSAFE_LANDING
            said = (
                "might land where it does not help, and a taint on a few nodes cannot prevent that"
            )
        return Reason(code, f"{pod.key} {said}", (str(pod.ref),))
