"""The ebbing set: the best-ranked nodes that the cluster can spare.

Nodes that can stand in for each other form a *reserve*: one zone of one pool. Each reserve keeps
enough other nodes for all that runs in it, so every zone has untainted room. A node joins only if
the whole headroom is left, and is given back once half of it is gone, so the set does not flap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ebb.config.settings import NodeSettings
from ebb.model.cluster import Cluster
from ebb.model.markers import FENCE_TAINT, POOL_LABELS, Fate
from ebb.model.node_state import EbbingSet
from ebb.model.objects import Node, PodShape
from ebb.model.rules import untolerated
from ebb.nodes.fate import sign_of
from ebb.nodes.ranking import Ranking

Size = NDArray[np.float64]
"""Cpu, memory and pods."""

_ALIKE_BY = (*POOL_LABELS, "kubernetes.io/os", "kubernetes.io/arch")


@dataclass(eq=False)
class _Reserve:
    nodes: list[Node] = field(default_factory=list)
    staying: int = 0
    room: Size = field(default_factory=lambda: np.zeros(3))
    """What the nodes that are not ebbing offer."""
    load: Size = field(default_factory=lambda: np.zeros(3))

    def holds(self, headroom: float, without: Size | None = None) -> bool:
        room = self.room if without is None else self.room - without
        staying = self.staying - (without is not None)
        return staying > 0 and bool((self.load <= room * (1 - headroom)).all())

    def count(self, usable: Size, by: int) -> None:
        self.staying += by
        self.room += by * usable


def next_ebbing(cluster: Cluster, now: float, settings: NodeSettings) -> EbbingSet:
    """What should follow `cluster.ebbing`. While nothing changes, that is the same set."""
    current = cluster.ebbing
    reserve_of, usable = _reserves(cluster, now)
    ranked = [it.name for it in Ranking(cluster, now, settings).in_order() if it.name in usable]
    members = {name: current.nodes[name] for name in ranked if name in current.nodes}
    for name in members:
        reserve_of[name].count(usable[name], -1)
    given_back = current.given_back
    for name in reversed(list(members)):
        if not reserve_of[name].holds(settings.headroom / 2):
            reserve_of[name].count(usable[name], +1)
            del members[name]
            given_back = now
    if not given_back or now >= given_back + settings.hold_seconds:
        for name in ranked:
            if name not in members and reserve_of[name].holds(settings.headroom, usable[name]):
                reserve_of[name].count(usable[name], -1)
                members[name] = current.nodes.get(name, now)
    if members.keys() == current.nodes.keys():
        return current
    return EbbingSet(dict(sorted(members.items())), given_back)


def _reserves(cluster: Cluster, now: float) -> tuple[dict[str, _Reserve], dict[str, Size]]:
    """For each node that takes pods: its reserve, and the room that its DaemonSets leave."""
    reserves: dict[object, _Reserve] = {}
    reserve_of: dict[str, _Reserve] = {}
    usable: dict[str, Size] = {}
    homeless = np.zeros(3)
    for name, node in cluster.nodes.items():
        moving, staying = _load(cluster, name)
        if node.cordoned or not node.ready or sign_of(Fate.GOING, cluster, node, now):
            homeless += moving
            continue
        barring = {it for it in node.taints if untolerated([it], ()) and it.key != FENCE_TAINT}
        key = node.zone, frozenset(barring), *map(node.labels.get, _ALIKE_BY)
        reserve = reserve_of[name] = reserves.get(key) or reserves.setdefault(key, _Reserve())
        room = np.array([node.allocatable.get(it, 0) for it in ("cpu", "memory", "pods")], float)
        usable[name] = (room - staying).clip(0)
        reserve.nodes.append(node)
        reserve.count(usable[name], +1)
        reserve.load += moving
    for reserve in reserves.values():
        reserve.load += homeless / len(reserves)
    for shape, count in _coming(cluster):
        size = np.array([shape.requests.get("cpu", 0), shape.requests.get("memory", 0), 1], float)
        takers = [it for it in reserves.values() if any(_suits(shape, node) for node in it.nodes)]
        for reserve in takers:
            reserve.load += count * size / len(takers)
    return reserve_of, usable


def _load(cluster: Cluster, node: str) -> tuple[Size, Size]:
    pods = cluster.pods_by_node[node]
    staying, leaving = np.zeros(3), np.zeros(3)
    for pod in pods.values():
        if pod.terminating or pod.belongs_to_node:
            size = pod.requests.get("cpu", 0), pod.requests.get("memory", 0), 1
            np.add(part := leaving if pod.terminating else staying, size, out=part)
    total = np.array([*cluster.requested.get(node, (0, 0)), len(pods)], float)
    return total - staying - leaving, staying


def _coming(cluster: Cluster) -> Iterator[tuple[PodShape, int]]:
    """Pods that wait for a node, and those that a scale-up has asked for and not made yet."""
    waiting: dict[PodShape, int] = {}
    for pod in cluster.pods_by_node[""].values():
        if pod.active and not pod.belongs_to_node:
            waiting[pod.shape] = waiting.get(pod.shape, 0) + 1
    yield from waiting.items()
    for ref, workload in cluster.workloads.items():
        missing = workload.replicas - len(cluster.pods_by_owner[ref])
        if ref.kind == "ReplicaSet" and missing > 0 and workload.template:
            yield workload.template, missing


def _suits(shape: PodShape, node: Node) -> bool:
    return (
        shape.node_filter.matches(node.name, node.labels)
        and not untolerated((it for it in node.taints if it.key != FENCE_TAINT), shape.tolerations)
        and all(amount <= node.allocatable.get(it, 0) for it, amount in shape.requests.items())
    )
