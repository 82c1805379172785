"""The nodes that could be provisioned, and what nodes cost."""

import copy
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

from msgspec.structs import replace

from ebb.autoscalers import cluster_autoscaler
from ebb.model import markers
from ebb.model.cluster import Cluster
from ebb.model.money import PriceSource, Pricing
from ebb.model.node_kinds import is_control_plane, is_spot, is_virtual, lasting_taints, pool_name
from ebb.model.objects import Node
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.spec.quantity import format_amount
from ebb.model.spec.resources import Resources
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Labels

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"

# Near the large clouds' hourly list prices in dollars. Only their ratios decide anything.
_PER_CPU, _PER_GIB, _PER_GPU = 0.032, 0.004, 0.8
# A usual discount.
_SPOT_SHARE = 0.3
_ACCELERATOR = re.compile(r"/(gpu|tpu|neuron|gaudi)$")
_ALIKE_BY = (
    INSTANCE_TYPE,
    *markers.POOL_LABELS,
    "kubernetes.io/os",
    "kubernetes.io/arch",
    CAPACITY_TYPE,
)
_CLUSTER_WIDE = ("kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/region")
_FROM_FILE = Pricing(PriceSource.FILE)
_NODE_STATES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_PASSING_TAINTS = (*markers.REMOVAL_TAINTS, *markers.OWN_TAINTS, *_NODE_STATES)


@dataclass(frozen=True)
class NodeType:
    """A kind of node that can be bought, and its price."""

    name: str
    price: float
    """For an hour."""
    allocatable: Resources
    zones: tuple[str, ...] = ()
    """None stated: every zone of the cluster."""
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    pricing: Pricing = _FROM_FILE


@dataclass(frozen=True, eq=False)
class Offering:
    """A type in one zone, with all the labels that such a node would have."""

    type: NodeType
    zone: str | None
    labels: Labels

    def node(self, name: str) -> Node:
        return Node(
            name=name,
            uid=name,
            labels={**self.labels, markers.HOSTNAME: name},
            annotations={},
            taints=self.type.taints,
            cordoned=False,
            deleting=False,
            ready=True,
            allocatable=self.type.allocatable,
            images={},
        )


