"""What pods request and nodes offer, summed over the nodes that can stand in for each other."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.autoscalers.catalogue import price_by_size
from ebb.model.cluster import Cluster
from ebb.model.markers import OWN_TAINTS, REMOVAL_TAINTS, RemovalState
from ebb.model.node_kinds import is_spot, is_virtual, lasting_taints
from ebb.model.node_removal import removal_evidence
from ebb.model.node_usage import SIZED
from ebb.model.objects import Node, size_of
from ebb.model.spec.rules import untolerated

Amounts = NDArray[np.float64]
"""Cpu, memory and pods."""

_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")
# A usual discount. A move does the same harm on any node, and buys less on these.
_SPOT_SHARE = 0.3


class Occupied(NamedTuple):
    """A node with pods that would have to move, or an empty one that nothing would remove."""

    node: Node
    pool: Hashable
    pods: int
    offers: Amounts
    """What its DaemonSets leave. Nothing, if it is cordoned."""
    price: float
    """By its size, on demand."""

    @property
    def saving(self) -> float:
        """For each hour without it."""
        return self.price * (_SPOT_SHARE if is_spot(self.node) else 1)


class Capacity:
    """A *pool* here is the nodes of one platform that bar the same pods."""

    def __init__(self, cluster: Cluster, now: float, may_go: Callable[[Node], object]) -> None:
        self.occupied: list[Occupied] = []
        self.empty: list[str] = []
        self.demand: dict[Hashable, Amounts] = {}
        self.room: dict[Hashable, Amounts] = {}
        """Of the occupied nodes alone: the autoscaler is about to remove the others."""
        nodes = cluster.memo_on_nodes(Capacity, lambda: _described(cluster, now))
        if not nodes:
            return
        names = [node.name for node, *_ in nodes]
        daemons = np.array([size_of(cluster.daemons_by_node[name].values()) for name in names])
        held = [(*cluster.requested.get(n, (0, 0)), len(cluster.pods_by_node[n])) for n in names]
        moving = np.array(held, dtype=float) - daemons
        for (node, pool, room, price), load, taken in zip(nodes, moving, daemons, strict=True):
            self.demand[pool] = self.demand.get(pool, 0) + load
            if not load[2] and may_go(node):
                self.empty.append(node.name)
            elif room is not None:
                offers = (room - taken).clip(0)
                self.occupied.append(Occupied(node, pool, int(load[2]), offers, price))
                self.room[pool] = self.room.get(pool, 0) + offers

    @property
    def pod_price(self) -> float:
        """What the average pod would cost on full on-demand nodes."""
        room, demand = (sum(each.values(), np.zeros(3)) for each in (self.room, self.demand))
        filled = min(float((demand / room.clip(1)).max()), 1)
        return sum(each.price for each in self.occupied) * filled / max(float(demand[2]), 1)


def _described(cluster: Cluster, now: float) -> list[tuple[Node, Hashable, Amounts | None, float]]:
    """Each node with its pool, its room unless it is going or down, and its price."""
    described = []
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
        is_lost = not node.ready or removal_evidence(RemovalState.GOING, cluster, node, now)
        offered = None if is_lost else room * (not node.cordoned)
        described.append((node, pool, offered, price_by_size(node.allocatable) or 1))
    return described
