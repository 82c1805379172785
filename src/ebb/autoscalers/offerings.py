"""What is on offer in each zone: listed types, or nodes like those that the cluster has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ebb.autoscalers.node_types import NodeType, Offering, size_name
from ebb.autoscalers.pool_templates import PoolTemplate, shared_labels, taints_when_new
from ebb.model.markers import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, OS, POOL_LABELS, ZONE
from ebb.model.node_kinds import is_spot
from ebb.model.objects import Node

_ALIKE_BY = (INSTANCE_TYPE, *POOL_LABELS, OS, ARCH, CAPACITY_TYPE)
_CLUSTER_WIDE = (OS, ARCH, "topology.kubernetes.io/region")


def like(nodes: Iterable[Node]) -> Iterator[Offering]:
    """One for each kind of node and zone. They have no price yet."""
    groups: dict[object, list[Node]] = {}
    for node in nodes:
        offered = sorted(name for name, amount in node.allocatable.items() if amount)
        key = size_name(node.allocatable), taints_when_new(node), is_spot(node), *offered
        groups.setdefault((key, *map(node.labels.get, _ALIKE_BY)), []).append(node)
    for alike in groups.values():
        first = alike[0]
        room = {
            resource: min(node.allocatable.get(resource, 0) for node in alike)
            for resource in first.allocatable
        }
        name = first.labels.get(INSTANCE_TYPE) or size_name(room)
        node_type = NodeType(name, 0, room, taints=taints_when_new(first))
        for zone, there in _by_zone(alike).items():
            yield Offering(node_type, zone, shared_labels(there))


class Zones:
    """Puts a type into each zone, with the labels that nodes have there."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        shared = shared_labels(nodes)
        self._everywhere = {key: shared[key] for key in _CLUSTER_WIDE if key in shared}
        # Volumes are tied to labels such as topology.ebs.csi.aws.com/zone.
        self._zonal = {
            zone: {
                key: value
                for key, value in shared_labels(there).items()
                if value == zone or key.endswith("/zone-id")
            }
            for zone, there in _by_zone(nodes).items()
            if zone
        }

    def offerings(self, node_type: NodeType, is_named: bool = True) -> Iterator[Offering]:
        own = node_type.labels.get(ZONE)
        name = {INSTANCE_TYPE: node_type.name} if is_named else {}
        zones: Sequence[str | None] = node_type.zones or ([own] if own else list(self._zonal))
        for zone in zones or [None]:
            place = {**self._zonal.get(zone, {}), ZONE: zone} if zone else {}
            labels = {**self._everywhere, **name, **node_type.labels, **place}
            yield Offering(node_type, zone, labels)

    def in_pool(
        self, node_type: NodeType, pool: PoolTemplate, is_named: bool = True
    ) -> Iterator[Offering]:
        for launched in pool.launches(node_type):
            yield from (o for o in self.offerings(launched, is_named) if pool.allows(o.labels))


def listed_types(
    types: Sequence[NodeType],
    nodes: Sequence[Node],
    pools: Sequence[PoolTemplate],
    has_node_groups: bool,
) -> Iterator[Offering]:
    """A type that names no pool is offered by each NodePool, and by each group that runs it."""
    zones = Zones(nodes)
    in_groups: dict[str, list[Offering]] = {}
    for offering in like(node for node in nodes if NODE_POOL not in node.labels):
        if any(label in offering.labels for label in (INSTANCE_TYPE, *POOL_LABELS)):
            in_groups.setdefault(offering.type.name, []).append(offering)
    for node_type in types:
        named = {label for label in POOL_LABELS if label in node_type.labels}
        if named <= {NODE_POOL}:
            for pool in pools:
                yield from zones.in_pool(node_type, pool)
        if pools and (NODE_POOL in named or not has_node_groups):
            continue
        is_plain = not (node_type.labels or node_type.taints or node_type.zones)
        groups = in_groups.get(node_type.name, []) if is_plain else []
        yield from groups
        covered = {group.zone for group in groups if not group.type.taints}
        yield from (each for each in zones.offerings(node_type) if each.zone not in covered)


def _by_zone(nodes: Iterable[Node]) -> Mapping[str | None, list[Node]]:
    zones: dict[str | None, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: node.zone or ""):
        zones.setdefault(node.zone, []).append(node)
    return zones
