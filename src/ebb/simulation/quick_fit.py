"""A first look at whether a node's pods fit elsewhere, by cpu, memory and zone spreads alone.

An autoscaler asks that of every node at every step, and the answer is nearly always no. This says
so without moving a pod in the layout. Its yes still has to pass the scheduler's filters.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ebb.autoscalers.karpenter import strict
from ebb.model.markers import ZONE
from ebb.model.objects import Pod, PodShape
from ebb.model.spec.memo import per_shape
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask
from ebb.scheduling.spread import SpreadGroup, SpreadOnLayout, spread_groups


class _Zones(NamedTuple):
    group: SpreadGroup
    of_node: list[int]
    counts: dict[int, int]


@per_shape
def _zone_spread(shape: PodShape) -> list[SpreadGroup]:
    hard = (group for group in spread_groups(shape) if group.hard)
    return [group for group in hard if group.topology_key == ZONE and group.selects(shape)][:1]


class QuickFit:
    """Answers until a pod moves in the layout."""

    def __init__(self, layout: Layout, targets: Mask, is_karpenter: bool) -> None:
        self._layout = layout
        self._is_karpenter = is_karpenter
        self._targets = targets & layout.is_open
        self._cpu, self._memory = layout.free("cpu").tolist(), layout.free("memory").tolist()
        self._needs: dict[PodShape, tuple[int, int, list[int]]] = {}
        self._roomy: dict[tuple[int, int], list[int]] = {}
        self._zones: dict[PodShape, _Zones | None] = {}

    def may_move(self, pods: Iterable[Pod], node: int) -> bool:
        """Each of the node's pods, largest first, takes the first other node that has room."""
        shapes = [pod.shape for pod in pods]
        for shape in shapes:
            if shape not in self._needs:
                self._needs[shape] = self._need(shape)
        shapes.sort(key=lambda shape: self._needs[shape][:2], reverse=True)
        free_cpu, free_memory = self._cpu.copy(), self._memory.copy()
        free_cpu[node] = -1
        counted: dict[PodShape, dict[int, int]] = {}
        for shape in shapes:
            cpu, memory, roomy = self._needs[shape]
            places = [to for to in roomy if cpu <= free_cpu[to] and memory <= free_memory[to]]
            if places and (zones := self._zones_of(shape)):
                if shape not in counted:
                    counted[shape] = zones.counts.copy()
                    if (zone := zones.of_node[node]) >= 0:
                        counted[shape][zone] -= shapes.count(shape)
                counts = counted[shape]
                limit = zones.group.limit(zones.group.least(counts.values()))
                places = [to for to in places if counts.get(zones.of_node[to], limit) < limit]
                if places:
                    counts[zones.of_node[places[0]]] += 1
            if not places:
                return False
            free_cpu[places[0]] -= cpu
            free_memory[places[0]] -= memory
        return True

    def _need(self, shape: PodShape) -> tuple[int, int, list[int]]:
        """Its cpu, its memory, and the nodes that have as much free."""
        layout = self._layout
        cpu, memory = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
        if (cpu, memory) not in self._roomy:
            roomy = self._targets & (layout.free("cpu") >= cpu) & (layout.free("memory") >= memory)
            self._roomy[cpu, memory] = np.flatnonzero(roomy).tolist()
        return cpu, memory, self._roomy[cpu, memory]

    def _zones_of(self, shape: PodShape) -> _Zones | None:
        if shape not in self._zones:
            self._zones[shape] = None
            for group in _zone_spread(strict(shape) if self._is_karpenter else shape):
                counter = SpreadOnLayout(self._layout, group).counter
                of_node, counts = counter.domains.codes.tolist(), counter.counts.tolist()
                by_zone = {zone: counts[zone] for zone in set(of_node) - {-1}}
                # With a shared spread, it takes the filters to tell.
                if by_zone and len(counter.shapes) == 1:
                    self._zones[shape] = _Zones(group, of_node, by_zone)
        return self._zones[shape]
