"""The ebbing set: the best-ranked nodes that the cluster can spare.

Nodes that can stand in for each other form a *node group*: one zone of one pool. Each group keeps
enough other nodes for all that runs in it, so every zone has untainted room. A node joins only if
the whole headroom is left, and is given back once half of it is gone, so the set does not flap.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add

import numpy as np
from numpy.typing import NDArray

from ebb.capacity.ranking import Ranking
from ebb.model.cluster import Cluster
from ebb.model.markers import KEEP_OFF_TAINT, POOL_LABELS, RemovalState
from ebb.model.node_kinds import is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import EbbingSet
from ebb.model.objects import Node, Pod, PodShape, size_of
from ebb.model.progress import Progress, no_progress
from ebb.model.spec.rules import untolerated
from ebb.moves.view import ClusterView

Size = tuple[float, float, float]
"""Cpu, memory and pods."""

_ANCHORS_LAST_SECONDS = 1800
_ALIKE_BY = (*POOL_LABELS, "kubernetes.io/os", "kubernetes.io/arch")


@dataclass(eq=False)
class _NodeGroup:
    nodes: list[Node]
    usable: dict[str, Size]
    """The room that each node's DaemonSets leave."""
    load: NDArray[np.float64]

    def __post_init__(self) -> None:
        self.ebbing: list[str] = []
        """The best-ranked first."""
        self.pool = _pool_of(self.nodes[0])
        self._sizes = Counter(self.usable.values())
        self.room = np.sum(list(self.usable.values()), axis=0, dtype=float)
        """What the nodes that are not ebbing offer."""

    def holds(self, headroom: float, without: Size | None = None) -> bool:
        room = self.room if without is None else self.room - without
        staying = len(self.nodes) - len(self.ebbing) - (without is not None)
        return staying > 0 and bool((self.load <= room * (1 - headroom)).all())

    def can_spare_any(self, headroom: float) -> bool:
        return any(self.holds(headroom, size) for size, count in self._sizes.items() if count)

    def join(self, name: str) -> None:
        self.ebbing.append(name)
        self._sizes[self.usable[name]] -= 1
        self.room -= self.usable[name]

    def lags_behind(self, other: "_NodeGroup") -> bool:
        """Another zone has over half a node more free, and so would draw softly spread pods."""
        half = np.array(self.usable[self.ebbing[-1]]) / 2
        tight = int(np.argmax(other.load / other.room.clip(1)))
        return bool((self.room - self.load + half < other.room - other.load)[tight])

    def give_back(self) -> None:
        name = self.ebbing.pop()
        self._sizes[self.usable[name]] += 1
        self.room += self.usable[name]


def next_ebbing(
    view: ClusterView,
    progress: Progress = no_progress,
    consolidates: bool = False,
) -> EbbingSet:
    """What should follow `cluster.ebbing`. While nothing changes, that is the same set."""
    cluster, now, settings = view.cluster, view.now, view.settings.nodes
    headroom = settings.ebbing_headroom(consolidates)
    current, ranking = cluster.ebbing, Ranking(view, progress=progress)
    node_groups, given_back = _node_groups(cluster, now, progress), current.given_back
    for group in node_groups:
        for node in ranking.in_order(node for node in group.nodes if node.name in current.nodes):
            group.join(node.name)
    for group in node_groups:
        while group.ebbing and not group.holds(headroom / 2):
            group.give_back()
            given_back = now
            for other in (
                other for other in node_groups if other.pool == group.pool and other.ebbing
            ):
                if other.lags_behind(group):
                    other.give_back()
    is_held = given_back and now < given_back + settings.hold_seconds
    # Ranking reads every pod, so it waits until there is a node to spare.
    roomy = [group for group in node_groups if not is_held and group.can_spare_any(headroom)]
    anchored = current.anchored
    if roomy and now >= anchored + _ANCHORS_LAST_SECONDS:
        ranking.anchor_anew()
        anchored = now if ranking.anchors else 0
    taken = Counter(
        ranking.autoscalers.minimum_cap(cluster.nodes[name])
        for group in node_groups
        for name in group.ebbing
    )
    for group in roomy:
        members = set(group.ebbing)
        for node in ranking.in_order(node for node in group.nodes if node.name not in members):
            cap = ranking.autoscalers.minimum_cap(node)
            if cap and taken[cap] >= cap.allowed:
                continue
            if group.holds(headroom, group.usable[node.name]):
                taken[cap] += 1
                group.join(node.name)
                if not group.can_spare_any(headroom):
                    break
    names = {name for group in node_groups for name in group.ebbing}
    if names == current.nodes.keys():
        return current
    members_since = {name: current.nodes.get(name, now) for name in sorted(names)}
    return EbbingSet(members_since, given_back, ranking.anchors, anchored)


