"""Where one pod of a node that must go is to move, or why it cannot."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from ebb.model.moves import MoveKind
from ebb.model.objects import Node, Pod
from ebb.model.ownership import owner_note
from ebb.model.reasons import Code, Reason
from ebb.model.spec.rules import Taint, untolerated
from ebb.moves.commands import Command
from ebb.moves.drain.new_nodes import NewNodes
from ebb.moves.drain.request import DrainRequest
from ebb.moves.eviction.drain_blockers import DrainBlockers
from ebb.moves.eviction.pod_rules import blocker_for
from ebb.moves.planner import Destinations, Planner, any_of, described_move
from ebb.moves.view import ClusterView, NodeStanding
from ebb.scheduling.layout import DRAIN
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.no_place import why_no_place
from ebb.scheduling.node_table import Mask
from ebb.scheduling.rules.redundancy import REDUNDANCY_CODES
from ebb.scheduling.rules.violations import Violation, Violations

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_SKEWS = Reason(
    Code.BREAKS_RULE, "its hard spread is over maxSkew until the drained nodes are gone"
)
_NEW_NODE = Reason(Code.NEEDS_NEW_NODE, "no node has room for it, so it waits for the autoscaler")
_COMES_BACK = "tolerates every taint, so it could land on a drained node. Give its toleration a key"


class DrainPolicy:
    """The policy for nodes that must go: any place will do that breaks no required rule."""

    def __init__(
        self, view: ClusterView, request: DrainRequest, pods: list[Pod], may_add: bool = False
    ) -> None:
        # As with kubectl, system pods and operators' pods are no obstacle.
        view = view.with_autoscaler_rules(
            skip_nodes_with_system_pods=False, skip_nodes_with_custom_controller_pods=False
        )
        old_nodes = [view.cluster.nodes[name] for name in request.nodes] if may_add else []
        self.new_nodes = NewNodes(view, old_nodes)
        self._view = view = self.new_nodes.view
        self._request = request
        going = {*request.nodes, *request.waiting}
        nodes = [
            _cordoned(node) if name in going else node
            for name, node in sorted(view.cluster.nodes.items())
        ]
        nodes += self.new_nodes.templates
        self.layout = layout = view.layout(nodes)
        self.new_nodes.close_all(layout)
        # A pod that is about to follow its partner does not hold that partner back.
        layout.keeps_its_pods = np.array([node.name not in going for node in nodes], dtype=bool)
        self._planner = Planner(view, layout, Violations(layout, pods))
        self._others = layout.keeps_its_pods & layout.is_open
        standings = view.standings(nodes)
        self._targets = standings <= NodeStanding.SHORT_LIVED
        self._short_lived = standings == NodeStanding.SHORT_LIVED
        self._moving_pods = MovingPods(layout, view.schedulers, self._targets)
        self.blockers = DrainBlockers(view, request.force, request.deletes_empty_dirs)
        self.commands: list[Command] = []

    def move_kinds(self, pod: Pod) -> list[MoveKind]:
        return self._planner.move_kinds(pod)

    def place(self, pod: Pod, move_kinds: Sequence[MoveKind], is_picky: bool = False) -> bool:
        """One that `is_picky` takes no place at which the workload may lose redundancy."""
        [moving] = self._moving_pods.of([pod])
        if pod.owner is None or pod.key in self.blockers.ends_job or moving.kind.filters.unknowns:
            return False
        if self._place(moving, move_kinds, may_skew=False, is_picky=is_picky):
            return True
        # A cordoned node's domain stays in a spread until the Node is gone.
        may_skew = self._request.force and not is_picky
        return may_skew and self._place(moving, move_kinds, may_skew=True)

    def place_on_new_node(
        self, pod: Pod, move_kinds: Sequence[MoveKind], is_picky: bool = False
    ) -> bool:
        place = partial(self.place, pod, move_kinds, is_picky)
        return self.new_nodes.try_one(self.layout, pod, place)

    def _place(
        self,
        moving: MovingPod,
        move_kinds: Sequence[MoveKind],
        may_skew: bool,
        is_picky: bool = False,
    ) -> bool:
        with self._planner.lifted(moving, may_skew) as effects:
            # The nodes must go, so redundancy is only a wish here.
            good = effects.keeps(lambda rule: rule.reason.code not in REDUNDANCY_CODES)
            redundancy = [
                (rule, change <= 0)
                for code in REDUNDANCY_CODES
                for rule, change in effects.changes
                if rule.reason.code == code
            ]
            wishes = [kept for _, kept in redundancy]
            if self._short_lived.any():
                wishes.append(~self._short_lived)
            found = self._planner.find(moving, any_of(good), move_kinds, wishes, trusts_luck=True)
        if found is None:
            return False
        notes = [_SKEWS] if may_skew else self._unmet_wishes(found, redundancy)
        if is_picky and any(not (found.nodes & kept).any() for _, kept in redundancy):
            return False
        if _may_come_back(moving.pod) and not found.is_nominated:
            notes.append(Reason(Code.TOLERATES_DRAIN, f"it {_COMES_BACK}, or it may be stuck"))
        self._add(self._planner.move(moving, found, notes))
        return True

    def _unmet_wishes(
        self, found: Destinations, redundancy: list[tuple[Violation, Mask]]
    ) -> list[Reason]:
        notes = [
            Reason(Code.BREAKS_RULE, f"the move may break {rule.reason.message}")
            for rule, kept in redundancy
            if (found.nodes & ~kept).any()
        ]
        if (short_lived := found.nodes & self._short_lived).any():
            node = self.layout.table.nodes[short_lived.argmax()]
            why = self._view.why_short_lived(node)
            message = f"it may land on {node.name}, which {why}, and move again"
            notes.append(Reason(Code.NODE_UNWANTED, message))
        return notes

    def start_without_a_place(self, pod: Pod) -> list[Reason]:
        """Why it is stuck. A second copy can wait for a new node at no cost to the workload."""
        view, [moving] = self._view, self._moving_pods.of([pod])
        filters, move_kinds = moving.kind.filters, self._planner.move_kinds(pod)
        may_surge = MoveKind.REPLACE_FIRST in move_kinds
        may_evict = MoveKind.EVICT_FIRST in move_kinds
        unknowns = moving.unknown_fits()
        with self.layout.what_if(without=[pod]):
            fits_alone = bool((~filters.rejects() & self._targets).any())
            if unknowns or (~filters.rejects() & moving.kind.allowed).any():
                no_place = unknowns or [_breaks_a_rule(pod)]
            else:
                no_place = why_no_place(moving, self._others)
        # The old pod still counts, so the scheduler may take a second copy that it should not.
        accepting = ~filters.rejects() & self._targets
        successors = self.new_nodes.successors
        gets_new_node = not (fits_alone or accepting.any()) and successors.may_come_for(pod)

        if may_evict and pod.key in self.blockers.ends_job:
            self._add_unplaced(pod, MoveKind.EVICT_FIRST, [])
        elif may_surge and (unknowns or gets_new_node):
            self._add_unplaced(pod, MoveKind.REPLACE_FIRST, unknowns or [_NEW_NODE])
        elif may_evict and pod.owner is None:
            self._add_unplaced(pod, MoveKind.EVICT_FIRST, [])
        elif may_evict and (self._request.force or self._may_stay_pending(pod)):
            self._add_unplaced(pod, MoveKind.EVICT_FIRST, no_place)
        elif _may_come_back(pod) and (fits_alone or self.new_nodes.templates):
            said = f"{_COMES_BACK}, or pass --force{owner_note(view.cluster, pod.ref)}"
            return [blocker_for(pod, Code.TOLERATES_DRAIN, said)]
        elif may_surge and (accepting & filters.can_start).any():
            return [_breaks_a_rule(pod, ". Add a node in its domain, or pass --force")]
        elif fits_alone:
            return list(view.checks.why_not_evicted_first(pod)) or no_place
        else:
            why_none = successors.why_none(pod)
            return [why_none, *no_place] if why_none else no_place
        return []

    def _may_stay_pending(self, pod: Pod) -> bool:
        """An expendable pod waits for room, but none will ever come beside a local volume."""
        view = self._view
        return view.autoscalers.is_expendable(pod) and not view.checks.local_volumes.is_used_by(pod)

    def _add_unplaced(self, pod: Pod, how: MoveKind, notes: list[Reason]) -> None:
        self._add(Command([described_move(self._view, pod, "", how, notes)]))

    def _add(self, command: Command) -> None:
        [move] = command.moves
        warnings = (*move.warnings, *self.blockers.forced.get(move.pod.key, ()))
        move = move._replace(step=len(self.commands) + 1, warnings=warnings)
        self.commands.append(command._replace(moves=[move]))


def _breaks_a_rule(pod: Pod, remedy: str = "") -> Reason:
    message = f"{pod.key} fits only where it breaks a required rule{remedy}"
    return Reason(Code.BREAKS_RULE, message, (str(pod.ref),))


def _may_come_back(pod: Pod) -> bool:
    """Neither a cordon nor one of ebb's taints keeps its replacement off a node."""
    return not untolerated([_CORDON, DRAIN], pod.shape.tolerations)


def _cordoned(node: Node) -> Node:
    return replace(node, cordoned=True, taints=tuple(dict.fromkeys([*node.taints, _CORDON])))
