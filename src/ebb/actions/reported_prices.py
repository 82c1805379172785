"""Reads what nodes cost from the metrics of Karpenter or OpenCost, where the cluster runs them."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from ebb.inputs.prometheus.node_prices import KARPENTER, OPENCOST
from ebb.kube.client import Client
from ebb.kube.pod_client import PodClient
from ebb.kube.pod_replies import NoAnswer, Reply
from ebb.kube.tasks import all_of
from ebb.model.cluster import Cluster
from ebb.model.markers import SYSTEM_NAMESPACE
from ebb.model.node_state import REPORTED_PRICES, ReportedPrices
from ebb.model.objects import Pod

# Prices decide what ebb buys, so a tenant's pod must not be able to pass for one of these.
_NAMESPACES = (SYSTEM_NAMESPACE, "karpenter", "opencost")
_NAME = "app.kubernetes.io/name"
_PORT_AND_METRIC: dict[str, tuple[int | str, str]] = {
    "karpenter": ("http-metrics", KARPENTER),
    "opencost": (9003, OPENCOST),
}
_MAX_PODS, _SECONDS = 6, 10
# Karpenter lists every type of a region, in each zone and capacity type.
_MAX_BYTES, _MAX_KEPT_BYTES = 64 << 20, 8 << 20
_OFFERING = "instance_type", "capacity_type", "zone"

_Prices = dict[tuple[str, ...], float]
"""By a node's name, or by an offering's three labels."""


async def read_prices(client: Client, cluster: Cluster, through_proxy: bool) -> bool:
    """Puts them in the cluster. If nobody answers, it keeps the last, and returns False."""
    zones = {node.zone or "" for node in cluster.nodes.values()}
    prices: _Prices = {}

    async def ask(pods: PodClient, pod: Pod) -> None:
        port, metric = _PORT_AND_METRIC[pod.labels[_NAME]]
        reply = Reply(metric, _MAX_BYTES, _MAX_KEPT_BYTES)
        with suppress(NoAnswer, TimeoutError):
            async with asyncio.timeout(_SECONDS):
                parse = partial(_parse, zones=zones)
                prices.update(await pods.ask(pod, port, "/metrics", metric, parse, reply))

    async with PodClient(client, through_proxy) as pods:
        await all_of(ask(pods, pod) for pod in sorted(_exporters(cluster), key=_key)[:_MAX_PODS])
    by_node = {key[0]: price for key, price in prices.items() if len(key) == 1}
    by_offering = {key: price for key, price in prices.items() if len(key) > 1}
    if prices:
        cluster.put(ReportedPrices(REPORTED_PRICES, by_node, by_offering))
    return bool(prices)


def _key(pod: Pod) -> str:
    return pod.key


def _exporters(cluster: Cluster) -> Iterator[Pod]:
    for shape in cluster.pods_by_shape:
        if shape.namespace in _NAMESPACES and shape.labels.get(_NAME) in _PORT_AND_METRIC:
            yield from (pod for pod in cluster.pods_by_shape[shape].values() if pod.ready)


def _parse(text: bytes, zones: set[str]) -> _Prices:
    """A price of 0 is one that is not known."""
    prices: _Prices = {}
    for family in text_string_to_metric_families(text.decode()):
        for sample in family.samples:
            labels = sample.labels
            if not 0 < sample.value < math.inf:
                continue
            if sample.name == OPENCOST:
                prices[labels.get("node", ""),] = sample.value
            elif labels.get("zone") in zones:
                prices[tuple(labels.get(label, "") for label in _OFFERING)] = sample.value
    return prices
