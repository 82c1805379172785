"""A drain, played out one eviction at a time with the scheduler choosing each place.

A plan proves that places exist. The scheduler need not use them, and it scatters pods, so a set of
nodes is drained only if there is an order of evictions in which its own choices leave room for all.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ebb.model.moves import MoveKind
from ebb.model.node_removal import is_empty
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.moves.commands import Command, Move
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.planner import Acceptance, Destinations, Planner, any_of
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.node_table import Mask
from ebb.scheduling.rules.effects import MoveEffects
from ebb.scheduling.rules.redundancy import REDUNDANCY_CODES
from ebb.scheduling.rules.violations import Violations

MAX_MOVES_TRIED = 12_000
"""Past this, looking for a larger batch is not worth the wait."""

_MOVES_PER_SEARCH, _MAX_TRIES = 1200, 30


class OrderFailure(NamedTuple):
    """The node that no order of evictions could empty, and why."""

    node: int
    reasons: list[Reason]
    moving: MovingPod | None = None


class EvictionOrderSearch:
    """Finds an order of evictions in which the scheduler leaves room for every pod."""

    def __init__(
        self, candidates: Candidates, kept_clear: Collection[str], progress: Progress = no_progress
    ) -> None:
        """The `kept_clear` nodes are to go later, so pods are kept off them if possible."""
        self._simulator, self._layout = candidates.simulator, candidates.layout
        self._view = view = candidates.view
        self._random = np.random.default_rng(0)
        pods = [pod for node in candidates.nodes for pod in candidates.usages[node].moving_pods]
        self._violations = Violations(candidates.layout, pods, progress=progress)
        self._planner = Planner(view, candidates.layout, self._violations, self._random.choice)
        self._progress = progress
        nodes = candidates.layout.table.nodes
        is_kept_clear = np.array([node.name in kept_clear for node in nodes], dtype=bool)
        self._wishes = [~is_kept_clear] if is_kept_clear.any() else []
        # Filling an empty node in order to empty another would gain nothing.
        self._barred = np.array(
            [node.name in kept_clear and is_empty(view.cluster, node) for node in nodes], dtype=bool
        )
        self.moves_tried = 0

    def find(
        self,
        nodes: Sequence[int],
        deletable: Collection[int],
        earlier: Sequence[str] = (),
        draws: int = 1,
    ) -> list[Command] | OrderFailure:
        """An order that works in `draws` runs, each with its own luck in the scheduler's ties."""
        order = self._hardest_first(nodes)
        position = {key: index for index, key in enumerate(earlier)}
        order.sort(key=lambda moving: position.get(moving.pod.key, -1))
        failures: list[OrderFailure] = []
        for _ in range(min(max(_MOVES_PER_SEARCH // (len(order) + 1), 2), _MAX_TRIES)):
            for _ in range(draws):
                if isinstance(played := self._play(nodes, deletable, order), OrderFailure):
                    break
            if not isinstance(played, OrderFailure):
                return played
            failures.append(played)
            if len(order) < 2:
                break
            stuck = played.moving or order[self._random.integers(len(order))]
            was_at = order.index(stuck)
            order.insert(int(self._random.integers(was_at or len(order))), order.pop(was_at))
        [(culprit, _)] = Counter(failure.node for failure in failures).most_common(1)
        return next(failure for failure in failures if failure.node == culprit)

    def first_move(
        self, nodes: Sequence[int], deletable: Collection[int], key: str
    ) -> Command | None:
        """That pod's move, if all the pods still have a packing. It plays no other move through."""
        waiting = [moving for node in nodes for moving in self._simulator.moving_pods[node]]
        moving = next((moving for moving in waiting if moving.pod.key == key), None)
        if moving is None or not self._simulator.attempt(nodes, deletable).works:
            return None
        if self._simulator.taint(nodes):
            return None
        return self._evict(moving, waiting, moving.source in deletable)

    def _hardest_first(self, nodes: Sequence[int]) -> list[MovingPod]:
        """Partners before the pods that follow them; then the large, and those with few places."""
        self._simulator.taint(nodes)
        moving_pods = [moving for node in nodes for moving in self._simulator.moving_pods[node]]
        open_nodes = max(int(self._layout.is_open.sum()), 1)
        choice = {
            kind: (~kind.filters.rejects()).sum() / open_nodes
            for kind in {m.kind for m in moving_pods}
        }
        return sorted(
            moving_pods,
            key=lambda moving: (
                not moving.kind.is_sought,
                choice[moving.kind] / 2 - moving.kind.size,
            ),
        )

    def _play(
        self, nodes: Sequence[int], deletable: Collection[int], order: list[MovingPod]
    ) -> list[Command] | OrderFailure:
        simulator, waiting, commands = self._simulator, list(order), []
        if nodes and (left_out := simulator.taint(nodes)):
            return OrderFailure(nodes[-1], simulator.why_unplaced(left_out[0], -1))
        while waiting:
            for moving in waiting:
                if command := self._evict(moving, waiting, moving.source in deletable):
                    waiting.remove(moving)
                    break
                # Room only shrinks, whereas a rule may give way once others have moved.
                if not moving.kind.rule_checks and not self._violations.touching(moving.pod.shape):
                    return self._failure(moving)
            if command := command or self._delete_one(deletable, waiting):
                commands.append(command)
            else:
                return self._failure(waiting[0])
        if simulator.breaches():
            # Replacements have started beside the old pods. A spread is even once their node goes.
            for source in deletable:
                if self._layout.states[source] is NodeState.DRAINED:
                    self._layout.set_state(source, NodeState.DELETED)
                    commands.append(Command([], deletes=self._layout.table.nodes[source].name))
        for rule, reason in simulator.breaches():
            involved = (moving.source for moving in order if moving.pod.shape in rule.counts)
            node = next(involved, None)
            if node is not None or nodes:
                return OrderFailure(nodes[-1] if node is None else node, [reason])
        return commands

    def _evict(
        self, moving: MovingPod, waiting: list[MovingPod], is_deleted: bool
    ) -> Command | None:
        """The policy for a voluntary move: no rule gets worse, and no follower loses its place."""
        self.moves_tried += 1
        self._progress("Ordering the evictions", self.moves_tried, MAX_MOVES_TRIED)
        planner = self._planner
        with planner.lifted(moving, may_skew=is_deleted) as effects:
            accepts = any_of(effects.keeps() & ~self._barred)
            if followers := self._followers(moving, waiting):
                accepts = self._with_room_for(followers, moving, accepts)
            found = planner.find(moving, accepts, planner.move_kinds(moving.pod), self._wishes)
        return planner.move(moving, found) if found else None

    def _followers(self, moving: MovingPod, waiting: list[MovingPod]) -> list[MovingPod]:
        """The pods that have yet to move, and have a required affinity for this one."""
        if not moving.kind.is_sought:
            return []
        partners_for = self._layout.rules.matching_all
        return [
            other
            for other in waiting
            if other is not moving
            and other.pod.shape.affinity
            and moving.pod.shape in partners_for(other.pod.shape.affinity)
        ]

    def _with_room_for(
        self, followers: list[MovingPod], moving: MovingPod, accepts: Acceptance
    ) -> Acceptance:
        layout, placer = self._layout, self._simulator.placer

        @cache
        def has_room(node: int) -> bool:
            with layout.what_if():
                layout.add_pod(moving.pod, node, moving.kind.requests)
                layout.remove_pods(follower.pod for follower in followers)
                return not placer.place_all(followers, stops_early=True)

        def accepts_with_room(feasible: Mask) -> Mask:
            good, refused = ~layout.table.every(), 0
            for node in np.flatnonzero(accepts(feasible)).tolist():
                good[node] = has_room(node)
                refused += not good[node]
                # Each try is slow. No taints would do now, and a nomination needs only one node.
                if refused > self._planner.max_tainted and (
                    good.any() or not self._view.run.nominates
                ):
                    break
            return good

        return accepts_with_room

    def _delete_one(self, deletable: Collection[int], waiting: list[MovingPod]) -> Command | None:
        layout, pdbs, move_kinds = self._layout, self._view.checks.pdbs, self._planner.move_kinds
        left = {
            node: [moving for moving in waiting if moving.source == node]
            for node in deletable
            if layout.states[node] is NodeState.DRAINED
        }
        for node, parked in sorted(left.items(), key=lambda item: len(item[1])):
            if not all(MoveKind.EVICT_FIRST in move_kinds(moving.pod) for moving in parked):
                continue
            # These wait together, so a budget must allow them all at once.
            charged = Counter(filter(None, (pdbs.charged(moving.pod) for moving in parked)))
            if any(count > pdbs.status(ref).allowed for ref, count in charged.items()):
                continue
            checkpoint = layout.checkpoint()
            layout.remove_pods(moving.pod for moving in parked)
            layout.set_state(node, NodeState.DELETED)
            if (moves := self._schedule(parked)) is not None:
                waiting[:] = [moving for moving in waiting if moving.source != node]
                return Command(moves, deletes=layout.table.nodes[node].name)
            layout.roll_back(checkpoint)
        return None

    def _schedule(self, moving_pods: list[MovingPod]) -> list[Move] | None:
        """Pods that are Pending together are taken in an order that ebb does not choose."""
        queue = [moving_pods[index] for index in self._random.permutation(len(moving_pods))]
        moves = []
        while queue:
            moving = next((each for each in queue if not each.kind.filters.rejects().all()), None)
            if moving is None:
                return None
            feasible = ~moving.kind.filters.rejects()
            if self._risks_redundancy(moving, feasible):
                return None
            moves += self._planner.move(moving, Destinations(feasible)).moves
            queue.remove(moving)
        return moves

    def _risks_redundancy(self, moving: MovingPod, feasible: Mask) -> bool:
        """No taint steers a pod that waits for a Node's deletion, so every place must do."""
        touching = self._violations.touching(moving.pod.shape)
        rules = [rule for rule in touching if rule.reason.code in REDUNDANCY_CODES]
        effects = MoveEffects(self._layout, moving.pod, rules, feasible)
        return any((rule.amount() + change[feasible]).any() for rule, change in effects.changes)

    def _failure(self, moving: MovingPod) -> OrderFailure:
        pod, node = moving.pod, self._layout.table.position[moving.pod.node_name]
        with self._layout.what_if(without=[pod]):
            if (~moving.kind.filters.rejects() & moving.kind.allowed).any():
                said = "could land where it breaks a rule, costs redundancy, or cannot stay"
                reasons = [Reason(Code.UNSAFE_LANDING, f"{pod.key} {said}", (str(pod.ref),))]
            else:
                said = f"the scheduler's own choices would leave no place for {pod.key}"
                reasons = [Reason(Code.SCHEDULER_SCATTERS, said, (str(pod.ref),))]
                reasons += self._simulator.why_unplaced(moving, node)[:1]
        return OrderFailure(node, [*reasons, *self._view.checks.why_not_evicted_first(pod)], moving)
