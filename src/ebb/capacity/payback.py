"""What draining a node now would save, against the pods that it would move.

A drain saves the node's price until the node would have emptied anyway, or is needed again. Each
pod that a scale-down takes is a move saved, so a drain also waits for pods that are about to leave.
"""

import math
from collections import Counter
from collections.abc import Container, Hashable, Iterator
from itertools import accumulate
from typing import NamedTuple

from ebb.capacity.demand import Capacity, Occupied
from ebb.capacity.forecast import Forecast
from ebb.capacity.ranking import Ranking
from ebb.model.cluster import Cluster
from ebb.model.markers import LEGACY_ZONE, ZONE
from ebb.model.node_usage import must_move, usage_of
from ebb.model.objects import Node, Pod
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason, counted
from ebb.model.settings import LoopSettings
from ebb.model.spec.selectors import parse_selector

# Scale-downs take pods from emptier nodes first, but some of those are drained meanwhile.
_AHEAD_WEIGHT = 0.5
# After so many departures that were expected and did not come, the rest take twice as long.
_PATIENCE = 3


class Payback(NamedTuple):
    """A node that the cluster could spare, and why a drain of it pays or not."""

    node: str
    reason: Reason
    is_blocked: bool = False

    @property
    def pays(self) -> bool:
        return self.reason.code == Code.DRAIN_PAYS


def paybacks(
    cluster: Cluster,
    now: float,
    capacity: Capacity,
    forecast: Forecast,
    ranking: Ranking,
    loops: LoopSettings,
    skipped: Container[str] = (),
) -> Iterator[Payback]:
    """For the nodes that the cluster could spare together, the fewest pods for its price first."""
    selector = parse_selector(loops.node_selector)
    zones = len({each.node.zone for each in capacity.occupied})
    departures = _Departures(cluster, now, forecast, zones)
    room, per_move = dict(capacity.room), loops.payback_seconds * capacity.pod_price
    for each in sorted(capacity.occupied, key=_least_trouble):
        node, pool = each.node, each.pool
        spare = (room[pool] - each.offers) * (1 - loops.headroom) - capacity.demand[pool]
        if (spare < 0).any() or node.name in skipped or not selector.matches(node.labels):
            continue
        pods = [pod for pod in cluster.pods_by_node[node.name].values() if must_move(pod)]
        if loops.threshold < 1 and usage_of(cluster, node).utilisation > loops.threshold:
            continue
        if pods and ranking.node_load(node, pods):
            needed = (
                math.inf if node.cordoned else forecast.seconds_unneeded(pool, spare, node.name)
            )
            times = departures.of(pods, node)
            yield Payback(node.name, _weigh(times, needed, per_move / each.saving))
            room[pool] = room[pool] - each.offers
        elif pods and ranking.node_load(node, ()) and (blocker := ranking.first_blocker(node)):
            yield Payback(node.name, blocker, is_blocked=True)


def _least_trouble(each: Occupied) -> tuple[bool, float, str]:
    return not each.node.cordoned, each.pods / each.saving, each.node.name


class _Departures:
    """When pods are likely to leave by themselves. Ask in the order in which nodes should empty."""

    def __init__(self, cluster: Cluster, now: float, forecast: Forecast, zones: int) -> None:
        self._cluster = cluster
        self._now = now
        self._forecast = forecast
        self._zones = zones
        self._ahead: Counter[Hashable] = Counter()

    def of(self, pods: list[Pod], node: Node) -> list[float]:
        """The seconds until the first has left, the second, and so on."""
        own: Counter[Hashable] = Counter()
        stays = sorted(self._stay(pod, node.zone, own) for pod in pods)
        self._ahead.update(own)
        # The first of several leaves sooner than any one of them is expected to.
        rates = list(accumulate(1 / max(stay, 1e-3) for stay in reversed(stays)))
        slower = 1 + self._forecast.stalls.seconds(node.name) * rates[-1] / _PATIENCE
        return list(accumulate(slower / rate if rate else math.inf for rate in reversed(rates)))

    def _stay(self, pod: Pod, zone: str | None, own: Counter[Hashable]) -> float:
        workload = workload_of(self._cluster, pod)
        if workload.traits.is_batch and pod.started is not None:
            # With nothing else known, a Job is half done.
            return self._now - pod.started
        is_zonal = any(rule.topology_key in (ZONE, LEGACY_ZONE) for rule in pod.shape.spread)
        key = workload, zone if is_zonal else None
        own[key] += 1
        turn = _AHEAD_WEIGHT * self._ahead[key] + own[key]
        # Under a zone spread, each zone loses a pod in its turn.
        return self._forecast.seconds_to_shed(
            workload, (turn - 0.5) * self._zones + 0.5 if is_zonal else turn
        )


def _weigh(departures: list[float], needed: float, per_move: float) -> Reason:
    """`per_move` is the time without this node that one move must buy."""
    moves, cost = counted(len(departures), "move"), len(departures) * per_move
    if needed < cost:
        said = (
            f"demand is likely to need it in {_span(needed)}, and {moves} must save {_span(cost)}"
        )
        return Reason(Code.NEEDED_SOON, said)
    for count, seconds in reversed(list(enumerate(departures, 1))):
        if seconds < count * per_move:
            said = f"{count} of its {counted(len(departures), 'pod')} should leave unevicted"
            return Reason(Code.EMPTYING, f"{said} within {_span(seconds)}")
    saved = min(needed, departures[-1])
    if saved == math.inf:
        return Reason(
            Code.DRAIN_PAYS,
            f"no scale-down or rise so far would empty it or need it, and it takes {moves}",
        )
    return Reason(Code.DRAIN_PAYS, f"{moves} should save {_span(saved)} of its time")


def _span(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{math.ceil(seconds / 60)} min"
