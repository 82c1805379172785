"""Finds the set of nodes that can go together, and saves the most.

First greedily, best node first. Then, if the cluster is small enough, it tries sets that save
more, swapping nodes and repacking until one works or the effort is spent. It is seeded, so the same
cluster always gets the same plan.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from ebb.model.progress import Progress
from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.drain_simulator import DrainAttempt, DrainSimulator, RemovalSet
from ebb.moves.consolidation.limits import PlanLimits
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.placer import Placements

_WORK = 60_000
_MAX_ATTEMPTS = 1500
_MAX_PODS_TO_REPACK = 2000
_MAX_SWAPS_TRIED = 100


class RemovalSearch:
    """Searches the candidates for the best set that can go."""

    def __init__(
        self, candidates: Candidates, state: NodeState, progress: Progress, effort: int | None
    ) -> None:
        """`state` is what becomes of the nodes that go.

        With an `effort` it tries only that many places for a better set, and swaps no nodes for
        the sake of preferences.
        """
        self._effort = _WORK if effort is None else effort
        self._simulator = candidates.simulator
        self._costs = candidates.costs
        self._candidates = candidates.nodes
        self._state = state
        self._progress = progress
        self._random = np.random.default_rng(0)
        self._blame: Counter[int] = Counter()
        self.refusals: dict[int, list[Reason]] = {}

    def run(self, start: RemovalSet) -> RemovalSet:
        """The layout is left as the result has it."""
        best, saving = self._grow(self._confirm(start)), self._costs.saving
        pods = sum(len(self._simulator.moving_pods[node]) for node in self._candidates)
        if self._effort and len(best.nodes) < len(self._candidates) and pods <= _MAX_PODS_TO_REPACK:
            best = self._restore(self._improve(best))
            if self._effort == _WORK:
                best = self._with_better_nodes(best)
            # Once more, so that each refusal is about the final plan.
            grown = self._grow(best)
            best = grown if saving(grown.nodes) >= saving(best.nodes) else self._restore(best)
        return best

    def _grow(self, found: RemovalSet) -> RemovalSet:
        simulator, nodes = self._simulator, list(found.nodes)
        limits, chosen = PlanLimits(self._costs, nodes), set(nodes)
        for done, node in enumerate(self._candidates):
            self._progress("Placing pods", done, len(self._candidates))
            if node in chosen:
                continue
            objection = limits.objection(node) or simulator.lacks_room(node)
            if objection is None:
                reasons = simulator.extend(node, self._state)
            elif objection.code == Code.NO_ROOM and len(self._candidates) < 200:
                reasons = simulator.extend(node, self._state, keeps=False) or [objection]
            else:
                reasons = [objection]
            self.refusals[node] = reasons
            if not reasons:
                nodes.append(node)
                limits.spend(node)
        if len(nodes) == len(found.nodes):
            return found
        return self._confirm(RemovalSet(nodes, simulator.places))

    def _confirm(self, found: RemovalSet) -> RemovalSet:
        """Drops nodes until the rest is sure to work."""
        nodes, hints = list(found.nodes), {**self._simulator.waiting_places, **found.places}
        while True:
            self._progress("Checking the plan", 0, 0)
            attempt = self._attempt(nodes, hints)
            if attempt.works:
                return RemovalSet(nodes, dict(attempt.places))
            if not nodes:
                return self._restore(RemovalSet([], self._simulator.waiting_places))
            culprits = self._culprits(nodes, attempt)
            self.refusals.update(culprits)
            nodes = [node for node in nodes if node not in culprits]
            hints = {**hints, **attempt.places} if nodes else self._simulator.waiting_places

    def _attempt(self, nodes: Sequence[int], hints: Placements | None = None) -> DrainAttempt:
        return self._simulator.attempt(nodes, self._deleted(nodes), hints)

    def _restore(self, found: RemovalSet) -> RemovalSet:
        self._simulator.restore(found.nodes, self._deleted(found.nodes), found.places)
        return found

    def _deleted(self, nodes: Sequence[int]) -> set[int]:
        return set(nodes) if self._state is NodeState.DELETED else set()

    def _culprits(self, nodes: list[int], attempt: DrainAttempt) -> dict[int, list[Reason]]:
        culprits: dict[int, list[Reason]] = {}
        for moving in attempt.unplaced:
            node = self._source(moving, nodes)
            if node not in culprits:
                culprits[node] = self._simulator.why_unplaced(moving, node)
        for rule, reason in attempt.breaches:
            moving_pods = self._simulator.moving_pods
            involved = (
                node
                for node in nodes[::-1]
                if any(m.pod.shape in rule.counts for m in moving_pods[node])
            )
            culprits.setdefault(next(involved, nodes[-1]), [reason])
        return culprits

    def _source(self, moving: MovingPod, nodes: Sequence[int]) -> int:
        is_waiting = moving in self._simulator.waiting_places
        return nodes[-1] if moving.source is None or is_waiting else moving.source

    def _improve(self, best: RemovalSet) -> RemovalSet:
        placer, random = self._simulator.placer, self._random
        hopeful = [node for node in self._candidates if not self._is_hopeless(node)]
        most, limit = self._costs.best_possible(hopeful), placer.work + self._effort
        current, shortfall = best.nodes, math.inf
        for number in range(min(_MAX_ATTEMPTS, 30 * 2 ** min(len(hopeful), 10))):
            if (saving := self._costs.saving(best.nodes)) >= most or placer.work > limit:
                break
            self._progress("Looking for a better set", _WORK - (limit - placer.work), _WORK)
            nodes = self._neighbour(current, hopeful, saving)
            if nodes is None:
                continue
            noise = random.random(len(self._simulator.layout.table))
            placer.noise = noise * random.choice([0.02, 0.1, 1])
            placer.heeds_preferences = number % 4 == 0
            attempt = self._attempt(nodes)
            if attempt.works:
                best, current, shortfall = RemovalSet(nodes, attempt.places), nodes, math.inf
                continue
            missing = sum(moving.kind.size + 0.05 for moving in attempt.unplaced)
            missing += len(attempt.breaches) / 4
            self._learn(nodes, attempt)
            # The bar sinks a little each time, so that the search does not rest on one near miss.
            shortfall = shortfall * 1.03 + 0.002
            if missing <= shortfall:
                current, shortfall = nodes, missing
        placer.noise, placer.heeds_preferences = None, True
        return best

    def _with_better_nodes(self, found: RemovalSet) -> RemovalSet:
        """Swaps nodes whose pods lose a preference for nodes whose pods lose less."""
        least, tried = _lost_weight(found.places), 0
        sources = {moving.source for moving, node in found.places.items() if moving.lost(node)}
        for leaving in [node for node in found.nodes if node in sources]:
            others = [node for node in found.nodes if node != leaving]
            limits = PlanLimits(self._costs, others)
            for node in self._candidates:
                if node in found.nodes or limits.objection(node) or tried >= _MAX_SWAPS_TRIED:
                    continue
                if self._costs.saving([node]) < self._costs.saving([leaving]):
                    continue
                tried += 1
                attempt = self._attempt([*others, node])
                if attempt.works and (lost := _lost_weight(attempt.places)) < least:
                    found, least = RemovalSet([*others, node], attempt.places), lost
                    break
        return self._restore(found)

    def _learn(self, nodes: list[int], attempt: DrainAttempt) -> None:
        for moving in attempt.places:
            moving.trouble *= 0.98
        for moving in attempt.unplaced:
            moving.trouble += 0.1 * self._random.random()
        self._blame = Counter(self._source(moving, nodes) for moving in attempt.unplaced)
        if attempt.breaches:
            self._blame.update(self._culprits(nodes, attempt).keys())

    def _is_hopeless(self, node: int) -> bool:
        """Some pod of it is allowed on no other node."""
        kinds = {moving.kind for moving in self._simulator.moving_pods[node]}
        return any(kind.allowed.sum() == kind.allowed[node] for kind in kinds)

    def _neighbour(
        self, nodes: list[int], hopeful: list[int], to_beat: tuple[float, int]
    ) -> list[int] | None:
        """The set with a few nodes swapped, and filled within the limits until it saves more."""
        random = self._random
        leaving = random.choice([0, 1, 1, 1, 2, 3]) if random.random() < 0.95 else len(nodes)
        by_blame = sorted(
            nodes, key=lambda position: random.random() * (1 + 3 * self._blame[position])
        )
        kept = by_blame[: max(0, len(nodes) - leaving)]
        limits = PlanLimits(self._costs, kept)
        spread = random.choice([0.3, 1, 10]) * len(hopeful)
        order = np.argsort(np.arange(len(hopeful)) + spread * random.random(len(hopeful)))
        for node in (hopeful[index] for index in order):
            if self._costs.saving(kept) > to_beat:
                break
            if node not in kept and limits.objection(node) is None:
                kept.append(node)
                limits.spend(node)
        return kept if self._costs.saving(kept) > to_beat else None


def with_better_places(
    simulator: DrainSimulator, found: RemovalSet, deleted: Collection[int]
) -> RemovalSet:
    """Gives each pod that lost a preference another look, now that the set of nodes is settled."""
    layout, before = simulator.layout, dict(found.places)
    hints = dict(before)
    for moving, node in before.items():
        if weight := _lost_weight({moving: node}):
            checkpoint = layout.checkpoint()
            layout.remove_pod(moving.pod)
            if (other := simulator.placer.find(moving)) is not None:
                layout.add_pod(moving.pod, other, moving.kind.requests)
            if other is not None and _lost_weight({moving: other}) < weight:
                hints[moving] = other
            else:
                layout.roll_back(checkpoint)
    if hints == before:
        return found
    attempt_result = simulator.attempt(found.nodes, deleted, hints)
    if attempt_result.works:
        return RemovalSet(found.nodes, attempt_result.places)
    simulator.restore(found.nodes, deleted, before)
    return found


def _lost_weight(places: Placements) -> int:
    return sum(
        placement.weight for moving, node in places.items() for placement in moving.lost(node)
    )
