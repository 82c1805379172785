"""A drain, played out one eviction at a time with the scheduler choosing each place.

A plan proves that places exist. The scheduler need not use them, and it scatters pods, so a set of
nodes is drained only if there is an order of evictions in which its own choices leave room for all.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ebb.model.moves import MoveKind
from ebb.model.node_removal import is_empty
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.moves.commands import Command, Move
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.destinations import Destinations, lasting_rules, sure_destinations
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.rules.redundancy import REDUNDANCY_CODES
from ebb.scheduling.rules.violations import Violation, Violations, node_signature

MAX_MOVES_TRIED = 12_000
"""Past this, looking for a larger batch is not worth the wait."""

_MOVES_PER_SEARCH, _MAX_TRIES = 1200, 30


_COUNTS_ARRIVALS = (Code.TOPOLOGY_SPREAD, Code.MAJORITY_ON_NODE)


class OrderFailure(NamedTuple):
    """The node that no order of evictions could empty, and why."""

    node: int
    reasons: list[Reason]
    moving: MovingPod | None = None


class EvictionOrderSearch:
    """Finds an order of evictions in which the scheduler leaves room for every pod."""

    def __init__(
        self,
        candidates: Candidates,
        max_tainted: int,
        spared: Collection[str] = (),
        progress: Progress = no_progress,
    ) -> None:
        """The `spared` nodes are to go later, so pods are kept off them where that is possible."""
        self._simulator, self._layout = candidates.simulator, candidates.layout
        self._pdbs = candidates.gate.pdbs
        self._gate = candidates.gate
        options = candidates.costs.options
        self._waits = options.waits_for_pdbs
        self._nominates = options.scope is not None and options.scope.nominates
        self._max_tainted = max_tainted
        self._violations = Violations(candidates.layout, progress=progress)
        self._progress = progress
        self._spared = np.array(
            [node.name in spared for node in candidates.layout.table.nodes], dtype=bool
        )
        # Filling an empty node in order to empty another would gain nothing.
        self._barred = {
            index
            for index, node in enumerate(candidates.layout.table.nodes)
            if node.name in spared and is_empty(candidates.layout.cluster, node)
        }
        self._random = np.random.default_rng(0)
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
            key=lambda moving: (not moving.kind.is_sought, choice[moving.kind] / 2 - moving.size),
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
        for source in deletable if simulator.breaches() else ():
            # Its replacements have started beside the old pods. The spread is even once it is gone.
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
        layout, pod = self._layout, moving.pod
        self.moves_tried += 1
        self._progress("Ordering the evictions", self.moves_tried, MAX_MOVES_TRIED)
        checkpoint, violations = layout.checkpoint(), self._violations.touching(pod.shape)
        if is_deleted:
            violations = lasting_rules(layout, violations, layout.table.position[pod.node_name])
        before = [violation.amount() for violation in violations]
        layout.remove_pod(pod)
        if (destinations := self._destinations(moving, waiting, violations, before)) is None:
            layout.roll_back(checkpoint)
            return None
        target = int(self._random.choice(destinations.likeliest(moving.kind.filters)))
        layout.add_pod(pod, target, moving.kind.requests)
        nodes = layout.table.nodes
        return Command(
            [Move(pod, nodes[target].name, how=destinations.how)],
            tuple(nodes[position].name for position in destinations.keep_off),
        )

    def _destinations(
        self,
        moving: MovingPod,
        waiting: list[MovingPod],
        violations: list[Violation],
        before: list[int],
    ) -> Destinations | None:
        layout, kind, shape = self._layout, moving.kind, moving.pod.shape
        followers = [
            other
            for other in (waiting if kind.is_sought else ())
            if other is not moving
            and other.pod.shape.affinity
            and shape in layout.rules.matching_all(other.pod.shape.affinity)
        ]
        feasible = ~kind.filters.rejects()
        move_kinds = self._move_kinds(moving)
        # The filters see to the rules that the pod states itself, unless its leaving hurts them.
        is_plain = not followers and all(
            (shape in violation.stated_by or violation.reason.code not in _COUNTS_ARRIVALS)
            and violation.amount() <= was
            for violation, was in zip(violations, before, strict=True)
        )
        # A second copy is placed while the old pod still counts.
        is_plain &= move_kinds[0] is MoveKind.EVICT_FIRST or not (
            kind.rule_checks or self._nominates
        )
        if is_plain and not (feasible & (self._spared | ~kind.allowed)).any():
            return Destinations(feasible, [], move_kinds[0]) if feasible.any() else None
        known: dict[object, bool] = {}

        def is_harmless(node: int) -> bool:
            if not kind.allowed[node] or node in self._barred:
                return False
            like = node if followers else node_signature(violations, node)
            if like not in known:
                with layout.what_if():
                    layout.add_pod(moving.pod, node, kind.requests)
                    pairs = zip(violations, before, strict=True)
                    known[like] = all(violation.amount() <= was for violation, was in pairs)
                    known[like] = known[like] and self._have_places(followers)
            return known[like]

        def is_ideal(node: int) -> bool:
            return not self._spared[node] and is_harmless(node)

        for is_good in (is_ideal, is_harmless) if self._spared.any() else (is_harmless,):
            if destinations := sure_destinations(
                kind.filters, moving.pod, is_good, self._max_tainted, move_kinds, self._nominates
            ):
                return destinations
        return None

    def _move_kinds(self, moving: MovingPod) -> list[MoveKind]:
        return self._gate.moves.options(moving.pod).allowed(self._waits)

    def _have_places(self, moving_pods: list[MovingPod]) -> bool:
        for moving in moving_pods:
            self._layout.remove_pod(moving.pod)
        return not self._simulator.placer.place_all(moving_pods, {}, stops_early=True)

    def _delete_one(self, deletable: Collection[int], waiting: list[MovingPod]) -> Command | None:
        layout = self._layout
        left = {
            node: [moving for moving in waiting if moving.source == node]
            for node in deletable
            if layout.states[node] is NodeState.DRAINED
        }
        for node, parked in sorted(left.items(), key=lambda item: len(item[1])):
            if any(MoveKind.EVICT_FIRST not in self._move_kinds(moving) for moving in parked):
                continue
            # These wait together, so a budget must allow them all at once.
            charged = Counter(filter(None, (self._pdbs.charged(moving.pod) for moving in parked)))
            if any(count > self._pdbs.status(ref).allowed for ref, count in charged.items()):
                continue
            checkpoint = layout.checkpoint()
            for moving in parked:
                layout.remove_pod(moving.pod)
            layout.set_state(node, NodeState.DELETED)
            if (moves := self._schedule(parked)) is not None:
                waiting[:] = [moving for moving in waiting if moving.source != node]
                return Command(moves, deletes=layout.table.nodes[node].name)
            layout.roll_back(checkpoint)
        return None

    def _schedule(self, moving_pods: list[MovingPod]) -> list[Move] | None:
        """Pods that are Pending together are taken in an order that ebb does not choose."""
        queue, moves = (
            [moving_pods[index] for index in self._random.permutation(len(moving_pods))],
            [],
        )
        while queue:
            moving = next(
                (other for other in queue if not other.kind.filters.rejects().all()), None
            )
            if moving is None:
                return None
            destinations = Destinations(~moving.kind.filters.rejects(), [])
            if self._risks_redundancy(moving, destinations):
                return None
            target = int(self._random.choice(destinations.likeliest(moving.kind.filters)))
            self._layout.add_pod(moving.pod, target, moving.kind.requests)
            moves.append(Move(moving.pod, self._layout.table.nodes[target].name))
            queue.remove(moving)
        return moves

    def _risks_redundancy(self, moving: MovingPod, destinations: Destinations) -> bool:
        """No fence steers a pod that waits for a Node's deletion, so every place must do."""
        touching = self._violations.touching(moving.pod.shape)
        rules = [rule for rule in touching if rule.reason.code in REDUNDANCY_CODES]
        alike = {
            node_signature(rules, node): node
            for node in np.flatnonzero(destinations.nodes).tolist()
        }
        for node in alike.values():
            with self._layout.what_if():
                self._layout.add_pod(moving.pod, node, moving.kind.requests)
                if any(rule.amount() for rule in rules):
                    return True
        return False

    def _failure(self, moving: MovingPod) -> OrderFailure:
        pod, node = moving.pod, self._layout.table.position[moving.pod.node_name]
        with self._layout.what_if():
            self._layout.remove_pod(pod)
            if (~moving.kind.filters.rejects() & moving.kind.allowed).any():
                said = "could land where it breaks a rule, costs redundancy, or cannot stay"
                reasons = [Reason(Code.UNSAFE_LANDING, f"{pod.key} {said}", (str(pod.ref),))]
            else:
                said = f"the scheduler's own choices would leave no place for {pod.key}"
                reasons = [Reason(Code.SCHEDULER_SCATTERS, said, (str(pod.ref),))]
                reasons += self._simulator.why_unplaced(moving, node)[:1]
        return OrderFailure(node, [*reasons, *self._gate.why_not_evicted_first(pod)], moving)
