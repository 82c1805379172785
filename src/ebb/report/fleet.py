"""What the nodes cost for an hour at one moment, in the parts that the record keeps."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from ebb.autoscalers.catalogue import offering_key
from ebb.autoscalers.node_types import NodeType, size_name
from ebb.model.money import PriceSource
from ebb.moves.view import ClusterView
from ebb.report.record import Prices
from ebb.report.units import is_plain


class Fleet(NamedTuple):
    """The costs are for an hour."""

    prices: Prices
    nodes: int
    cost: float
    estimated_cost: float
    plain_cost: float
    kinds: dict[str, tuple[int, float]]
    """The number and the cost of each kind of plain node, if the prices are from metrics."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def list_digest(types: Sequence[NodeType] | None) -> str:
    """The order of a file's rows does not matter."""
    rows = (
        (each.name, float(each.price), sorted(each.zones), sorted(each.labels.items()))
        for each in types or ()
    )
    return digest(repr(sorted(rows))) if types else ""


def fleet_of(view: ClusterView, price_list: str) -> Fleet:
    catalog, pricing = view.catalog, view.catalog.pricing
    estimated = plain = 0.0
    kinds: dict[str, tuple[int, float]] = {}
    for node in view.cluster.nodes.values():
        price = catalog.price_of(node)
        if catalog.is_estimate(node):
            estimated += price
        if not is_plain(node):
            continue
        plain += price
        if pricing.source is PriceSource.METRICS:
            name, capacity_type, _ = offering_key(node)
            kind = digest(f"{name or size_name(node.allocatable)} {capacity_type}")
            count, cost = kinds.get(kind, (0, 0))
            kinds[kind] = count + 1, cost + price
    prices = Prices(pricing.source, pricing.currency, price_list)
    return Fleet(prices, len(view.cluster.nodes), view.hourly_cost, estimated, plain, kinds)
