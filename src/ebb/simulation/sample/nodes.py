"""The nodes of a sample."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from ebb.capacity.room import group_key
from ebb.model.cluster import Cluster
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.node_kinds import is_spot, is_virtual, pool_name
from ebb.model.objects import Node

# Two in each zone. With fewer, no node could be spared.
_FEWEST = 6


def kind_of(cluster: Cluster, node: Node) -> Hashable:
    """Pods move freely between nodes of one kind, so those must all stand for as many."""
    has_gpus = any(amount for name, amount in node.allocatable.items() if "gpu" in name)
    return group_key(cluster, node).pool, has_gpus, is_virtual(node)


def by_kind(cluster: Cluster) -> dict[Hashable, list[Node]]:
    kinds: dict[Hashable, list[Node]] = {}
    for node in sorted(cluster.nodes.values(), key=lambda node: (_likeness(node), node.name)):
        kinds.setdefault(kind_of(cluster, node), []).append(node)
    return kinds


def evenly(nodes: Sequence[Node], share: float) -> list[Node]:
    """The nodes stand as `by_kind` has them, so each zone, pool and type gets its share."""
    count = min(len(nodes), max(round(share * len(nodes)), _FEWEST))
    return [nodes[int((index + 0.5) * len(nodes) / count)] for index in range(count)]


def best_alike(
    chosen: Iterable[Node], nodes: Sequence[Node], pods: Mapping[str, int]
) -> list[Node]:
    """As many of each type, pool and zone as were chosen: those with the most of these pods."""
    wanted, best = Counter(map(_likeness, chosen)), []
    for node in sorted(nodes, key=lambda node: -pods.get(node.name, 0)):
        if wanted[_likeness(node)]:
            wanted[_likeness(node)] -= 1
            best.append(node)
    return best


def _likeness(node: Node) -> tuple[str, str, bool, int, str]:
    cpus = round(node.allocatable.get("cpu", 0) / 1000)
    kind = node.labels.get(INSTANCE_TYPE, "")
    return node.zone or "", pool_name(node) or "", is_spot(node), cpus, kind
