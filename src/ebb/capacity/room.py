"""What pods request and nodes offer, summed over the nodes that can stand in for each other.

A *pool* is the nodes of one platform that bar the same pods, so a drain can move pods within it. A
*node group* is the part of a pool that is in one zone and under one of the autoscaler's pool names.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.model.cluster import Cluster
from ebb.model.markers import KEEP_OFF_TAINT, OWN_TAINTS, POOL_LABELS, REMOVAL_TAINTS
from ebb.model.moves import detached_pods
from ebb.model.node_kinds import is_virtual, lasting_taints
from ebb.model.node_usage import SIZED, must_move
from ebb.model.objects import Node, Pod, PodShape, size_of
from ebb.model.orders import placeholders
from ebb.model.progress import Progress, no_progress
from ebb.model.spec.rules import untolerated
from ebb.moves.view import ClusterView

Amounts = NDArray[np.float64]
"""Cpu, memory and pods."""

_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")
_PASSING_TAINTS = {*OWN_TAINTS, *REMOVAL_TAINTS, "node.kubernetes.io/unschedulable"}


class GroupKey(NamedTuple):
    """What the nodes of a node group share."""

    pool: Hashable
    pool_names: Hashable
    zone: str | None


@dataclass(eq=False)
class Room:
    """The sums of a pool or a node group."""

    nodes: list[Node] = field(default_factory=list)
    requested: Amounts = field(default_factory=lambda: np.zeros(3))
    offered: Amounts = field(default_factory=lambda: np.zeros(3))
    staying: int = 0
    """The nodes that have not been set aside. Only their room is `offered`."""

    def free(self, headroom: float = 0, without: Amounts | None = None) -> Amounts:
        """`without` is the offer of one more node that would go."""
        offered = self.offered if without is None else self.offered - without
        return offered * (1 - headroom) - self.requested

    def holds(self, headroom: float, without: Amounts | None = None) -> bool:
        staying = self.staying if without is None else self.staying - 1
        return staying > 0 and min(self.free(headroom, without).tolist()) >= 0


class Capacity:
    """The room of the nodes that take pods, and the requests of all pods that need a place."""

    def __init__(self, view: ClusterView, progress: Progress = no_progress) -> None:
        cluster = view.cluster
        self.keys = cluster.memo_on_nodes(Capacity, lambda: _group_keys(cluster))
        self.pools: dict[Hashable, Room] = defaultdict(Room)
        self.groups: dict[GroupKey, Room] = defaultdict(Room)
        self.staying_in_zone: Counter[str | None] = Counter()
        # The ebbing set and the loop both ask, one after the other.
        self.loads, self.offers = cluster.memo_at(
            view.now, Capacity, lambda: _loads_and_offers(view, self.keys, progress)
        )
        for name in self.offers:
            self.group_of(name).nodes.append(cluster.nodes[name])
        for key, group in self.groups.items():
            offered = sum(self.offers[node.name] for node in group.nodes)
            self._share_out(np.sum([self.loads[node.name] for node in group.nodes], axis=0), [key])
            self.staying_in_zone[key.zone] += len(group.nodes)
            for room in (group, self.pools[key.pool]):
                room.offered += offered
                room.staying += len(group.nodes)
        for name in self.loads:
            if name not in self.offers:
                takers = [key for key in self.groups if key.pool == self.keys[name].pool]
                self._share_out(self.loads[name], takers)
        for shape, count in _coming(cluster):
            size = np.array([shape.requests.get("cpu", 0), shape.requests.get("memory", 0), 1])
            takers = [key for key, group in self.groups.items() if _suits(shape, group)]
            self._share_out(count * size, takers)

    def _share_out(self, requests: Amounts, takers: list[GroupKey]) -> None:
        for key in takers:
            share = requests / len(takers)
            self.groups[key].requested += share
            self.pools[key.pool].requested += share

    def pool_of(self, node: str) -> Room:
        return self.pools[self.keys[node].pool]

    def group_of(self, node: str) -> Room:
        return self.groups[self.keys[node]]

    def set_aside(self, node: str, also_in_pool: bool = True) -> None:
        """From now on, the sums leave out its room."""
        self._count(node, -1, also_in_pool)

    def put_back(self, node: str, also_in_pool: bool = True) -> None:
        self._count(node, +1, also_in_pool)

    def _count(self, node: str, sign: int, also_in_pool: bool) -> None:
        self.staying_in_zone[self.keys[node].zone] += sign
        rooms = [self.group_of(node), self.pool_of(node)] if also_in_pool else [self.group_of(node)]
        for room in rooms:
            room.offered += sign * self.offers[node]
            room.staying += sign


def _group_keys(cluster: Cluster) -> dict[str, GroupKey]:
    nodes = filterfalse(is_virtual, cluster.nodes.values())
    return {node.name: group_key(cluster, node) for node in nodes}


def group_key(cluster: Cluster, node: Node) -> GroupKey:
    pool = barring_taints(cluster, node), *map(node.labels.get, _PLATFORM)
    return GroupKey(pool, tuple(map(node.labels.get, POOL_LABELS)), node.zone)


def barring_taints(cluster: Cluster, node: Node) -> frozenset[tuple[str, str]]:
    return frozenset(
        (taint.key, taint.value)
        for taint in lasting_taints(cluster, node)
        if untolerated([taint], ()) and taint.key not in _PASSING_TAINTS
    )


def _loads_and_offers(
    view: ClusterView, names: Collection[str], progress: Progress
) -> tuple[dict[str, Amounts], dict[str, Amounts]]:
    """What would have to move off each node, and the room that each node that takes pods offers.

    The cluster keeps each node's total, so it is quickest to subtract what need not move.
    """
    cluster = view.cluster
    leaving: dict[str, list[Pod]] = defaultdict(list)
    # A detached pod's replacement counts in its place, or each surge would look like a rise.
    for pod in (*cluster.terminating.values(), *detached_pods(cluster), *placeholders(cluster)):
        if not pod.belongs_to_node:
            leaving[pod.node_name].append(pod)
    nodes = [cluster.nodes[name] for name in names]
    sizes = [[node.allocatable.get(resource, 0) for resource in SIZED] for node in nodes]
    totals = [(*cluster.requested.get(n, (0, 0)), len(cluster.pods_by_node[n])) for n in names]
    daemons = np.array([size_of(cluster.daemons_by_node[name].values()) for name in names], float)
    loads = np.array(totals) - daemons - [size_of(leaving[name]) for name in names]
    offers = {}
    for node, offer in zip(nodes, (np.array(sizes) - daemons).clip(0), strict=True):
        progress("Reading the nodes", 0, 0)
        if view.takes_moved_pods(node):
            offers[node.name] = offer
    return dict(zip(names, loads, strict=True)), offers


def _coming(cluster: Cluster) -> Iterator[tuple[PodShape, int]]:
    """Pods that wait for a node, and those that a scale-up has asked for and not made yet."""
    waiting = filter(must_move, cluster.pods_by_node[""].values())
    yield from Counter(pod.shape for pod in waiting).items()
    for ref, workload in cluster.workloads.items():
        missing = workload.replicas - len(cluster.pods_by_owner[ref])
        if ref.traits.honours_deletion_costs and missing > 0 and workload.template:
            yield workload.template, missing


def _suits(shape: PodShape, group: Room) -> bool:
    """Whether such a pod could run on one of its nodes, if that node were empty."""
    for node in group.nodes:
        taints = (taint for taint in node.taints if taint.key != KEEP_OFF_TAINT)
        if (
            shape.node_filter.matches(node.name, node.labels)
            and not untolerated(taints, shape.tolerations)
            and all(need <= node.allocatable.get(name, 0) for name, need in shape.requests.items())
        ):
            return True
    return False
