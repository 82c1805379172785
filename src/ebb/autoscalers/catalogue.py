"""The nodes that could be provisioned, and what nodes cost."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from statistics import fmean, median

from ebb.autoscalers import cluster_autoscaler
from ebb.autoscalers.estimate import discount, is_reserved, price_by_size, usual_sizes
from ebb.autoscalers.node_types import NodeType, Offering, size_name
from ebb.autoscalers.offerings import Zones, like, listed_types
from ebb.autoscalers.pool_templates import PoolTemplate, pool_templates
from ebb.model.cluster import Cluster
from ebb.model.markers import CAPACITY_TYPE, INSTANCE_TYPE, OS, POOL_LABELS
from ebb.model.money import PriceSource, Pricing
from ebb.model.node_kinds import is_control_plane, is_spot, is_virtual, pool_name
from ebb.model.node_state import NodePool, ReportedPrices
from ebb.model.node_usage import SIZED
from ebb.model.objects import Node
from ebb.model.reasons import Code, Reason, counted, listed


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
        cluster: Cluster | None = None,
        reported_by: PriceSource = PriceSource.METRICS,
    ) -> None:
        """Without `types`, the shapes of the `nodes` are on offer. The `cluster` has the pools."""
        self._nodes = list(nodes)
        self._on_offer = types
        self._pools = cluster.every(NodePool) if cluster else None
        self._has_node_groups = bool(cluster and types and _has_node_groups(cluster))
        self._is_offered: list[Callable[[Offering], bool]] = []
        self.is_stated = types is not None
        self.pricing = types[0].pricing if types else Pricing()
        if reported:
            self.pricing = Pricing(reported_by)
        self._types = sorted(
            [*(types or ()), *not_on_offer], key=lambda node_type: -len(node_type.labels)
        )
        self._by_name: dict[str, list[NodeType]] = {}
        for node_type in self._types:
            name = node_type.labels.get(INSTANCE_TYPE, node_type.name)
            self._by_name.setdefault(name, []).append(node_type)
        reported = [(node, price) for node, price in reported if not is_reserved(node)]
        by_kind: dict[Hashable, list[float]] = {}
        for node, price in reported:
            by_kind.setdefault(_kind(node), []).append(price)
        self._reported = {kind: fmean(prices) for kind, prices in by_kind.items()}
        stated = [(Offering(each, None, each.labels).node(""), each.price) for each in self._types]
        rates = [
            price / max(price_by_size(node) * discount(node), 1e-9)
            for node, price in (*stated, *reported)
            if not is_reserved(node)
        ]
        self._rate = median(rates) if rates else 1.0

    @cached_property
    def offerings(self) -> list[Offering]:
        """Cheapest first."""
        if self._on_offer is None:
            every = like(node for node in self._workers if not is_reserved(node))
        else:
            pools, has_groups = self._templates, self._has_node_groups
            every = listed_types(self._on_offer, self._workers, pools, has_groups)
        return self._priced(every)

    @cached_property
    def guesses(self) -> list[Offering]:
        """Without a list of types: the usual sizes, for which Karpenter would pick a type."""
        zones, sizes = Zones(self._workers), {} if self.is_stated else usual_sizes()
        return self._priced(
            offering
            for pool in self._templates
            if pool.has_unseen_types
            for name, room in sizes.items()
            for offering in zones.in_pool(NodeType(name, 0, room), pool, is_named=False)
        )

    def only(self, is_offered: Callable[[Offering], bool]) -> "Catalog":
        """With fewer offerings, and the same prices."""
        narrowed = copy.copy(self)
        vars(narrowed).pop("offerings", None)
        narrowed._is_offered = [*self._is_offered, is_offered]
        return narrowed

    def type_of(self, node: Node) -> NodeType | None:
        """Among the stated types: by its labels or, if it names no type, by its size."""
        if not self._types:
            return None
        if INSTANCE_TYPE not in node.labels:
            size = size_name(node.allocatable)
            return next((each for each in self._types if size_name(each.allocatable) == size), None)
        named = self._by_name.get(node.labels[INSTANCE_TYPE], ())
        fitting = [each for each in named if each.labels.items() <= node.labels.items()]
        in_zone = (each for each in fitting if not each.zones or node.zone in each.zones)
        return next(in_zone, fitting[0] if fitting else None)

    def price_of(self, node: Node) -> float:
        """What removing it saves in an hour."""
        if is_virtual(node):
            return 0
        if known := self.type_of(node):
            return known.price if _has_own_price(known, node) else known.price * discount(node)
        reported = self._reported and not is_reserved(node) and self._reported.get(_kind(node))
        return reported or self.on_demand_estimate(node) * discount(node)

    def has_price(self, node: Node) -> bool:
        """False if ebb only estimates it."""
        return bool(self.type_of(node)) or _kind(node) in self._reported

    def is_estimate(self, node: Node) -> bool:
        """Its price is by size, or is a listed one less the usual discount."""
        known = self.type_of(node)
        return not (_has_own_price(known, node) if known else self.has_price(node))

    def on_demand_estimate(self, node: Node) -> float:
        """By its size, at the rate of the types whose prices are known."""
        return self._rate * price_by_size(node)

    def warnings(self, cluster: Cluster) -> list[Reason]:
        """Names the nodes that the given prices do not cover."""
        names = sorted(
            name
            for name, node in cluster.nodes.items()
            if not (is_virtual(node) or is_reserved(node) or self.has_price(node))
        )
        if not names or not (self.is_stated or self._reported):
            return []
        nodes = f"{counted(len(names), 'node')} ({listed(names)})"
        if self._reported:
            is_queried = self.pricing.source is PriceSource.PROMETHEUS
            said = "Prometheus has" if is_queried else "the metrics have"
            said += f" no price for {nodes}, so ebb estimates those by size, at the others' rate"
        else:
            said = f"the node types have no price for {nodes}, so ebb prices those by size. "
            said += "Add their types to the file"
        return [Reason(Code.UNPRICED_NODES, said, tuple(f"Node/{name}" for name in names))]

    @cached_property
    def _workers(self) -> list[Node]:
        workers = (node for node in self._nodes if not (is_control_plane(node) or is_virtual(node)))
        return sorted(workers, key=lambda node: node.name)

    @cached_property
    def _seen_room(self) -> dict[str, dict[str, int]]:
        """By type, the most that any of its nodes has."""
        seen: dict[str, dict[str, int]] = {}
        for node in (node for node in self._workers if INSTANCE_TYPE in node.labels):
            room = seen.setdefault(node.labels[INSTANCE_TYPE], {})
            for key in node.allocatable.keys() & {*SIZED}:
                room[key] = max(room.get(key, 0), node.allocatable[key])
        return seen

    @cached_property
    def _templates(self) -> list[PoolTemplate]:
        return [] if self._pools is None else pool_templates(self._pools, self._workers)

    def _priced(self, offerings: Iterable[Offering]) -> list[Offering]:
        """Each once, at the price that such a node would have. Zones share their type."""
        types: dict[tuple[int, float], tuple[NodeType, NodeType]] = {}
        distinct: dict[Hashable, Offering] = {}
        for offering in offerings:
            node, unpriced = offering.node(""), offering.type
            price = self.price_of(node)
            if (id(unpriced), price) not in types:
                pricing = Pricing() if self.is_estimate(node) else self.pricing
                # A list often gives a machine's size, which is more than is allocatable.
                real = self._seen_room.get(offering.labels.get(INSTANCE_TYPE, ""), {})
                room = {
                    key: min(size, real.get(key, size)) for key, size in node.allocatable.items()
                }
                priced = dataclasses.replace(
                    unpriced, price=price, allocatable=room, pricing=pricing
                )
                # The first is kept, so that its id is not used again.
                types[id(unpriced), price] = unpriced, priced
            offering = dataclasses.replace(offering, type=types[id(unpriced), price][1])
            if all(test(offering) for test in self._is_offered):
                identity = frozenset(offering.labels.items()), frozenset(node.allocatable.items())
                distinct.setdefault((identity, node.taints), offering)
        return sorted(distinct.values(), key=lambda offering: offering.type.price)


def reported_prices(cluster: Cluster) -> list[tuple[Node, float]]:
    """The nodes for which the cluster's own metrics give a price."""
    reported = cluster.find(ReportedPrices, "")
    if reported is None:
        return []
    prices = (
        (node, reported.by_node.get(name) or reported.by_offering.get(offering_key(node)))
        for name, node in sorted(cluster.nodes.items())
    )
    return [(node, price) for node, price in prices if price]


