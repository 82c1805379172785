"""Waiting before a loop acts."""

import math
from collections.abc import Container, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from ebb.model.reasons import Reason

K = TypeVar("K", bound=Hashable)

# In passes. A node for which no plan is found must not stand in the way of the next, and doubling
# the wait lets the loop get past any number of such nodes.
_FIRST_REST, _LONGEST_REST = 4, 32


class HeldFor(Generic[K]):
    """Says which keys have been present for long enough, without a break."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: dict[K, float] = {}

    def due(self, present: Iterable[K], now: float) -> frozenset[K]:
        self._since = {key: min(self._since.get(key, now), now) for key in present}
        return frozenset(key for key, since in self._since.items() if now - since >= self._seconds)

    def next_due(self, now: float) -> float:
        times = (since + self._seconds for since in self._since.values())
        return min((time for time in times if time > now), default=math.inf)

    def clear(self) -> None:
        self._since = {}


class _Rest(NamedTuple):
    until: float
    passes: float
    reason: Reason


class Rests:
    """The nodes that a loop leaves alone for a while, after a plan for them has failed."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval = interval_seconds
        # Replaced and never changed, since another thread may be reading it.
        self._rests: dict[str, _Rest] = {}

    def start(self, name: str, reason: Reason, now: float) -> None:
        before = self._rests.get(name)
        passes = min(2 * before.passes, _LONGEST_REST) if before else _FIRST_REST
        self._rests = self._rests | {name: _Rest(now + passes * self._interval, passes, reason)}

    def forget_all_but(self, nodes: Container[str]) -> None:
        self._rests = {name: rest for name, rest in self._rests.items() if name in nodes}

    def at(self, now: float) -> dict[str, Reason]:
        return {name: rest.reason for name, rest in self._rests.items() if rest.until > now}
