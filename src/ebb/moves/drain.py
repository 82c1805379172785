"""For each pod of the nodes that must go: how it moves and where to, or why it would be stuck."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebb.autoscalers.karpenter import UNDERUTILIZED
from ebb.autoscalers.rules import Cap
from ebb.model.cluster import Cluster
from ebb.model.markers import RemovalState
from ebb.model.moves import MoveKind
from ebb.model.node_kinds import is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod
from ebb.model.opt_outs import is_waived
from ebb.model.reasons import Code, Reason
from ebb.model.settings import AutoscalerSettings
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Selector
from ebb.moves.commands import Command, Move
from ebb.moves.consolidation.plan import cautions
from ebb.moves.destinations import Destinations, KeepsRules, lasting_rules, sure_destinations
from ebb.moves.eviction.checks import EvictionChecks
from ebb.moves.eviction.pod_rules import blocker_for, local_data_blocker
from ebb.moves.eviction_scope import EvictionScope
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import ALL
from ebb.scheduling.packing import in_rounds
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, Schedulers
from ebb.scheduling.rules.redundancy import REDUNDANCY_CODES
from ebb.scheduling.rules.violations import Violation, Violations

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_FORCIBLE = (
    Code.UNOWNED_POD,
    Code.LOCAL_STORAGE,
    Code.LOCAL_VOLUME,
    Code.OPTED_OUT,
    Code.JOB_WOULD_FAIL,
    Code.POOL_FROZEN,
    Code.QUOTA_EXCEEDED,
    Code.SHARED_VOLUME,
)
_SKEWS = Reason(
    Code.BREAKS_RULE, "its hard spread is over maxSkew until the drained nodes are gone"
)
_NEW_NODE = Reason(Code.NEEDS_NEW_NODE, "no node has room for it, so it waits for the autoscaler")


_Wish = Callable[[int], Reason | None]
"""What a drain keeps where it can. For a node that would not keep it, this gives the warning."""


@dataclass(frozen=True)
class DrainRequest:
    """What `ebb drain` was asked."""

    nodes: tuple[str, ...]
    pods: Selector = field(default_factory=Selector)
    force: bool = False
    deletes_empty_dirs: bool = False
    scope: EvictionScope = field(default_factory=EvictionScope)
    manager: AutoscalerSettings = field(default_factory=AutoscalerSettings)
    schedulers: Schedulers = field(default_factory=lambda: DEFAULT_SCHEDULERS)
    max_tainted: int = 30


class Stuck(NamedTuple):
    """A pod that cannot be moved, and why."""

    pod: Pod
    reasons: list[Reason]


class DrainPlan(NamedTuple):
    """One command for each pod that can move, in order."""

    commands: list[Command]
    stuck: list[Stuck]

    @property
    def moves(self) -> list[Move]:
        return [move for command in self.commands for move in command.moves]


def plan_drain(
    cluster: Cluster,
    now: float,
    request: DrainRequest,
    waits: bool = False,
    later: Set[str] = frozenset(),
    left_out: Set[str] = frozenset(),
) -> DrainPlan:
    """A drain that `waits` is under way. It takes the `later` pods last, by their keys."""
    plan = _plan(cluster, now, request, waits, later, left_out)
    if request.scope.busy and _unplaced(plan):
        # The idle pods may have taken the only room for a larger, busy one.
        by_size = dataclasses.replace(request, scope=dataclasses.replace(request.scope, busy={}))
        return min(plan, _plan(cluster, now, by_size, waits, later, left_out), key=_unplaced)
    return plan


def _unplaced(plan: DrainPlan) -> int:
    return len(plan.stuck) + sum(not move.to for move in plan.moves)


def _plan(
    cluster: Cluster,
    now: float,
    request: DrainRequest,
    waits: bool,
    later: Set[str],
    left_out: Set[str],
) -> DrainPlan:
    planner = _Planner(cluster, now, request, waits)
    pods = [
        pod
        for name in request.nodes
        for pod in cluster.pods_by_node[name].values()
        if must_move(pod) and request.pods.matches(pod.labels) and pod.key not in left_out
    ]
    busy = request.scope.busy
    pods.sort(
        key=lambda pod: (
            pod.key in later,
            busy.get(pod.key, 0),
            -pod.requests.get("cpu", 0),
            pod.key,
        )
    )
    stuck = [Stuck(pod, reasons) for pod in pods if (reasons := planner.blockers(pod))]
    blocked = {pod.key for pod, _ in stuck}
    movable = (pod for pod in pods if pod.key not in blocked)
    for pod in in_rounds(movable, planner.place_each):
        if reasons := planner.start_without_a_place(pod):
            stuck.append(Stuck(pod, reasons))
    return DrainPlan(planner.commands, sorted(stuck, key=lambda entry: entry.pod.key))


def place_for_second_copy(
    cluster: Cluster, now: float, request: DrainRequest, pod: Pod
) -> str | None:
    """Its node, or "" if it needs a new one. None if the pod itself is in its way."""
    # Someone else's drain goes on in any case, and a skew is better than a Pending pod.
    planner = _Planner(cluster, now, dataclasses.replace(request, force=True), waits=True)
    if not planner.place(pod, (MoveKind.REPLACE_FIRST, MoveKind.EVICT_FIRST)):
        return ""
    [move] = planner.commands[0].moves
    return move.to if move.how is MoveKind.REPLACE_FIRST else None


def left_behind(cluster: Cluster, now: float, request: DrainRequest) -> list[Reason]:
    """Warnings for whoever deletes the nodes after the drain."""
    gate = _gate(cluster, now, request, waits=False)
    return [warning for name in request.nodes for warning in gate.left_behind(name)]


def _gate(cluster: Cluster, now: float, request: DrainRequest, waits: bool) -> EvictionChecks:
    """As with kubectl, system, static and operators' pods are no obstacle."""
    manager = replace(
        request.manager,
        skip_nodes_with_system_pods=False,
        skip_nodes_with_custom_controller_pods=False,
    )
    return EvictionChecks(cluster, now, manager, request.scope, waits)


