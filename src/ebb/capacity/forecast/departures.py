"""When the pods of a node are likely to have left by themselves."""

import math
from collections import Counter
from collections.abc import Hashable
from itertools import accumulate

from ebb.capacity.forecast.outlook import outlook_of
from ebb.capacity.forecast.scale_downs import ScaleDowns
from ebb.capacity.forecast.stalls import Stalls
from ebb.model.markers import LEGACY_ZONE, ZONE
from ebb.model.objects import Node, Pod
from ebb.model.ownership import workload_of
from ebb.moves.view import ClusterView

# Scale-downs take the pods of better-ranked nodes first, but the loop drains some of those nodes.
_AHEAD_WEIGHT = 0.5
# When this many expected departures have not come, ebb expects the rest to take twice as long.
_PATIENCE = 3
_SHORTEST_STAY_SECONDS = 1e-3


def is_spread_by_zone(pod: Pod) -> bool:
    return any(rule.topology_key in (ZONE, LEGACY_ZONE) for rule in pod.shape.spread)


class Departures:
    """Ask about the nodes in the order of their rank, since pods queue for scale-downs that way."""

    def __init__(
        self, view: ClusterView, scale_downs: ScaleDowns, stalls: Stalls, zones: int
    ) -> None:
        self._view = view
        self._scale_downs = scale_downs
        self._stalls = stalls
        self._zones = zones
        self._ahead: Counter[Hashable] = Counter()

    def of(self, pods: list[Pod], node: Node) -> list[float]:
        """The seconds until the first pod has left, until the second has, and so on.

        Pods leave after independent exponential waits, each at the rate 1 / its expected stay. So
        the k-th departure takes 1 / (the sum of the rates of the pods that are still there) after
        the one before it.
        """
        queued: Counter[Hashable] = Counter()
        stays = [self._expected_stay(pod, node.zone, queued) for pod in pods]
        self._ahead.update(queued)
        rates = sorted(1 / max(stay, _SHORTEST_STAY_SECONDS) for stay in stays)
        # The pods with the highest rates leave first, so the lowest rates are left.
        rates_of_the_rest = list(accumulate(rates))[::-1]
        missed_departures = self._stalls.seconds(node.name) * sum(rates)
        slowdown = 1 + missed_departures / _PATIENCE
        waits = [slowdown / rate if rate else math.inf for rate in rates_of_the_rest]
        return list(accumulate(waits))

    def _expected_stay(self, pod: Pod, zone: str | None, queued: Counter[Hashable]) -> float:
        cluster = self._view.cluster
        workload = workload_of(cluster, pod)
        if outlook_of(cluster, workload).finishes and pod.started is not None:
            # ebb expects a Job to run for as long again as it has already run.
            return self._view.now - pod.started
        is_zonal = is_spread_by_zone(pod)
        queue = workload, zone if is_zonal else None
        queued[queue] += 1
        place = _AHEAD_WEIGHT * self._ahead[queue] + queued[queue]
        if is_zonal:
            # The zones take turns to lose a pod, and this zone's turn comes halfway on average.
            place = (place - 0.5) * self._zones + 0.5
        return self._scale_downs.seconds_to_shed(workload, place)