def offering_key(node: Node) -> tuple[str, str, str]:
    """As Karpenter labels its prices."""
    capacity = node.labels.get(CAPACITY_TYPE, "spot" if is_spot(node) else "on-demand")
    return node.labels.get(INSTANCE_TYPE, ""), capacity, node.zone or ""


def _kind(node: Node) -> Hashable:
    """Nodes of one type and capacity type cost the same."""
    name = node.labels.get(INSTANCE_TYPE) or size_name(node.allocatable)
    return name, is_spot(node), node.labels.get(OS)


def _has_own_price(stated: NodeType, node: Node) -> bool:
    """A row that names no capacity type or pool has the on-demand price."""
    if CAPACITY_TYPE in stated.labels or discount(node) == 1:
        return True
    names_pool = any(label in stated.labels for label in POOL_LABELS)
    is_for_spot = names_pool or is_spot(Offering(stated, None, stated.labels).node(""))
    return is_for_spot and not is_reserved(node)


def _has_node_groups(cluster: Cluster) -> bool:
    return cluster.memo_on_nodes(
        cluster_autoscaler.is_running, lambda: cluster_autoscaler.is_running(cluster)
    )


def may_add_nodes(cluster: Cluster) -> bool:
    """A managed autoscaler cannot be seen from inside, so a node pool is taken as a sign of one."""
    return cluster_autoscaler.is_running(cluster) or any(
        pool_name(node) or is_virtual(node) for node in cluster.nodes.values()
    )
