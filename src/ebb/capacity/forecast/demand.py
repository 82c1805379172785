"""How soon demand is likely to rise, from the last hour's trend and from the last cycle."""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from ebb.capacity.room import Amounts

# Time is counted in steps, and a cycle has this many. In a day, a step is five minutes.
_STEPS = 288
# ebb takes a trend from the last hour, and trusts it for six hours.
_TREND_FROM, _TREND_LASTS = 12, 72
# Demand that has just left yesterday's path usually returns to it within a few hours.
_RETURNS_IN = 36
_PAST_STARTS = 16
# An autoscaler usually keeps an empty node for ten minutes.
_REMOVAL_TAKES = 2


class DemandForecast:
    """A *path* is one possible future: for each step ahead, the most that demand has risen."""

    def __init__(self, cycle_seconds: float) -> None:
        self._step = cycle_seconds / _STEPS
        self._seen = self._sampled = math.inf
        self._joined: dict[str, float] = {}
        self._samples: dict[Hashable, deque[Amounts]] = {}
        self._paths: dict[Hashable, tuple[Amounts, Amounts]] = {}

    def observe(self, nodes: Iterable[str], now: float, demand: Mapping[Hashable, Amounts]) -> None:
        if now < self._seen:  # This is the first time, or the clock was set back.
            self._sampled = now
            self._joined = dict.fromkeys(nodes, -math.inf)
        self._joined = {name: self._joined.get(name, now) for name in nodes}
        steps_passed = int((now - self._sampled) / self._step + 1e-6)
        self._sampled += steps_passed * self._step
        self._seen, self._paths = now, {}
        self._samples = {
            pool: self._samples.get(pool) or deque([amounts], _STEPS + _RETURNS_IN)
            for pool, amounts in demand.items()
        }
        for pool, samples in self._samples.items():
            # The last sample is always the present. The one before fills the steps since then.
            previous = samples.pop()
            samples.extend([previous] * min(steps_passed, _STEPS))
            samples.append(demand[pool])

    def seconds_unneeded(self, pool: Hashable, free: Amounts, node: str) -> float:
        """How long the pool could do without the node. `free` is the room that would be left."""
        if pool not in self._paths:
            past = np.array(self._samples[pool])
            self._paths[pool] = _highest_yet(_by_trend(past)), _highest_yet(_by_history(past))
        trend, history = self._paths[pool]
        steps = min(_steps_within(trend, free), _steps_within(history, free))
        if steps == _STEPS:
            return math.inf
        seconds = steps * self._step
        pods_added_by_trend = trend[0, -1, -1]
        if pods_added_by_trend > 0:
            # A node may have been launched for one zone, which the pool's sums do not show. While
            # demand rises that will happen again, so ebb expects to need a new node again soon.
            node_age = self._seen - self._joined[node]
            seconds = min(seconds, node_age)
        return max(seconds - _REMOVAL_TAKES * self._step, 0)


def _steps_within(paths: Amounts, free: Amounts) -> float:
    """For how many steps the rise fits in that room, as the mean of the paths."""
    fits = (paths <= free).all(axis=-1)
    return float(fits.sum(axis=-1).mean())


def _highest_yet(rises: Amounts) -> Amounts:
    return np.maximum.accumulate(rises, axis=1)


def _by_trend(past: Amounts) -> Amounts:
    """One path, which continues the last hour in a straight line."""
    back = min(len(past) - 1, _TREND_FROM)
    slope = (past[-1] - past[-1 - back]) / max(back, 1)
    ahead = np.arange(_STEPS)[:, None]
    return np.array([slope * np.minimum(ahead, _TREND_LASTS)])


def _by_history(past: Amounts) -> Amounts:
    ahead = np.arange(_STEPS)
    if len(past) <= _STEPS:
        # ebb has not seen a whole cycle yet, so any past moment may be like the present.
        starts = np.linspace(0, len(past) - 1, _PAST_STARTS).astype(int)[:, None]
        return np.array(past[np.minimum(starts + ahead, len(past) - 1)] - past[starts])
    # Demand repeats the last cycle, plus an offset that fades from today's to its recent mean.
    offsets = past[_STEPS:] - past[:-_STEPS]
    lasting = offsets.mean(axis=0)
    offset = lasting + (offsets[-1] - lasting) * np.exp(-ahead[:, None] / _RETURNS_IN)
    last_cycle = past[-1 - _STEPS : -1]
    return np.array([last_cycle + offset - past[-1]])
