"""A catalog of the cluster's own kinds of node, at the prices that are reported for them."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from statistics import fmean, median

from ebb.autoscalers.catalogue import (
    INSTANCE_TYPE,
    Catalog,
    NodeType,
    price_by_size,
    size_name,
)
from ebb.model.money import PriceSource, Pricing
from ebb.model.node_kinds import is_spot, is_virtual
from ebb.model.objects import Node


class ReportedCatalog(Catalog):
    """Nodes of one type and capacity type cost the mean of those that have a price."""

    def __init__(
        self, offered: Iterable[Node], nodes: Mapping[str, Node], prices: Mapping[str, float]
    ) -> None:
        """`prices` are for at least one of the `nodes`, by name."""
        super().__init__(offered)
        self.pricing = Pricing(PriceSource.PROMETHEUS)
        by_kind: dict[Hashable, list[float]] = {}
        for name, price in sorted(prices.items()):
            by_kind.setdefault(_kind(nodes[name]), []).append(price)
        self._prices = {kind: fmean(known) for kind, known in by_kind.items()}
        self._rate = median(
            price / max(price_by_size(nodes[name].allocatable), 1e-9)
            for name, price in prices.items()
        )
        # A type's offerings in several zones must go on sharing it.
        types: dict[Hashable, NodeType] = {}
        for index, offering in enumerate(list(self.offerings)):
            price = self.price_of(offering.node("new"))
            priced = replace(offering.type, price=price, pricing=self.pricing)
            key = id(offering.type), price
            self.offerings[index] = replace(offering, type=types.setdefault(key, priced))
        self.offerings.sort(key=lambda offering: offering.type.price)

    def has_price(self, node: Node) -> bool:
        return is_virtual(node) or _kind(node) in self._prices

    def price_of(self, node: Node) -> float:
        known = None if is_virtual(node) else self._prices.get(_kind(node))
        return known or super().price_of(node)


def _kind(node: Node) -> Hashable:
    name = node.labels.get(INSTANCE_TYPE) or size_name(node.allocatable)
    return name, is_spot(node), node.labels.get("kubernetes.io/os")
