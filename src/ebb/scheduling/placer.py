"""Bin packing: each pod gets the tightest place that the scheduler's filters accept."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np

from ebb.model.markers import HOSTNAME
from ebb.scheduling.layout import DomainCounter, Layout
from ebb.scheduling.moving_pods import MovingPod, PodClass
from ebb.scheduling.node_table import ALL, Mask, Numbers
from ebb.scheduling.rules.placement import PlacementRule
from ebb.scheduling.spread import SpreadOnLayout, spread_groups

# Most pods fit on one of the first few nodes with room, so a move need not look at every node.
_SHORTLIST = 64

T = TypeVar("T")
Placements = dict[MovingPod, int]
"""In the order in which the scheduler can accept them."""


def in_rounds(items: Iterable[T], place_each: Callable[[list[T]], list[T]]) -> list[T]:
    """Those that find no place. A spread or an affinity may admit one once others have theirs."""
    waiting = list(items)
    while waiting and len(left := place_each(waiting)) < len(waiting):
        waiting = left
    return waiting


class Placer:
    """Finds each moving pod the tightest node that keeps its preferences."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.targets = layout.table.every()
        """The nodes that it may choose. A hint may name any other."""
        self.work = 0
        """Searches for a place so far: a measure of effort that needs no clock."""
        self.noise: Numbers | np.ndarray | None = None
        """Added to each node's cost, to vary the packing."""
        self.preferred: Mask = ~layout.table.every()
        """The nodes that will stay in any case, where a pod will not have to move again."""
        self.heeds_preferences = True
        self._shortlists: dict[Hashable, Numbers] = {}
        self._last: dict[Hashable, int] = {}
        self._typical = {
            resource: max(float(layout.table.allocatable(resource).sum(dtype=float)), 1)
            / max(len(layout.table), 1)
            for resource in ("cpu", "memory")
        }

    def place_all(
        self,
        moving_pods: Sequence[MovingPod],
        places: Placements | None = None,
        hints: Mapping[MovingPod, int] | None = None,
        stops_early: bool = False,
    ) -> list[MovingPod]:
        """Returns those that found no place. With `stops_early`, the first that never will."""
        places = {} if places is None else places
        hopeless: list[MovingPod] = []

        def anywhere(waiting: list[MovingPod]) -> list[MovingPod]:
            failed = []
            for moving in waiting:
                if (node := self.find(moving)) is not None:
                    self.put(moving, node, places)
                elif stops_early and not moving.kind.rule_checks:
                    hopeless.append(moving)
                    return []
                else:
                    failed.append(moving)
            if any(moving.kind.rule_checks for moving in failed):
                return failed
            hopeless.extend(failed)
            return []

        if hints:
            moving_pods = self._follow(self._in_replay_order(moving_pods, hints), places, hints)
        return in_rounds(moving_pods, anywhere) or hopeless

    def shortfall(self, moving_pods: Sequence[MovingPod], leaving: list[int]) -> dict[str, int]:
        """The cpu and memory that the nodes that stay would lack, however the pods are packed.

        It is a quick test, which counts only the nodes that have room for the smallest pod.
        """
        layout, usable = self._layout, self.targets & self._layout.is_open
        usable[leaving] = False
        needs = {
            resource: [moving.kind.requests.get(resource, 0) for moving in moving_pods]
            for resource in self._typical
        }
        for resource, amounts in needs.items():
            if smallest := min(amounts, default=0):
                usable &= layout.free(resource) >= smallest
        return {
            resource: sum(amounts) - int(layout.free(resource)[usable].clip(0).sum(dtype=float))
            for resource, amounts in needs.items()
        }

    def put(self, moving: MovingPod, node: int, places: Placements) -> None:
        self._layout.add_pod(moving.pod, node, moving.kind.requests)
        places[moving] = node

    def place_on(self, moving: MovingPod, node: int) -> bool:
        """False if that node does not accept it."""
        is_accepted = self._accepts(moving.kind, node)
        if is_accepted:
            self.put(moving, node, {})
        return is_accepted

    def find(self, moving: MovingPod) -> int | None:
        self.work += 1
        kind = moving.kind
        if (shortlist := self._shortlists.get(kind.size_class)) is not None:
            # The node that was tightest for this size last time is tighter still, if it has room.
            last = self._last.get(kind.size_class)
            if last is not None and not kind.is_sought and self._suits(moving, last):
                return last
            node, lost = self._best(moving, shortlist[self._has_room(kind, shortlist)])
            if node is not None and not lost:
                self._last[kind.size_class] = node
                return node
        roomy = np.flatnonzero(self._has_room(kind, ALL))
        if len(roomy) > _SHORTLIST:
            self._shortlists[kind.size_class] = roomy[:_SHORTLIST]
        return self._best(moving, roomy)[0]

    def _placement_rules(self, moving: MovingPod) -> list[PlacementRule]:
        return [*moving.kind.duties, *(moving.preferences if self.heeds_preferences else ())]

    def _has_room(self, kind: PodClass, nodes: Numbers | slice) -> np.ndarray:
        has_room = kind.allowed[nodes] & self._layout.is_open[nodes] & self.targets[nodes]
        for rejects in kind.room_checks:
            has_room &= ~rejects(nodes)
        return has_room

    def _best(self, moving: MovingPod, nodes: Numbers) -> tuple[int | None, int]:
        """The node, and the weight of the wishes that it leaves unmet."""
        kind = moving.kind
        for rejects in kind.rule_checks:
            nodes = nodes[~rejects(nodes)]
        if not len(nodes):
            return None, 0
        lost = 0
        if placement_rules := self._placement_rules(moving):
            losses = reduce(
                add,
                (placement.weight * placement.unmet(nodes, False) for placement in placement_rules),
            )
            lost = int(losses.min())
            nodes = nodes[losses == lost]
        nodes = nodes[:_SHORTLIST]
        # What each node would have left, as shares of an average node.
        cpu, memory = (
            (self._layout.free(resource)[nodes] - kind.requests.get(resource, 0)) / typical
            for resource, typical in self._typical.items()
        )
        # The tightest fit strands the least, but a pod that others follow needs room beside it.
        cost = -np.minimum(cpu, memory) if kind.is_sought else np.maximum(cpu, memory)
        cost -= self.preferred[nodes]
        if self.noise is not None:
            cost += self.noise[nodes]
        return int(nodes[cost.argmin()]), lost

    def _follow(
        self, moving_pods: list[MovingPod], places: Placements, hints: Mapping[MovingPod, int]
    ) -> list[MovingPod]:
        def as_hinted(waiting: list[MovingPod]) -> list[MovingPod]:
            failed = []
            for moving in waiting:
                node = hints.get(moving)
                if node is not None and self._accepts(moving.kind, node):
                    self.put(moving, node, places)
                else:
                    failed.append(moving)
            return failed

        return in_rounds(moving_pods, as_hinted)

    def _suits(self, moving: MovingPod, node: int) -> bool:
        placement_rules = self._placement_rules(moving)
        if not (self.targets[node] and self._accepts(moving.kind, node)):
            return False
        return not any(rule.unmet(node, False) for rule in placement_rules)

    def _accepts(self, kind: PodClass, node: int) -> bool:
        if not (kind.allowed[node] and self._layout.is_open[node]):
            return False
        for rejects in kind.checks:  # noqa: SIM110 (a generator is twice as slow here)
            if rejects(node):
                return False
        return True

    def _in_replay_order(
        self, moving_pods: Sequence[MovingPod], hints: Mapping[MovingPod, int]
    ) -> list[MovingPod]:
        """A spread admits pods to its emptiest domains first, so this order saves retries."""
        counters: dict[PodClass, DomainCounter | None] = {}
        added: Counter[tuple[DomainCounter, int]] = Counter()

        def count_on_arrival(moving: MovingPod) -> int:
            if moving.kind not in counters:
                groups = [group for group in spread_groups(moving.pod.shape) if group.hard]
                coarsest = min(
                    groups, key=lambda group: group.topology_key == HOSTNAME, default=None
                )
                counters[moving.kind] = coarsest and SpreadOnLayout(self._layout, coarsest).counter
            if (counter := counters[moving.kind]) is None or moving not in hints:
                return 0
            domain = counter.domains.of_node.item(hints[moving])
            added[counter, domain] += 1
            return int(counter.counts.item(domain) + added[counter, domain])

        return sorted(moving_pods, key=count_on_arrival)
