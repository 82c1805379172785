"""Waiting before a loop acts."""

import math
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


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
