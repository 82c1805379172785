"""Anchors: few nodes that between them hold what is left once every HPA is at its minimum.

If scale-downs leave these alone, each workload can leave all other nodes. If nodes are only
ranked one by one, each workload's last pods end up in other places, and keep many nodes nearly
empty.
"""

from collections import Counter
from collections.abc import Container
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from ebb.capacity.forecast.departures import is_spread_by_zone
from ebb.capacity.forecast.outlook import outlook_of
from ebb.model.cluster import Cluster
from ebb.model.objects import Node, Pod, PodShape
from ebb.model.ownership import workload_of
from ebb.model.progress import Progress, no_progress
from ebb.model.refs import Owner, Ref

# A node with a pod that the loop may not move is likely to stay, so it should be chosen early.
_IF_UNMOVABLE = 100
# These keep the choice steady, so that it seldom undoes what scale-downs have done.
_IF_ANCHOR, _IF_EBBING = 1.1, 0.5
# A large cluster has many nodes that are nearly as good, and finding the very best is quadratic.
_NEARLY_BEST = 0.97


def choose_anchors(
    cluster: Cluster,
    pinned: list[Node],
    others: list[Node],
    unmovable: Container[str],
    progress: Progress = no_progress,
) -> list[str]:
    """A greedy cover by the `others`, with the most needed first. The `pinned` stay anyway."""
    cover, current = _Cover(cluster, pinned + others, progress), cluster.ebbing
    for node in pinned:
        cover.take(node.name)

    def worth(name: str) -> float:
        progress("Choosing anchors", 0, 0)
        gain = cover.gain(name)
        if name in unmovable:
            gain *= _IF_UNMOVABLE
        if name in current.nodes:
            return gain * _IF_EBBING
        return gain * _IF_ANCHOR if name in current.anchors else gain

    queue = [(-worth(node.name), node.name) for node in others]
    heapify(queue)
    anchors = []
    while queue:
        _, name = heappop(queue)
        if cover.needed_on(name) < 1:
            continue
        fresh = worth(name)
        if queue and fresh < -queue[0][0] * _NEARLY_BEST:
            heappush(queue, (-fresh, name))
        else:
            cover.take(name)
            anchors.append(name)
    return anchors


class _Kind(NamedTuple):
    workload: Ref
    minimum: int | None
    """It is None if the workload does not shrink."""
    is_zonal: bool


class _Share:
    """A workload's pods, or those in one zone if it must keep some in each."""

    __slots__ = ("need", "supply")

    def __init__(self) -> None:
        self.need = 0.0
        self.supply = 0
        """Its pods on the nodes that have not been taken."""


class _Cover:
    def __init__(self, cluster: Cluster, nodes: list[Node], progress: Progress) -> None:
        self._held: dict[str, list[tuple[_Share, int]]] = {}
        self._static: Counter[str] = Counter()
        kinds: dict[tuple[PodShape, Owner | None], _Kind] = {}
        shares: dict[tuple[_Kind, str | None], _Share] = {}
        for node in nodes:
            progress("Choosing anchors", 0, 0)
            held: Counter[_Share] = Counter()
            zone = node.zone
            for pod in cluster.pods_by_node[node.name].values():
                if pod.terminating or pod.belongs_to_node:
                    continue
                like = pod.shape, pod.owner
                kind = kinds.get(like) or kinds.setdefault(like, _kind(cluster, pod))
                if kind.minimum is None:
                    self._static[node.name] += 1
                    continue
                key = kind, zone if kind.is_zonal else None
                share = shares.get(key) or shares.setdefault(key, _Share())
                share.supply += 1
                held[share] += 1
            self._held[node.name] = list(held.items())
        parts = Counter(kind.workload for kind, _ in shares)
        for (kind, _), share in shares.items():
            share.need = (kind.minimum or 0) / parts[kind.workload]

    def needed_on(self, name: str) -> float:
        return self._static[name] + sum(
            [min(count, share.need) for share, count in self._held[name]]
        )

    def gain(self, name: str) -> float:
        """A needed pod is worth more, the fewer others could stand in for it."""
        return self._static[name] + sum(
            [
                min(count, share.need) * min(share.need / share.supply, 1)
                for share, count in self._held[name]
            ]
        )

    def take(self, name: str) -> None:
        for share, count in self._held[name]:
            share.need = max(share.need - count, 0)
            share.supply -= count


def _kind(cluster: Cluster, pod: Pod) -> _Kind:
    ref = workload_of(cluster, pod)
    return _Kind(ref, outlook_of(cluster, ref).minimum, is_spread_by_zone(pod))
