"""What pods request and nodes offer, summed over the nodes that can stand in for each other."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.model.markers import OWN_TAINTS, REMOVAL_TAINTS
from ebb.model.node_kinds import is_virtual, lasting_taints
from ebb.model.node_usage import SIZED
from ebb.model.objects import Node, size_of
from ebb.model.spec.rules import untolerated
from ebb.moves.view import ClusterView

Amounts = NDArray[np.float64]
"""Cpu, memory and pods."""

_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")


class Occupied(NamedTuple):
    """A node with pods that would have to move, or an empty one that nothing would remove."""

    node: Node
    pool: Hashable
    pods: int
    offers: Amounts
    """What its DaemonSets leave. Nothing, if it is cordoned."""
    price: float
    """On demand. A move does the same harm on a spot node, and saves less there."""
    saving: float
    """For each hour without it."""


class Capacity:
    """A *pool* here is the nodes of one platform that bar the same pods."""

    def __init__(self, view: ClusterView, may_go: Callable[[Node], object]) -> None:
        self.occupied: list[Occupied] = []
        self.empty: list[str] = []
        self.demand: dict[Hashable, Amounts] = {}
        self.room: dict[Hashable, Amounts] = {}
        """Of the occupied nodes alone: the autoscaler is about to remove the others."""
        cluster = view.cluster
        nodes = cluster.memo_on_nodes(Capacity, lambda: _described(view))
        if not nodes:
            return
        names = [node.name for node, *_ in nodes]
        daemons = np.array([size_of(cluster.daemons_by_node[name].values()) for name in names])
        held = [(*cluster.requested.get(n, (0, 0)), len(cluster.pods_by_node[n])) for n in names]
        moving = np.array(held, dtype=float) - daemons
        for (node, pool, room, prices), load, taken in zip(nodes, moving, daemons, strict=True):
            self.demand[pool] = self.demand.get(pool, 0) + load
            if not load[2] and may_go(node):
                self.empty.append(node.name)
            elif room is not None:
                offers = (room - taken).clip(0)
                self.occupied.append(Occupied(node, pool, int(load[2]), offers, *prices))
                self.room[pool] = self.room.get(pool, 0) + offers

    @property
    def pod_price(self) -> float:
        """What the average pod would cost on full on-demand nodes."""
        room, demand = (sum(each.values(), np.zeros(3)) for each in (self.room, self.demand))
        filled = min(float((demand / room.clip(1)).max()), 1)
        return sum(each.price for each in self.occupied) * filled / max(float(demand[2]), 1)


def _described(
    view: ClusterView,
) -> list[tuple[Node, Hashable, Amounts | None, tuple[float, float]]]:
    """Each node with its pool, its room unless it is going or down, and its price."""
    cluster, catalog, described = view.cluster, view.catalog, []
    for node in cluster.nodes.values():
        if is_virtual(node):
            continue
        barring = frozenset(
            (taint.key, taint.value)
            for taint in lasting_taints(cluster, node)
            if untolerated([taint], ()) and taint.key not in (*OWN_TAINTS, *REMOVAL_TAINTS)
        )
        pool: Hashable = barring, *map(node.labels.get, _PLATFORM)
        room = np.array([node.allocatable.get(name, 0) for name in SIZED], dtype=float)
        is_lost = not node.ready or view.is_going(node)
        offered = None if is_lost else room * (not node.cordoned)
        prices = catalog.on_demand_estimate(node) or 1, catalog.price_of(node) or 1
        described.append((node, pool, offered, prices))
    return described