class Catalog:
    """The node types on offer, and the price of any node.

    A price is the stated type's, or else the one reported for such nodes, or else an estimate.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        types: Sequence[NodeType] | None = None,
        not_on_offer: Sequence[NodeType] = (),
        reported: Sequence[tuple[Node, float]] = (),
    ) -> None:
        """Without `types`, the shapes of the `nodes` are on offer."""
        self._nodes = list(nodes)
        self._on_offer = types
        self._is_offered: list[Callable[[Offering], bool]] = []
        self.is_stated = types is not None
        self.pricing = types[0].pricing if types else Pricing()
        if reported:
            self.pricing = Pricing(PriceSource.PROMETHEUS)
        self._types = sorted(
            [*(types or ()), *not_on_offer], key=lambda node_type: -len(node_type.labels)
        )
        by_kind: dict[Hashable, list[float]] = {}
        for node, price in reported:
            by_kind.setdefault(_kind(node), []).append(price)
        self._reported = {kind: fmean(prices) for kind, prices in by_kind.items()}
        stated = [(Offering(each, None, each.labels).node(""), each.price) for each in self._types]
        rates = [
            price / max(price_by_size(node.allocatable) * _discount(node), 1e-9)
            for node, price in (*stated, *reported)
        ]
        self._rate = median(rates) if rates else 1.0

    @cached_property
    def offerings(self) -> list[Offering]:
        """Cheapest first."""
        workers = [node for node in self._nodes if not (is_control_plane(node) or is_virtual(node))]
        workers.sort(key=lambda node: node.name)
        every = self._like(workers) if self._on_offer is None else _stated(self._on_offer, workers)
        offered = [each for each in every if all(test(each) for test in self._is_offered)]
        return sorted(offered, key=lambda offering: offering.type.price)

    def only(self, is_offered: Callable[[Offering], bool]) -> "Catalog":
        """With fewer offerings, and the same prices."""
        narrowed = copy.copy(self)
        vars(narrowed).pop("offerings", None)
        narrowed._is_offered = [*self._is_offered, is_offered]
        return narrowed

    def type_of(self, node: Node) -> NodeType | None:
        """Among the stated types: by its labels or, if it names no type, by its size."""
        for node_type in self._types:
            if INSTANCE_TYPE in node.labels:
                wanted = {INSTANCE_TYPE: node_type.name, **node_type.labels}
                if wanted.items() <= node.labels.items():
                    return node_type
            elif size_name(node_type.allocatable) == size_name(node.allocatable):
                return node_type
        return None

    def price_of(self, node: Node) -> float:
        """For an hour."""
        if is_virtual(node):
            return 0
        if known := self.type_of(node):
            return known.price
        reported = self._reported and self._reported.get(_kind(node))
        return reported or self.on_demand_estimate(node) * _discount(node)

    def on_demand_estimate(self, node: Node) -> float:
        """By its size, at the rate of the types whose prices are known."""
        return self._rate * price_by_size(node.allocatable)

    def warnings(self, cluster: Cluster) -> list[Reason]:
        """Names the nodes that the given prices do not cover."""
        names = sorted(
            name
            for name, node in cluster.nodes.items()
            if not (is_virtual(node) or self.type_of(node) or _kind(node) in self._reported)
        )
        if not names or not (self.is_stated or self._reported):
            return []
        nodes = f"{counted(len(names), 'node')} ({listed(names)})"
        if self._reported:
            said = f"Prometheus has no price for {nodes}, so ebb estimates those by size, at the "
            said += "others' rate"
        else:
            said = f"the node types have no price for {nodes}, so ebb prices those by size. "
            said += "Add their types to the file"
        return [Reason(Code.UNPRICED_NODES, said, tuple(f"Node/{name}" for name in names))]

    def _like(self, nodes: list[Node]) -> list[Offering]:
        groups: dict[object, list[Node]] = {}
        for node in nodes:
            offered = sorted(name for name, amount in node.allocatable.items() if amount)
            key = size_name(node.allocatable), taints_when_new(node), is_spot(node), *offered
            groups.setdefault((key, *map(node.labels.get, _ALIKE_BY)), []).append(node)
        offerings = []
        for alike in groups.values():
            first = alike[0]
            room = {
                resource: min(node.allocatable.get(resource, 0) for node in alike)
                for resource in first.allocatable
            }
            name = first.labels.get(INSTANCE_TYPE) or size_name(room)
            price = self.price_of(replace(first, allocatable=room))
            node_type = NodeType(
                name, price, room, taints=taints_when_new(first), pricing=self.pricing
            )
            offerings += [
                Offering(node_type, zone, _shared(there)) for zone, there in _by_zone(alike).items()
            ]
        return offerings


def _kind(node: Node) -> Hashable:
    """Nodes of one type and capacity type cost the same."""
    name = node.labels.get(INSTANCE_TYPE) or size_name(node.allocatable)
    return name, is_spot(node), node.labels.get("kubernetes.io/os")


def _discount(node: Node) -> float:
    return _SPOT_SHARE if is_spot(node) else 1


def price_by_size(room: Resources) -> float:
    gpus = sum(amount for name, amount in room.items() if _ACCELERATOR.search(name))
    # A MIG slice is a seventh of a GPU or more.
    gpus += sum(amount for name, amount in room.items() if "/mig-" in name) // 7
    cpus, gibibytes = room.get("cpu", 0) / 1000, room.get("memory", 0) / 2**30
    return _PER_CPU * cpus + _PER_GIB * gibibytes + _PER_GPU * gpus


def size_name(room: Resources) -> str:
    cpu = format_amount("cpu", room.get("cpu", 0))
    return f"{cpu}cpu-{round(room.get('memory', 0) / 2**30)}Gi"


def taints_when_new(node: Node) -> tuple[Taint, ...]:
    taints = lasting_taints(None, node)
    return tuple(sorted(taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)))


def may_add_nodes(cluster: Cluster) -> bool:
    """A managed autoscaler cannot be seen from inside, so a node pool is taken as a sign of one."""
    return cluster_autoscaler.is_running(cluster) or any(
        pool_name(node) or is_virtual(node) for node in cluster.nodes.values()
    )


def _shared(nodes: Sequence[Node]) -> dict[str, str]:
    """The labels that all have, but for those that name one machine."""
    return {
        key: value
        for key, value in nodes[0].labels.items()
        if key != markers.HOSTNAME
        and value != nodes[0].name
        and all(node.labels.get(key) == value for node in nodes)
    }


def _by_zone(nodes: Iterable[Node]) -> Mapping[str | None, list[Node]]:
    zones: dict[str | None, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: node.zone or ""):
        zones.setdefault(node.zone, []).append(node)
    return zones


def _stated(types: Sequence[NodeType], nodes: list[Node]) -> list[Offering]:
    by_zone = _by_zone(nodes)
    shared = _shared(nodes) if nodes else {}
    everywhere = {key: value for key, value in shared.items() if key in _CLUSTER_WIDE}
    # Volumes are tied to labels such as topology.ebs.csi.aws.com/zone.
    zonal = {
        zone: {key: value for key, value in _shared(there).items() if value == zone}
        for zone, there in by_zone.items()
    }
    known: list[str | None] = [zone for zone in by_zone if zone]
    offerings = []
    for node_type in types:
        own = node_type.labels.get(markers.ZONE)
        for zone in node_type.zones or ([own] if own else known) or [None]:
            place = {**zonal.get(zone, {}), markers.ZONE: zone} if zone else {}
            labels = {**everywhere, INSTANCE_TYPE: node_type.name, **node_type.labels, **place}
            offerings.append(Offering(node_type, zone, labels))
    return offerings