class _Planner:
    def __init__(self, cluster: Cluster, now: float, request: DrainRequest, waits: bool) -> None:
        self._cluster = cluster
        self._request = request
        self._waits = waits
        self._gate = _gate(cluster, now, request, waits)
        nodes = [
            _cordoned(node) if name in request.nodes else node
            for name, node in sorted(cluster.nodes.items())
        ]
        self._layout = Layout(cluster, nodes)
        self._violations = Violations(self._layout)
        self._is_target = [
            node.ready
            and not (node.cordoned or is_virtual(node))
            and not removal_evidence(RemovalState.GOING, cluster, node, now)
            for node in nodes
        ]
        self._replaced_soon = {
            position: Reason(
                Code.NODE_UNWANTED, f"it may land on {node.name}, which {why}, and move again"
            )
            for position, node in enumerate(nodes)
            if (why := self._gate.autoscalers.why_replaced_soon(node))
        }
        self._taken: Counter[Cap] = Counter()
        self._forced: dict[str, tuple[Reason, ...]] = {}
        self._ends_job: set[str] = set()
        self.commands: list[Command] = []

    def blockers(self, pod: Pod) -> list[Reason]:
        gate, request = self._gate, self._request
        rules = dataclasses.replace(
            gate.autoscalers.rules(pod.node_name), read_only_host_path=False, empty_dir=False
        )
        found = [
            blocker
            for blocker in gate.pod_blockers(pod)
            if blocker.code not in (Code.LOCAL_STORAGE, Code.TOLERATES_DRAIN)
        ]
        local = None if is_waived(pod.annotations) else local_data_blocker(pod, rules)
        freeze = gate.autoscalers.freeze(self._cluster.nodes[pod.node_name], UNDERUTILIZED)
        objection = request.scope.objection(self._cluster, pod, gate.pdbs)
        found += filter(None, (local, freeze, objection))
        self._taken += (caps := gate.job_caps([pod]))
        found += (cap.reason for cap in caps if self._taken[cap] > cap.allowed > 0)
        if request.force:
            if any(blocker.code == Code.JOB_WOULD_FAIL for blocker in found):
                self._ends_job.add(pod.key)
            forced = [blocker for blocker in found if blocker.code in _FORCIBLE]
            self._forced[pod.key] = tuple(
                Reason(
                    Code.FORCED, f"forced, although {why.message.partition('. ')[0]}", why.objects
                )
                for why in forced
            )
            found = [blocker for blocker in found if blocker not in forced]
        found = [_with_flag(blocker) for blocker in found]
        # As with kubectl: of any medium, and neither an annotation nor --force stands in for it.
        if pod.shape.volumes.empty_dirs and not request.deletes_empty_dirs:
            names = ",".join(pod.shape.volumes.empty_dirs)
            said = f"has the emptyDir {names}. If its data may be lost, pass --delete-emptydir-data"
            found.append(blocker_for(pod, Code.LOCAL_STORAGE, said))
        return found

    def place_each(self, pods: Iterable[Pod]) -> list[Pod]:
        """Returns those that have found no place."""
        return [pod for pod in pods if not self.place(pod, self._move_kinds(pod))]

    def place(self, pod: Pod, move_kinds: Sequence[MoveKind]) -> bool:
        if pod.owner is None or pod.key in self._ends_job:
            return False
        return self._place(pod, move_kinds) or (
            self._request.force and self._place(pod, move_kinds, True)
        )

    def _place(self, pod: Pod, move_kinds: Sequence[MoveKind], may_skew: bool = False) -> bool:
        """A cordoned node's domain stays in a spread until the Node is gone."""
        layout = self._layout
        filters = self._filters(pod)
        if filters.unknowns:
            return False
        source = layout.table.position[pod.node_name]
        rules = list(self._violations.touching(pod.shape))
        rules = lasting_rules(layout, rules, source) if may_skew else rules
        keeps = KeepsRules(
            layout, pod, [rule for rule in rules if rule.reason.code not in REDUNDANCY_CODES]
        )
        wishes = self._wishes(pod, rules)

        def is_good(node: int) -> bool:
            is_usable = self._is_target[node] and filters.can_start[node]
            return bool(is_usable) and not keeps.broken_on(node)

        checkpoint = layout.checkpoint()
        layout.remove_pod(pod)
        for how in move_kinds:
            if destinations := self._destinations(filters, pod, how, is_good, wishes):
                notes = [_SKEWS] if may_skew else _unmet(wishes, destinations)
                target = int(destinations.likeliest(filters)[0])
                layout.add_pod(pod, target, filters.context.pod.shape.requests)
                names = [layout.table.nodes[node].name for node in (target, *destinations.keep_off)]
                self._add(pod, names[0], how, notes, names[1:])
                return True
        layout.roll_back(checkpoint)
        return False

    def _wishes(self, pod: Pod, rules: list[Violation]) -> list[_Wish]:
        """The gravest first. Make them with the pod still on its node."""
        wishes: list[_Wish] = [
            partial(_gives_up, KeepsRules(self._layout, pod, [rule]))
            for code in REDUNDANCY_CODES
            for rule in rules
            if rule.reason.code == code
        ]
        if self._replaced_soon:
            wishes.append(self._replaced_soon.get)
        return wishes

    def _destinations(
        self,
        filters: PodFilters,
        pod: Pod,
        how: MoveKind,
        is_good: Callable[[int], bool],
        wishes: list[_Wish],
    ) -> Destinations | None:
        """It meets as many of the wishes as it can be sure of."""

        def find(met: list[_Wish], nominates: bool) -> Destinations | None:
            def suits(node: int) -> bool:
                return is_good(node) and not any(wish(node) for wish in met)

            return sure_destinations(
                filters, pod, suits, self._request.max_tainted, [how], nominates
            )

        nominates = self._request.scope.nominates
        met: list[_Wish] = []
        best = None
        for wish in wishes:
            if destinations := find([*met, wish], nominates):
                met, best = [*met, wish], destinations
        # Where no fence will do, ebb looks where the replacement went, and can undo the move.
        return best or find([], nominates) or find([], True)

    def start_without_a_place(self, pod: Pod) -> list[Reason]:
        """Why it is stuck. A second copy can wait for a new node at no cost to the workload."""
        filters, move_kinds, autoscalers = (
            self._filters(pod),
            self._move_kinds(pod),
            self._gate.autoscalers,
        )
        unknowns = [
            Reason(code, f"ebb cannot tell where {pod.key} would fit: {message}", (str(pod.ref),))
            for (code, message, _), _ in filters.unknowns
        ]
        with self._layout.what_if():
            self._layout.remove_pod(pod)
            fits_alone = bool((~filters.rejects() & self._is_target).any())
            no_place = unknowns or self._why_no_place(pod, filters)
        # The old pod still counts, so the scheduler may take a second copy that it should not.
        accepting = ~filters.rejects() & self._is_target
        would_skew = bool(accepting.any())
        grows = autoscalers.adds_nodes(self._cluster.nodes[pod.node_name])
        if MoveKind.EVICT_FIRST in move_kinds and pod.key in self._ends_job:
            self._add(pod, "", MoveKind.EVICT_FIRST, ())
        elif MoveKind.REPLACE_FIRST in move_kinds and (
            unknowns or (grows and not fits_alone and not would_skew)
        ):
            self._add(pod, "", MoveKind.REPLACE_FIRST, unknowns or [_NEW_NODE])
        elif MoveKind.EVICT_FIRST in move_kinds and (
            pod.owner is None or self._may_stay_pending(pod)
        ):
            self._add(pod, "", MoveKind.EVICT_FIRST, no_place if pod.owner else ())
        elif MoveKind.EVICT_FIRST in move_kinds and self._request.force:
            self._add(pod, "", MoveKind.EVICT_FIRST, no_place)
        else:
            if MoveKind.REPLACE_FIRST in move_kinds and (accepting & filters.can_start).any():
                said = (
                    f"{pod.key} fits only where it breaks a required rule. Add a node in its "
                    "domain, or pass --force"
                )
                return [Reason(Code.BREAKS_RULE, said, (str(pod.ref),))]
            return (list(self._gate.why_not_evicted_first(pod)) if fits_alone else []) or no_place
        return []

    def _may_stay_pending(self, pod: Pod) -> bool:
        """An expendable pod waits for room, but none will ever come beside a local volume."""
        gate = self._gate
        return gate.autoscalers.is_expendable(pod) and not gate.local_volumes.is_used_by(pod)

    def _why_no_place(self, pod: Pod, filters: PodFilters) -> list[Reason]:
        """The objections of the node that has the fewest."""
        checks, about = [*filters.checks, *filters.platform_checks], (str(pod.ref),)
        counts = sum(check.rejects(ALL).astype(int) for check in checks)
        targets = np.flatnonzero(self._is_target)
        if not len(targets):
            return [
                Reason(Code.NO_OTHER_NODE, f"{pod.key} needs a node, and no other stays", about)
            ]
        node = int(targets[np.asarray(counts)[targets].argmin()])
        name = self._layout.table.nodes[node].name
        return [
            why._replace(message=f"{pod.key} finds no place: on {name}, {why.message}")
            for why in (check.why(node) for check in checks if check.rejects(node))
        ] or [
            Reason(Code.BREAKS_RULE, f"{pod.key} fits only where it breaks a required rule", about)
        ]

    def _filters(self, pod: Pod) -> PodFilters:
        incoming = incoming_pod_for(self._cluster, pod)
        return PodFilters(self._layout, incoming, self._request.schedulers)

    def _move_kinds(self, pod: Pod) -> list[MoveKind]:
        return self._gate.moves.options(pod).allowed(self._waits)

    def _add(
        self,
        pod: Pod,
        to: str,
        how: MoveKind,
        notes: Iterable[Reason],
        keep_off: Iterable[str] = (),
    ) -> None:
        goes_down = self._gate.moves.options(pod).warnings(how)
        warnings = (*notes, *goes_down, *cautions(pod), *self._forced.get(pod.key, ()))
        move = Move(pod, to, len(self.commands) + 1, warnings, how)
        self.commands.append(Command([move], tuple(keep_off)))


def _cordoned(node: Node) -> Node:
    return replace(node, cordoned=True, taints=tuple(dict.fromkeys([*node.taints, _CORDON])))


def _unmet(wishes: list[_Wish], destinations: Destinations) -> list[Reason]:
    """One warning for each wish that some node of the landing would not meet."""
    nodes = np.flatnonzero(destinations.nodes).tolist()
    first = (next(filter(None, map(wish, nodes)), None) for wish in wishes)
    return [warning for warning in first if warning]


def _gives_up(keeps: KeepsRules, node: int) -> Reason | None:
    broken = keeps.broken_on(node)
    return broken and Reason(Code.BREAKS_RULE, f"the move may break {broken.message}")


def _with_flag(blocker: Reason) -> Reason:
    if blocker.code not in _FORCIBLE:
        return blocker
    return blocker._replace(message=f"{blocker.message}, or pass --force")
