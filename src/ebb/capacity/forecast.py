"""What demand has done since the loop started, and what it is likely to do next."""

import math
from collections import deque
from collections.abc import Hashable, Mapping

import numpy as np

from ebb.capacity.demand import Amounts
from ebb.capacity.stalls import Stalls
from ebb.model.cluster import Cluster
from ebb.model.refs import Ref

_SAMPLES = 288
"""In one cycle: every five minutes of a day."""
# A trend is taken from the last hour, and trusted for six.
_TREND_FROM, _TREND_LASTS = 12, 72
# Demand that has left yesterday's path is back on it within hours, unless it has been off as long.
_RETURNS_IN = 36
# The last hours show a decline under way, and the last day one that is to come.
_SHEDDING_FROM = 18, _SAMPLES
# One workload's few scale-downs say less of its next than all workloads' do.
_OWN_WEIGHT = 0.3
_PAST_STARTS = 16
# An autoscaler usually keeps an empty node for ten minutes.
_REMOVAL_TAKES = 2


class Forecast:
    """Nothing in it is stored. With nothing learned, it expects demand to stay as it is."""

    def __init__(self, cycle_seconds: float) -> None:
        self.stalls = Stalls()
        self._step = cycle_seconds / _SAMPLES
        self._seen = self._sampled = math.nan
        self._joined: dict[str, float] = {}
        self._replicas: dict[Ref, int] = {}
        self._spare: dict[Ref, int] = {}
        self._scaled: set[Ref] = set()
        self._rates = [_ShedRate(steps * self._step, self._step) for steps in _SHEDDING_FROM]
        self._samples: dict[Hashable, deque[Amounts]] = {}
        self._rises: dict[Hashable, list[Amounts]] = {}

    def observe(self, cluster: Cluster, now: float, demand: Mapping[Hashable, Amounts]) -> None:
        if not now >= self._seen:  # the first time, or the clock was set back
            self._seen = self._sampled = now
            self._joined = dict.fromkeys(cluster.nodes, -math.inf)
        self._joined = {name: self._joined.get(name, now) for name in cluster.nodes}
        self._count_scale_downs(cluster, now)
        due = int((now - self._sampled) / self._step + 1e-6)
        self._sampled += due * self._step
        self._seen, self._rises = now, {}
        self._samples = {
            pool: self._samples.get(pool) or deque([amounts], _SAMPLES + _RETURNS_IN)
            for pool, amounts in demand.items()
        }
        for pool, samples in self._samples.items():
            # The last sample is always the present.
            samples.extend([samples.pop()] * min(due, _SAMPLES) + [demand[pool]])

    def seconds_to_shed(self, workload: Ref, pods: float) -> float:
        """Until scale-downs have taken so many of its pods."""
        spare = self._spare.get(workload, 0)
        if pods > spare:
            return math.inf
        rate = max(rate.of(workload, spare) for rate in self._rates)
        return pods / rate if rate else math.inf

    def seconds_unneeded(self, pool: Hashable, spare: Amounts, node: str) -> float:
        """How long the pool could do without the node, which leaves it so much spare."""
        if pool not in self._rises:
            self._rises[pool] = _rises(np.array(self._samples[pool]))
        steps = min(
            (paths <= spare).all(axis=-1).sum(axis=-1).mean() for paths in self._rises[pool]
        )
        if steps == _SAMPLES:
            return math.inf
        # Sums did not foresee a node that was launched for one zone. On a rise, that recurs.
        is_rising = self._rises[pool][0][0, -1, -1] > 0
        seconds = min(
            float(steps) * self._step, self._seen - self._joined[node] if is_rising else math.inf
        )
        return max(seconds - _REMOVAL_TAKES * self._step, 0)

    def _count_scale_downs(self, cluster: Cluster, now: float) -> None:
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
        self._scaled = {ref for ref in self._scaled if ref in replicas} | falls.keys()
        self._replicas, self._spare = replicas, {}
        for ref, count in replicas.items():
            minimums = [hpa.min_replicas for hpa in cluster.hpas_by_target[ref].values()]
            if minimums or ref in self._scaled:
                self._spare[ref] = max(count - max(minimums, default=1), 0)
        for rate in self._rates:
            rate.add(now - self._seen, falls, self._spare)


class _ShedRate:
    """How fast workloads lose pods to scale-downs, mostly within the last `memory` seconds."""

    def __init__(self, memory: float, shortest: float) -> None:
        self._memory = memory
        self._shortest = shortest
        self._watched = self._per_spare = 0.0
        self._shed: dict[Ref, float] = {}

    def add(self, seconds: float, falls: Mapping[Ref, int], spare: Mapping[Ref, int]) -> None:
        kept = math.exp(-seconds / self._memory)
        self._watched = self._watched * kept + self._memory * (1 - kept)
        self._shed = {ref: self._shed.get(ref, 0) * kept + falls.get(ref, 0) for ref in spare}
        self._per_spare = sum(self._shed.values()) / max(sum(spare.values()), 1)

    def of(self, workload: Ref, spare: int) -> float:
        """Pods a second."""
        shed = _OWN_WEIGHT * self._shed[workload] + (1 - _OWN_WEIGHT) * self._per_spare * spare
        return shed / max(self._watched, self._shortest)


def _rises(past: Amounts) -> list[Amounts]:
    """For each estimate, the trend first, its paths: the most that demand rises by each step."""
    ahead = np.arange(_SAMPLES)[:, None]
    back = min(len(past) - 1, _TREND_FROM)
    slope = (past[-1] - past[-1 - back]) / max(back, 1)
    estimates = [(slope * np.minimum(ahead, _TREND_LASTS))[None]]
    if len(past) > _SAMPLES:
        above = past[_SAMPLES:] - past[:-_SAMPLES]
        lasting = above.mean(axis=0)
        offset = lasting + (above[-1] - lasting) * np.exp(-ahead / _RETURNS_IN)
        estimates.append((past[-1 - _SAMPLES : -1] + offset - past[-1])[None])
    else:
        # No cycle has been seen yet, so any past moment may be like the present.
        starts = np.linspace(0, len(past) - 1, _PAST_STARTS).astype(int)[:, None]
        estimates.append(past[np.minimum(starts + ahead.T, len(past) - 1)] - past[starts])
    return [np.maximum.accumulate(paths, axis=1) for paths in estimates]