def _node_groups(cluster: Cluster, now: float, progress: Progress) -> list[_NodeGroup]:
    groups, closed = cluster.memo_on_nodes(_NodeGroup, lambda: _alike(cluster, now))
    leaving: dict[str, list[Pod]] = {}
    for pod in cluster.terminating.values():
        if not pod.belongs_to_node:
            leaving.setdefault(pod.node_name, []).append(pod)

    def moving_and_usable(node: Node) -> tuple[Size, Size]:
        progress("Reading the nodes", 0, 0)
        name, room = node.name, node.allocatable
        cpu, memory, pods = size_of(cluster.daemons_by_node[name].values())
        usable = (
            max(room.get("cpu", 0) - cpu, 0),
            max(room.get("memory", 0) - memory, 0),
            max(room.get("pods", 0) - pods, 0),
        )
        if name in leaving:
            cpu, memory, pods = map(add, (cpu, memory, pods), size_of(leaving[name]))
        held = cluster.requested.get(name, (0, 0))
        return (held[0] - cpu, held[1] - memory, len(cluster.pods_by_node[name]) - pods), usable

    unplaced = np.sum(
        [(0, 0, 0), *(moving_and_usable(closed_node)[0] for closed_node in closed)],
        axis=0,
        dtype=float,
    )
    node_groups = []
    for nodes in groups:
        moving, usable = zip(*map(moving_and_usable, nodes), strict=True)
        load = np.sum(moving, axis=0, dtype=float) + unplaced / len(groups)
        by_name = {node.name: size for node, size in zip(nodes, usable, strict=True)}
        node_groups.append(_NodeGroup(nodes, by_name, load))
    for shape, count in _coming(cluster):
        size = np.array([shape.requests.get("cpu", 0), shape.requests.get("memory", 0), 1], float)
        takers = [
            group for group in node_groups if any(_suits(shape, node) for node in group.nodes)
        ]
        for group in takers:
            group.load += count * size / len(takers)
    return node_groups


def _alike(cluster: Cluster, now: float) -> tuple[list[list[Node]], list[Node]]:
    """The nodes of each group, and those that take no pods. Neither depends on the time."""
    groups: dict[object, list[Node]] = {}
    closed = []
    for node in cluster.nodes.values():
        if is_virtual(node):
            continue
        if (
            node.cordoned
            or not node.ready
            or removal_evidence(RemovalState.GOING, cluster, node, now)
        ):
            closed.append(node)
            continue
        groups.setdefault((node.zone, _pool_of(node)), []).append(node)
    return list(groups.values()), closed


def _pool_of(node: Node) -> object:
    barring = [
        taint for taint in node.taints if untolerated([taint], ()) and taint.key != KEEP_OFF_TAINT
    ]
    return frozenset(barring), *map(node.labels.get, _ALIKE_BY)


def _coming(cluster: Cluster) -> Iterator[tuple[PodShape, int]]:
    """Pods that wait for a node, and those that a scale-up has asked for and not made yet."""
    waiting: dict[PodShape, int] = {}
    for pod in cluster.pods_by_node[""].values():
        if pod.active and not pod.belongs_to_node:
            waiting[pod.shape] = waiting.get(pod.shape, 0) + 1
    yield from waiting.items()
    for ref, workload in cluster.workloads.items():
        missing = workload.replicas - len(cluster.pods_by_owner[ref])
        if ref.traits.honours_deletion_costs and missing > 0 and workload.template:
            yield workload.template, missing


def _suits(shape: PodShape, node: Node) -> bool:
    return (
        shape.node_filter.matches(node.name, node.labels)
        and not untolerated(
            (taint for taint in node.taints if taint.key != KEEP_OFF_TAINT), shape.tolerations
        )
        and all(
            amount <= node.allocatable.get(resource, 0)
            for resource, amount in shape.requests.items()
        )
    )
