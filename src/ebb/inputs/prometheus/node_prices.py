"""What each node costs for an hour, by OpenCost's metric or else by Karpenter's."""

import json
import math
import re
from collections.abc import Collection

from ebb.autoscalers.catalogue import offering_key
from ebb.inputs.prometheus.client import Prometheus
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.objects import Node

OPENCOST = "node_total_hourly_cost"
KARPENTER = "karpenter_cloudprovider_instance_type_offering_price_estimate"


def node_prices(server: Prometheus, nodes: Collection[Node], now: float) -> dict[str, float]:
    """By name, for those that have a price."""
    prices = _from_opencost(server, nodes, now)
    return _from_karpenter(server, [n for n in nodes if n.name not in prices], now) | prices


def _from_opencost(server: Prometheus, nodes: Collection[Node], now: float) -> dict[str, float]:
    # Where the scrape adds a label `node` of its own, Prometheus renames the metric's.
    means = _means(server, server.select(OPENCOST), ("exported_node", "node"), now)
    prices = {exported or name: price for (exported, name), price in means.items()}
    return {node.name: prices[node.name] for node in nodes if node.name in prices}


def _from_karpenter(server: Prometheus, nodes: Collection[Node], now: float) -> dict[str, float]:
    types = sorted({node.labels[INSTANCE_TYPE] for node in nodes if INSTANCE_TYPE in node.labels})
    if not types:
        return {}
    # It reports every type of the region.
    ours = f"instance_type=~{json.dumps('|'.join(map(re.escape, types)))}"
    labels = "instance_type", "capacity_type", "zone"
    prices = _means(server, server.select(KARPENTER, ours), labels, now)
    offerings = {node.name: offering_key(node) for node in nodes}
    return {name: prices[offering] for name, offering in offerings.items() if offering in prices}


def _means(
    server: Prometheus, selected: str, labels: tuple[str, ...], now: float
) -> dict[tuple[str, ...], float]:
    """Over the last day, as spot prices move. A price of 0 is one that is not known."""
    query = f"avg by ({', '.join(labels)}) (avg_over_time({selected}[1d]) > 0)"
    return {
        tuple(series.metric.get(label, "") for label in labels): series.value[1]
        for series in server.at(query, now)
        if math.isfinite(series.value[1])
    }
