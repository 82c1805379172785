"""Where pods go, one move after another, with the scheduler choosing each place.

Drain, evacuation, consolidation and rebalancing are policies. Each hands its pods to the planner,
with a test of which nodes it accepts. The planner finds a kind of move, and the taints or the
nomination, that make one of those nodes sure. Its layout keeps each move for the next.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebb.model.markers import KEEP_OFF_TAINT
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.model.spec.rules import Taint, untolerated
from ebb.moves.commands import Command, Move
from ebb.moves.view import ClusterView
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.node_table import Mask, Numbers
from ebb.scheduling.rules.effects import MoveEffects, lasting_rules
from ebb.scheduling.rules.violations import Violations
from ebb.scheduling.scoring import scores

_KEEP_OFF = Taint(KEEP_OFF_TAINT, "", "NoSchedule")

Acceptance = Callable[[Mask], Mask]
"""Given the nodes that the scheduler might choose, those that a policy accepts."""


def any_of(nodes: Mask) -> Acceptance:
    return lambda feasible: feasible & nodes


class Destinations(NamedTuple):
    """Where a replacement can end up, and the nodes to taint for that."""

    nodes: Mask
    """All that may be chosen while the taints stand."""
    keep_off: Sequence[int] = ()
    how: MoveKind = MoveKind.EVICT_FIRST
    is_nominated: bool = False
    """ebb chooses among them, and not the scheduler."""


@dataclass
class Planner:
    """Plans moves on one layout. For each pod: `lifted`, within that `find`, and then `move`."""

    view: ClusterView
    layout: Layout
    rules: Violations
    break_tie: Callable[[Numbers], int] = min
    """The scheduler picks at random among the best nodes, and this stands in for it."""

    @property
    def max_tainted(self) -> int:
        return self.view.settings.evictions.max_fenced_nodes

    def move_kinds(self, pod: Pod) -> list[MoveKind]:
        """The better one first."""
        return self.view.checks.moves.options(pod).allowed(self.view.run.is_under_way)

    @contextmanager
    def lifted(self, moving: MovingPod, may_skew: bool = False) -> Iterator[MoveEffects]:
        """Within the block, the pod is on no node.

        With `may_skew`, a spread does not count if the pod's domain goes away with its node.
        """
        layout, pod = self.layout, moving.pod
        rules = self.rules.touching(pod.shape)
        if may_skew:
            rules = lasting_rules(layout, rules, layout.table.position[pod.node_name])
        effects = MoveEffects(layout, pod, rules, layout.is_open & moving.kind.filters.admitted)
        with layout.what_if(without=[pod]):
            yield effects

    def find(
        self,
        moving: MovingPod,
        accepts: Acceptance,
        move_kinds: Sequence[MoveKind],
        wishes: Sequence[Mask] = (),
        trusts_luck: bool = False,
    ) -> Destinations | None:
        """None if no kind of move is sure to end on an accepted node.

        It also keeps to as many of the `wishes` as it can be sure of, the first above all. A policy
        that `trusts_luck` lets a second copy start where no taints would do, since ebb looks where
        that went, and can roll the move back.
        """
        nominates = self.view.run.nominates
        for how in move_kinds:
            best, wished = None, moving.kind.allowed
            for wish in wishes:
                if found := self._sure(moving, accepts, wished & wish, how, nominates):
                    best, wished = found, wished & wish
            best = best or self._sure(moving, accepts, wished, how, nominates)
            if best is None and trusts_luck:
                found = self._sure(moving, accepts, wished, how, nominates=True)
                best = found and found._replace(is_nominated=False)
            if best:
                return best
        return None

    def move(
        self, moving: MovingPod, destinations: Destinations, notes: Iterable[Reason] = ()
    ) -> Command:
        """Puts the pod on the likeliest of the nodes."""
        layout, nodes = self.layout, self.layout.table.nodes
        layout.remove_pod(moving.pod)
        context = moving.kind.filters.context
        if destinations.is_nominated:
            # ebb has the scheduler's preferences, but it packs.
            packing = dataclasses.replace(context.profile, strategy="MostAllocated")
            context = context._replace(profile=packing)
        total = scores(context, destinations.nodes)
        best = destinations.nodes & (total == total[destinations.nodes].max())
        target = int(self.break_tie(np.flatnonzero(best)))
        layout.add_pod(moving.pod, target, moving.kind.requests)
        move = described_move(self.view, moving.pod, nodes[target].name, destinations.how, notes)
        return Command([move], tuple(nodes[node].name for node in destinations.keep_off))

    def _sure(
        self, moving: MovingPod, accepts: Acceptance, among: Mask, how: MoveKind, nominates: bool
    ) -> Destinations | None:
        if how is MoveKind.REPLACE_FIRST and nominates:
            nodes = accepts(self._feasible(moving, how) & among)
            return Destinations(nodes, (), how, is_nominated=True) if nodes.any() else None
        heeds_taint = untolerated([_KEEP_OFF], moving.pod.shape.tolerations)
        keep_off: list[int] = []
        # A taint takes a node out of a spread that honours taints, which may open up others.
        while (feasible := self._feasible(moving, how, keep_off)).any():
            refused = np.flatnonzero(feasible & ~accepts(feasible & among)).tolist()
            if not refused:
                return Destinations(feasible, keep_off, how)
            keep_off += refused
            if not heeds_taint or len(keep_off) > self.max_tainted:
                break
        return None

    def _feasible(self, moving: MovingPod, how: MoveKind, keep_off: Iterable[int] = ()) -> Mask:
        """The nodes on which the scheduler would accept the replacement."""
        layout, pod, filters = self.layout, moving.pod, moving.kind.filters
        source = layout.table.position[pod.node_name]
        with layout.what_if():
            for node in keep_off:
                layout.set_state(node, NodeState.DRAINED)
            if how is MoveKind.REPLACE_FIRST:
                layout.add_pod(pod, source, pod.requests)
            feasible = ~filters.rejects()
            if how is MoveKind.EVICT_FIRST and pod.shape.affinity and feasible.any():
                # While the old pod terminates, it still counts as its own replacement's partner.
                layout.add_pod(replace(pod, terminating=True), source, pod.requests)
                feasible |= ~filters.rejects()
        return feasible


def described_move(
    view: ClusterView, pod: Pod, to: str, how: MoveKind, notes: Iterable[Reason] = ()
) -> Move:
    """With the warnings that hold for any move of this pod, after the policy's own `notes`."""
    warnings = [*notes, *view.checks.moves.options(pod).warnings(how)]
    if pod.owner is None:
        message = "it has no controller, so nothing will start it again"
        warnings.append(Reason(Code.NOT_RECREATED, message))
    elif pod.owner.ref.traits.is_batch:
        message = "its Job loses this work, and may spend a retry on it"
        warnings.append(Reason(Code.JOB_RESTARTS, message))
    return Move(pod, to, 0, tuple(warnings), how)
