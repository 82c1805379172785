"""What no policy can beat: the fewest nodes that the requests need, DaemonSets included."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.autoscalers.daemon_pods import room_beside
from ebb.autoscalers.rules import Consolidation
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.model.node_kinds import is_virtual
from ebb.model.objects import Pod, size_of
from ebb.simulation.deployments import next_shape, scalable
from ebb.simulation.setup import Case, Setup


class Bound(NamedTuple):
    """The fewest nodes and the lowest price at each time."""

    times: list[float]
    """From the start. Each value holds until the next time."""
    nodes: list[float]
    price: list[float]

    def hours(self, start: float, end: float) -> tuple[float, float]:
        """Node-hours and cost."""
        spans = np.diff(np.clip([*self.times, math.inf], start, end)) / 3600
        return float(spans @ self.nodes), float(spans @ self.price)


def lower_bound(case: Case, supply: NodeSupply, setup: Setup) -> Bound:
    """An empty node outlasts its last pod by the delay, so a need counts for that much longer.

    An autoscaler that drains need not wait for the node that lost pods, and has no such delay.
    """
    delay = min(
        tuning.delay_seconds if tuning.mode is Consolidation.WHEN_EMPTY else 0
        for tuning in (setup.tuning, *setup.pools.values())
    )
    cluster = case.cluster
    offers = [(supply.room[offering], offering.type.price) for offering in case.catalog.offerings]
    for name, node in cluster.nodes.items():
        if is_virtual(node):
            continue
        daemons = (pod for pod in cluster.pods_by_node[name].values() if pod.belongs_to_node)
        offers.append((room_beside(node, daemons), case.catalog.price_of(node)))
    rooms = np.array([room for room, _ in offers], dtype=float).reshape(-1, 3).clip(1)
    prices = np.array([price for _, price in offers])
    largest = rooms.max(axis=0, initial=1)
    cheapest = (prices[:, None] / rooms).min(axis=0, initial=prices.max(initial=0))
    is_uniform = len(np.unique(prices.round(9))) == 1

    times, needs = zip(*_needs(case, rooms), strict=True)
    nodes = np.ceil((np.array(needs) / largest).max(axis=1) - 1e-9)
    price = nodes * prices[0] if is_uniform else (np.array(needs) * cheapest).max(axis=1)
    starts = np.array(times)
    moments = np.unique([*starts, *(starts[1:] + delay)])
    first = (np.searchsorted(starts, moments - delay, "right") - 1).clip(0)
    windows = list(map(slice, first, np.searchsorted(starts, moments, "right")))
    return Bound(
        moments.tolist(),
        [case.scale.nodes * int(nodes[window].max()) for window in windows],
        [case.scale.price * float(price[window].max()) for window in windows],
    )


def _needs(case: Case, rooms: NDArray[np.float64]) -> Iterator[tuple[float, NDArray[np.float64]]]:
    """The cpu, memory and pods that are asked for, but for pods that are too large for any node."""
    cluster = case.cluster

    def fitting(size: tuple[int, int, int]) -> NDArray[np.float64]:
        return np.array(size, dtype=float) if (rooms >= size).all(axis=1).any() else np.zeros(3)

    sizes, replicas, scaled = {}, {}, set()
    for ref in scalable(cluster):
        requests = next_shape(cluster, ref).requests
        sizes[ref] = fitting((requests.get("cpu", 0), requests.get("memory", 0), 1))
        replicas[ref] = cluster.workloads[ref].replicas
        scaled |= {ref, *(workload.ref for workload in cluster.replica_sets_of(ref))}
    others: list[Pod] = [
        pod
        for pod in cluster.pods.values()
        if not pod.belongs_to_node and not (pod.owner and pod.owner.ref in scaled)
    ]
    need = np.array(size_of([pod for pod in others if pod.node_name]), dtype=float)
    need += sum((fitting(size_of([pod])) for pod in others if not pod.node_name), np.zeros(3))
    need += sum((sizes[ref] * count for ref, count in replicas.items()), np.zeros(3))
    yield 0.0, need
    for change in case.changes:
        for ref, count in change.replicas.items():
            need = need + sizes[ref] * (count - replicas[ref])
            replicas[ref] = count
        yield change.at, need
