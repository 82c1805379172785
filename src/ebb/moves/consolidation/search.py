"""Finds the set of nodes that can go together, and saves the most.

First greedily, best node first. Then, if the cluster is small enough, it tries sets that save
more, swapping nodes and repacking until one works or the effort is spent. It is seeded, so the same
cluster always gets the same plan.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ebb.model.progress import Progress
from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.drain_simulator import DrainAttempt, DrainSimulator, RemovalSet
from ebb.moves.consolidation.limits import PlanLimits, RemovalCosts
from ebb.moves.consolidation.preferences import with_better_nodes
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.placer import Placements

_WORK = 60_000
_MAX_ATTEMPTS = 1500
_MAX_PODS_TO_REPACK = 2000


class RemovalSearch:
    """Searches the candidates for the best set that can go."""

    def __init__(
        self,
        simulator: DrainSimulator,
        costs: RemovalCosts,
        candidates: Sequence[int],
        state: NodeState,
        progress: Progress,
        effort: int | None = None,
    ) -> None:
        """`candidates` stand best first, and `state` is what becomes of those that go.

        With an `effort` it tries only that many places for a better set, and swaps no nodes for
        the sake of preferences.
        """
        self._effort = _WORK if effort is None else effort
        self._simulator = simulator
        self._costs = costs
        self._candidates = candidates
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
                best = with_better_nodes(
                    self._simulator, self._costs, best, self._candidates, self._state
                )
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
            attempt_result = self._attempt(nodes, hints)
            if attempt_result.works:
                return RemovalSet(nodes, dict(attempt_result.places))
            if not nodes:
                return self._restore(RemovalSet([], self._simulator.waiting_places))
            culprits = self._culprits(nodes, attempt_result)
            self.refusals.update(culprits)
            nodes = [node for node in nodes if node not in culprits]
            hints = {**hints, **attempt_result.places} if nodes else self._simulator.waiting_places

    def _attempt(self, nodes: Sequence[int], hints: Placements | None = None) -> DrainAttempt:
        return self._simulator.attempt(nodes, self._deleted(nodes), hints)

    def _restore(self, found: RemovalSet) -> RemovalSet:
        self._simulator.restore(found.nodes, self._deleted(found.nodes), found.places)
        return found

    def _deleted(self, nodes: Sequence[int]) -> set[int]:
        return set(nodes) if self._state is NodeState.DELETED else set()

    def _culprits(self, nodes: list[int], attempt_result: DrainAttempt) -> dict[int, list[Reason]]:
        culprits: dict[int, list[Reason]] = {}
        for moving in attempt_result.unplaced:
            node = self._source(moving, nodes)
            if node not in culprits:
                culprits[node] = self._simulator.why_unplaced(moving, node)
        for rule, reason in attempt_result.breaches:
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
        for attempt in range(min(_MAX_ATTEMPTS, 30 * 2 ** min(len(hopeful), 10))):
            if (saving := self._costs.saving(best.nodes)) >= most or placer.work > limit:
                break
            self._progress("Looking for a better set", _WORK - (limit - placer.work), _WORK)
            nodes = self._neighbour(current, hopeful, saving)
            if nodes is None:
                continue
            placer.noise = random.random(len(self._simulator.layout.table)) * random.choice(
                [0.02, 0.1, 1]
            )
            placer.heeds_preferences = attempt % 4 == 0
            attempt_result = self._attempt(nodes)
            if attempt_result.works:
                best, current, shortfall = RemovalSet(nodes, attempt_result.places), nodes, math.inf
                continue
            missing = (
                sum(moving.kind.size + 0.05 for moving in attempt_result.unplaced)
                + len(attempt_result.breaches) / 4
            )
            self._learn(nodes, attempt_result)
            # The bar sinks a little each time, so that the search does not rest on one near miss.
            shortfall = shortfall * 1.03 + 0.002
            if missing <= shortfall:
                current, shortfall = nodes, missing
        placer.noise, placer.heeds_preferences = None, True
        return best

    def _learn(self, nodes: list[int], attempt_result: DrainAttempt) -> None:
        for moving in attempt_result.places:
            moving.trouble *= 0.98
        for moving in attempt_result.unplaced:
            moving.trouble += 0.1 * self._random.random()
        self._blame = Counter(self._source(moving, nodes) for moving in attempt_result.unplaced)
        if attempt_result.breaches:
            self._blame.update(self._culprits(nodes, attempt_result).keys())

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
