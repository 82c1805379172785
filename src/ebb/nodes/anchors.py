"""Anchors: few nodes that between them hold what is left once every HPA is at its minimum.

If scale-downs spare these, each workload can leave all other nodes. If nodes are only ranked one
by one, each workload's last pods end up in other places, and keep many nodes nearly empty.
"""

from collections import Counter
from heapq import heapify, heappop, heappush

from ebb.model.cluster import Cluster
from ebb.model.markers import LEGACY_ZONE, ZONE
from ebb.model.objects import Node, Pod
from ebb.model.ownership import workload_of
from ebb.model.refs import Ref

# So that the choice does not change for a trifle, and seldom undoes what scale-downs have done.
_IF_ANCHOR, _IF_EBBING = 1.1, 0.5
_LEAST_PODS = 1

_Share = tuple[Ref, str | None]
"""A workload, with a zone if it must keep pods in each."""


def choose_anchors(cluster: Cluster, pinned: list[Node], others: list[Node]) -> list[str]:
    """Of the `others`, the most needed first: a greedy cover. The `pinned` stay anyway."""
    cover, current = _Cover(cluster, [*pinned, *others]), cluster.ebbing
    for node in pinned:
        cover.take(node.name)

    def worth(name: str) -> float:
        bias = _IF_EBBING if name in current.nodes else _IF_ANCHOR if name in current.anchors else 1
        return bias * cover.gain(name)

    queue = [(-worth(it.name), it.name) for it in others]
    heapify(queue)
    anchors = []
    while queue:
        _, name = heappop(queue)
        entry = -worth(name), name
        if queue and entry > queue[0]:
            heappush(queue, entry)
        elif cover.needed_on(name) >= _LEAST_PODS:
            cover.take(name)
            anchors.append(name)
    return anchors


class _Cover:
    def __init__(self, cluster: Cluster, nodes: list[Node]) -> None:
        self._cluster = cluster
        self._minimums: dict[Ref, int] = {}
        self._held: dict[str, Counter[_Share]] = {}
        self._static: Counter[str] = Counter()
        self._supply: Counter[_Share] = Counter()
        """On the nodes that have not been taken."""
        for node in nodes:
            self._count(node)
        zones = Counter(ref for ref, _ in self._supply)
        self._need = {it: self._minimums[it[0]] / zones[it[0]] for it in self._supply}

    def needed_on(self, name: str) -> float:
        held = self._held[name].items()
        return self._static[name] + sum([min(count, self._need[it]) for it, count in held])

    def gain(self, name: str) -> float:
        """A needed pod is worth more, the fewer others could stand in for it."""
        need, supply, held = self._need, self._supply, self._held[name].items()
        return self._static[name] + sum(
            [min(count, need[it]) * min(need[it] / supply[it], 1) for it, count in held]
        )

    def take(self, name: str) -> None:
        for share, count in self._held[name].items():
            self._need[share] = max(self._need[share] - count, 0)
            self._supply[share] -= count

    def _count(self, node: Node) -> None:
        held = self._held[node.name] = Counter()
        for pod in self._cluster.pods_by_node[node.name].values():
            if pod.terminating or pod.belongs_to_node:
                continue
            ref = workload_of(self._cluster, pod)
            if hpas := self._cluster.autoscalers_by_target[ref].values():
                self._minimums[ref] = max(it.min_replicas for it in hpas)
                held[ref, node.zone if _spreads_over_zones(pod) else None] += 1
            elif ref.kind not in ("Job", "CronJob"):
                self._static[node.name] += 1
        self._supply.update(held)


def _spreads_over_zones(pod: Pod) -> bool:
    return any(it.topology_key in (ZONE, LEGACY_ZONE) for it in pod.shape.spread)
