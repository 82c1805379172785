"""How fast scale-downs take each workload's pods."""

import math
from collections.abc import Mapping

from ebb.capacity.forecast.demand import UNPROVEN_CYCLES
from ebb.capacity.forecast.outlook import outlook_of
from ebb.model.cluster import Cluster
from ebb.model.refs import Ref

# In cycles. The last hours show a decline that is under way, and the last day one that is to come.
_MEMORIES = 1 / 16, 1
_SHORTEST_WATCH = 1 / 288
# A workload has few scale-downs, so those of all workloads predict its next one better.
_OWN_WEIGHT = 0.3


class ScaleDowns:
    """Expects workloads to go on shrinking as fast as they recently have, down to their minimum."""

    def __init__(self, cycle_seconds: float) -> None:
        self._seen = math.inf
        self._replicas: dict[Ref, int] = {}
        self._surplus: dict[Ref, int] = {}
        self._shortest = _SHORTEST_WATCH * cycle_seconds
        self._unproven = UNPROVEN_CYCLES * cycle_seconds
        self._rates = [_ShedRate(cycles * cycle_seconds) for cycles in _MEMORIES]

    def observe(self, cluster: Cluster, now: float) -> None:
        replicas = {
            ref: workload.replicas
            for ref, workload in cluster.workloads.items()
            if not (ref.kind == "ReplicaSet" and workload.owner)
        }
        falls = {
            ref: before - replicas[ref]
            for ref, before in self._replicas.items()
            if before > replicas.get(ref, before)
        }
        surplus = {}
        for ref, count in replicas.items():
            outlook = outlook_of(cluster, ref)
            if outlook.minimum is not None and not outlook.finishes:
                surplus[ref] = outlook.surplus
            elif ref in falls or ref in self._surplus:
                # It has no HPA, but something scales it. ebb expects that to leave one pod.
                surplus[ref] = max(count - 1, 0)
        for rate in self._rates:
            rate.add(max(now - self._seen, 0), falls, surplus)
        self._seen, self._replicas, self._surplus = now, replicas, surplus

    def seconds_to_shed(self, workload: Ref, pods: float) -> float:
        """How long scale-downs will need to take that many of its pods."""
        surplus = self._surplus.get(workload, 0)
        if pods > surplus:
            return math.inf
        rate = max(rate.of(workload, surplus, self._shortest) for rate in self._rates)
        return pods / rate if rate else math.inf

    def pod_life(self, workload: Ref) -> float:
        """For how many seconds its pods usually run before a scale-down takes them."""
        surplus = self._surplus.get(workload)
        # One decline soon after ebb's start is no habit.
        rate = self._rates[-1].of(workload, surplus, self._unproven) if surplus is not None else 0
        return self._replicas[workload] / rate if rate else math.inf


class _ShedRate:
    """A moving average of lost pods, in which a loss fades exponentially over `memory` seconds."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._watched = self._shed_per_surplus_pod = 0.0
        self._shed: dict[Ref, float] = {}

    def add(self, seconds: float, falls: Mapping[Ref, int], surplus: Mapping[Ref, int]) -> None:
        kept = math.exp(-seconds / self._memory)
        self._watched = self._watched * kept + self._memory * (1 - kept)
        self._shed = {ref: self._shed.get(ref, 0) * kept + falls.get(ref, 0) for ref in surplus}
        self._shed_per_surplus_pod = sum(self._shed.values()) / max(sum(surplus.values()), 1)

    def of(self, workload: Ref, surplus: int, shortest: float) -> float:
        """In pods per second, over no less than the `shortest` time."""
        typical = self._shed_per_surplus_pod * surplus
        shed = _OWN_WEIGHT * self._shed[workload] + (1 - _OWN_WEIGHT) * typical
        return shed / max(self._watched, shortest)
