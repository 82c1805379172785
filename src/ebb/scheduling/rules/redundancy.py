"""The redundancy that a voluntary move must leave, although the scheduler does not ask for it.

A workload that asks for a zone spread stays in as many zones. No node gets a majority of a
StatefulSet's or an operator's pods, unless one has a majority already. A replacement of nodes
also gives no node all pods of a workload that had several nodes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebb.model.availability import has_failed, serving_group
from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, PodShape
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import ALL, Mask, Nodes

REDUNDANCY_CODES = (Code.MAJORITY_ON_NODE, Code.EMPTIES_ZONE, Code.ALL_ON_ONE_NODE)
"""The graver one stands first."""
_SMALLEST_QUORUM = 3
# Clouds and CSI drivers have zone labels of their own, such as topology.k8s.aws/zone-id.
_ZONE_NAMES = ("zone", "zone-id")


class KeepsZones:
    """The zones in which one workload has a pod that has not broken down."""

    def __init__(self, layout: Layout, workload: Ref, pods: list[Pod], key: str) -> None:
        self._counter = layout.counter((pod.shape for pod in pods), layout.domains(key), True)
        self._layout = layout
        self._no_node = ~layout.table.every()
        self._broken = list(_broken_pods(layout, pods))
        self.shapes = self._counter.shapes
        self.column: NDArray[Any] = self._counter.domains.of_node
        about = (str(pods[0].ref),)
        self.rule = Reason(
            Code.EMPTIES_ZONE, f"the rule that {workload} keeps a pod in each of its zones", about
        )
        self.breach = Reason(
            Code.EMPTIES_ZONE,
            f"{workload} asks for a zone spread, and a zone would lose its last pod. Make room in "
            "that zone",
            about,
        )
        self.accept()

    def accept(self) -> None:
        """Makes the present layout the one to compare with."""
        self._zones = int(np.count_nonzero(self._counts()))

    def lost(self) -> int:
        return max(0, self._zones - int(np.count_nonzero(self._counts())))

    def unmet(self, nodes: Nodes, _: bool) -> Mask:
        """For a pod that is on no node: those where it would not give a zone back."""
        if not self.lost():
            return self._no_node[nodes]
        zones = self.column[nodes]
        return np.asarray((self._counts()[zones] > 0) | (zones < 0))

    def arrivals(self) -> list[NDArray[Any]]:
        return [self._counts()[self.column] > 0, self.column < 0]

    def _counts(self) -> NDArray[Any]:
        """A broken pod that has moved is a new pod, and counts again."""
        counts = self._counter.counts.copy() if self._broken else self._counter.counts
        for pod, node in self._broken:
            zone = self._counter.domains.codes[node]
            if zone >= 0 and self._layout.node_of(pod) == node:
                counts[zone] -= 1
        return counts


class KeepsQuorum:
    """How many of one set's members each node has."""

    def __init__(self, layout: Layout, owner: Ref, pods: list[Pod], members: int) -> None:
        self._counter = layout.counter((pod.shape for pod in pods), layout.domains(None), True)
        self._members = members
        self.owner = owner
        self.shapes = self._counter.shapes
        self.column: NDArray[Any] = self._counter.counts
        about = (str(pods[0].ref),)
        self.rule = Reason(
            Code.MAJORITY_ON_NODE, f"the rule that no node has most of the pods of {owner}", about
        )
        self.breach = Reason(
            Code.MAJORITY_ON_NODE,
            f"one node would have most of the {members} pods of {owner}, and its loss could end "
            "their quorum. Make room on another node",
            about,
        )
        self.accept()

    def accept(self) -> None:
        """Makes the present layout the one to compare with."""
        safe = self._safe_count()
        self._most = safe if int(self.column.max()) <= safe else self._members

    @property
    def is_crowded(self) -> bool:
        return self._most == self._members

    def _safe_count(self) -> int:
        return self._members // 2

    def lost(self) -> int:
        return max(0, int(self.column.max()) - self._most)

    def unmet(self, nodes: Nodes, _: bool) -> Mask:
        """For a pod that is on no node: those that it would give a majority."""
        return self._counter.at(nodes) >= self._most

    def arrivals(self) -> list[NDArray[Any]]:
        return [self._counter.at(ALL)]


