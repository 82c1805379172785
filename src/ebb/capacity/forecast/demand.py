"""Where demand is likely to go: where it went after the past moments that were most like now.

That one rule finds a daily cycle, a ramp that is under way, and noise that returns to its level.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.capacity.room import Amounts

# Time is counted in steps, and a cycle has this many. In a day, a step is a minute.
_STEPS = 1440
_CYCLES_KEPT = 3
UNPROVEN_CYCLES = 1 / 4
"""Until ebb has seen a whole cycle, it expects HPAs to change demand within this much of one."""
# Two moments are alike if demand stood as high, and had changed as much over each of these spans.
_SPANS = 2, 5, 15, 60
_LEVEL_SPAN = 60
# A moment counts as closer if it is within so many steps of the same time in an earlier cycle.
_SAME_TIME, _IF_SAME_TIME = 15, 0.5
_CLOSEST_SHARE, _MAX_PATHS = 0.04, 16
# The latest moments are always like the present, and have no future yet.
# In the first cycle, they are the only ones that show a new ramp.
_TOO_RECENT, _TOO_RECENT_AT_FIRST = 1 / 8, 1 / 24
# A change goes on for as long as ebb has watched, and for six hours at most.
_DRIFT_LASTS = 360
_RISING_WITHIN = 11
# The chance that a rise which only a few hours of history suggest does not come at all.
_DOUBT = 0.05
# An autoscaler usually keeps an empty node for ten minutes.
_REMOVAL_TAKES = 10


class Change(NamedTuple):
    """For each step ahead, the largest change until then, as a share of the present demand."""

    shares: Amounts
    step: float

    def seconds_until(self, shares: Amounts) -> Amounts:
        steps = np.searchsorted(self.shares, shares, side="right")
        return np.where(steps < len(self.shares), steps * self.step, math.inf)

    def at_least(self, share: float, after: float) -> "Change":
        is_late = np.arange(len(self.shares)) * self.step >= after
        return self._replace(shares=np.maximum(self.shares, share * is_late))


class DemandForecast:
    """A *path* is one possible future: for each step ahead, how far demand has risen or fallen."""

    def __init__(self, cycle_seconds: float) -> None:
        self.step = cycle_seconds / _STEPS
        self._seen = self._sampled = math.inf
        self._joined: dict[str, float] = {}
        self._samples: dict[Hashable, Amounts] = {}
        self._paths: dict[Hashable, Amounts] = {}

    def observe(self, nodes: Iterable[str], now: float, demand: Mapping[Hashable, Amounts]) -> None:
        if now < self._seen:  # This is the first time, or the clock was set back.
            self._sampled = now
            self._joined = dict.fromkeys(nodes, -math.inf)
        self._joined = {name: self._joined.get(name, now) for name in nodes}
        steps_passed = int((now - self._sampled) / self.step + 1e-6)
        self._sampled += steps_passed * self.step
        self._seen, self._paths = now, {}
        before, self._samples = self._samples, {}
        for pool, amounts in demand.items():
            past = before.get(pool, np.array([amounts]))
            # The last sample is always the present. The one before fills the steps since then.
            meanwhile = past[-1:].repeat(min(steps_passed, _STEPS), axis=0)
            samples = np.concatenate([past[:-1], meanwhile, [amounts]])
            self._samples[pool] = samples[-_CYCLES_KEPT * _STEPS :]

    def has_seen_a_cycle(self, pool: Hashable) -> bool:
        return len(self._samples[pool]) > _STEPS

    def steps_trusted(self, pool: Hashable) -> int:
        """How far ahead a decision may count on a rise to last."""
        if self.has_seen_a_cycle(pool):
            return _STEPS
        return min(2 * len(self._samples[pool]), int(UNPROVEN_CYCLES * _STEPS))

    def is_rising(self, pool: Hashable) -> bool:
        pods = self._samples[pool][-_RISING_WITHIN:, -1]
        return bool(pods[-1] > pods.mean() + 1e-6)

    def paths(self, pool: Hashable) -> Amounts:
        """By path, step ahead and resource."""
        if pool not in self._paths:
            past = self._samples[pool]
            self._paths[pool] = _futures(past, _most_alike(past))
        return self._paths[pool]

    def seconds_unneeded(self, pool: Hashable, free: Amounts, node: str, most: float) -> float:
        """How long the pool could do without the node, as the mean of the paths.

        `free` is the room that would be left. No path counts for longer than `most`.
        """
        steps = _steps_until_above(self.paths(pool), free)
        if steps.min() == _STEPS:
            return most
        seconds = steps * self.step
        if self.is_rising(pool):
            # A node may have been launched for one zone, which the pool's sums do not show. While
            # demand rises that will happen again, so ebb expects to need a new node again soon.
            seconds = seconds.clip(max=self._seen - self._joined[node])
        elif len(self._samples[pool]) < UNPROVEN_CYCLES * _STEPS:
            seconds += _DOUBT * (_STEPS - steps) * self.step
        return float((seconds - _REMOVAL_TAKES * self.step).clip(0, most).mean())

    def fall(self, pool: Hashable) -> Change:
        return self._change(-self._shares(pool))

    def swing(self, pool: Hashable) -> Change:
        """Up or down."""
        return self._change(abs(self._shares(pool)))

    def share_of_time_near(self, pool: Hashable, within: float) -> float:
        """Of the next cycle, with demand within that share of where it is."""
        share = float((abs(self._shares(pool)) <= within).mean())
        return share if self.has_seen_a_cycle(pool) else min(share, UNPROVEN_CYCLES)

    def _shares(self, pool: Hashable) -> Amounts:
        return np.array((self.paths(pool) / self._samples[pool][-1].clip(1)).mean(axis=-1))

    def _change(self, shares: Amounts) -> Change:
        return Change(np.median(np.maximum.accumulate(shares, axis=1), axis=0), self.step)


def _steps_until_above(paths: Amounts, room: Amounts) -> NDArray[np.int64]:
    happens = np.array((paths > room).any(axis=-1))
    return np.where(happens.any(axis=-1), happens.argmax(axis=-1), _STEPS)


def _most_alike(past: Amounts) -> NDArray[np.int64]:
    """The past moments that were most like the present."""
    level = (past / past.mean(axis=0).clip(1)).mean(axis=1)
    present = len(level) - 1
    too_recent = _TOO_RECENT * _STEPS if present > _STEPS else _TOO_RECENT_AT_FIRST * present
    moments = np.arange(max(present - int(too_recent), 1))
    # As in a random walk, a change over a longer span is expected to be larger.
    distance = (level[moments] - level[present]) ** 2 / _LEVEL_SPAN
    for span in _SPANS:
        # The first moments are compared over as much of the span as they have.
        back = np.minimum(moments, span)
        then, now = level[moments] - level[moments - back], level[present] - level[present - back]
        distance += (then - now) ** 2 / back.clip(1)
    cycles = np.round((present - moments) / _STEPS).clip(1)
    off_cycle = abs(present - moments - cycles * _STEPS)
    distance *= np.where(off_cycle <= _SAME_TIME, _IF_SAME_TIME, 1)
    count = math.ceil(_CLOSEST_SHARE * min(len(moments), _STEPS))
    closest = np.lexsort((off_cycle, distance.round(12)))[:count]
    return np.sort(closest)[:: math.ceil(len(closest) / _MAX_PATHS)]


def _futures(past: Amounts, starts: NDArray[np.int64]) -> Amounts:
    """A future that has reached the present begins again, from where it has got to."""
    start = starts[:, None]
    length = (len(past) - 1 - start).clip(1)
    laps, into_lap = np.divmod(np.arange(_STEPS), length)
    drifting = np.minimum(laps, (min(len(past), _DRIFT_LASTS) / length).clip(1))
    drift = drifting[..., None] * (past[-1] - past[start])
    return np.array(past[start + into_lap] - past[start] + drift)