class KeepsApart(KeepsQuorum):
    """The same for any workload, which only has to outlive the loss of one node."""

    def __init__(self, layout: Layout, owner: Ref, pods: list[Pod], members: int) -> None:
        super().__init__(layout, owner, pods, members)
        code, about = Code.ALL_ON_ONE_NODE, self.rule.objects
        self.rule = Reason(code, f"the rule that no node has all pods of {owner}", about)
        self.breach = Reason(code, f"one node would have all {members} pods of {owner}", about)

    def _safe_count(self) -> int:
        return self._members - 1


def redundancy_rules(
    layout: Layout, moving: Iterable[Pod] | None = None
) -> Iterator[KeepsZones | KeepsQuorum]:
    """For the workloads of the `moving` pods, or for all. Each compares with the present layout."""
    exempt = layout.crowded or ()
    for rule in _rules(layout, moving):
        if isinstance(rule, KeepsZones) or (rule.rule.code, rule.owner) not in exempt:
            yield rule


def crowded_workloads(layout: Layout, moving: Iterable[Pod]) -> frozenset[tuple[str, Ref]]:
    """For `Layout.crowded`."""
    on_nodes = (rule for rule in _rules(layout, moving) if isinstance(rule, KeepsQuorum))
    return frozenset((rule.rule.code, rule.owner) for rule in on_nodes if rule.is_crowded)


def _rules(layout: Layout, moving: Iterable[Pod] | None) -> Iterator[KeepsZones | KeepsQuorum]:
    cluster = layout.cluster
    shapes: Iterable[PodShape] = cluster.pods_by_shape
    if moving is not None:
        workloads = {workload_of(cluster, pod) for pod in moving}
        shapes = {pod.shape for ref in workloads for pod in cluster.pods_of_workload(ref)}
    # One pod stands for each shape.
    by_group: defaultdict[Ref, list[Pod]] = defaultdict(list)
    by_quorum: defaultdict[Ref, list[Pod]] = defaultdict(list)
    for shape in shapes:
        alike = cluster.pods_by_shape[shape]
        pod = alike[min(alike)]
        if pod.owner is None or pod.belongs_to_node:
            continue
        by_group[serving_group(cluster, pod)].append(pod)
        if pod.owner.ref.traits.may_hold_quorum:
            # Some operators give each member a StatefulSet of its own.
            for owner in {pod.owner.ref, workload_of(cluster, pod)}:
                by_quorum[owner].append(pod)
    for group, pods in sorted(by_group.items()):
        pods.sort(key=lambda pod: pod.key)
        for key in sorted({key for pod in pods for key in _zone_keys(cluster, pod.shape)}):
            yield KeepsZones(layout, group, pods, key)
        serves = layout.crowded is not None and not group.traits.is_batch
        if serves and (members := _members(cluster, group, pods)) > 1:
            yield KeepsApart(layout, group, pods, members)
    for owner, pods in sorted(by_quorum.items()):
        pods.sort(key=lambda pod: pod.key)
        is_one_set = len({pod.owner for pod in pods}) == 1
        if is_one_set and pods[0].owner and pods[0].owner.ref != owner:
            continue  # The StatefulSet has the same rule as its operator would.
        if (members := _members(cluster, owner, pods)) >= _SMALLEST_QUORUM:
            yield KeepsQuorum(layout, owner, pods, members)


def _zone_keys(cluster: Cluster, shape: PodShape) -> set[str]:
    """A preferred anti-affinity to its own kind is the older way to ask for a spread."""
    keys = {constraint.topology_key for constraint in shape.spread}
    for _, term in shape.preferred_anti_affinity:
        if cluster.term_matches(term, shape):
            keys.add(term.topology_key)
    return {key for key in keys if key.rpartition("/")[2] in _ZONE_NAMES}


def _broken_pods(layout: Layout, examples: list[Pod]) -> Iterator[tuple[Pod, int]]:
    """Each with its node. A pod that is only starting will serve its zone soon."""
    for example in examples:
        for pod in layout.cluster.pods_by_shape[example.shape].values():
            if pod.ready or not pod.active:
                continue
            node = layout.table.position.get(pod.node_name)
            if node is not None and (has_failed(pod) or not layout.table.nodes[node].ready):
                yield pod, node


def _members(cluster: Cluster, owner: Ref, examples: list[Pod]) -> int:
    """A member that is being made again still counts."""
    pods = (pod for example in examples for pod in cluster.pods_by_shape[example.shape].values())
    known = cluster.workloads.get(owner)
    return max(sum(pod.active for pod in pods), known.replicas if known else 0)
