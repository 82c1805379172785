"""How long each spare node has failed to get emptier. This corrects a hopeful forecast."""

from collections.abc import Mapping
from typing import NamedTuple


class _Stall(NamedTuple):
    fewest_pods: int
    seconds: float


class Stalls:
    """A node that is spare only now and then forgets its stall as fast as it gained it."""

    def __init__(self) -> None:
        self._stalls: dict[str, _Stall] = {}
        self._spare: frozenset[str] = frozenset()
        self._seen = 0.0

    def advance(self, now: float, pods: Mapping[str, int]) -> None:
        passed, self._seen = max(now - self._seen, 0), now
        stalls, self._stalls = self._stalls, {}
        for name, (fewest, seconds) in stalls.items():
            seconds += passed if name in self._spare else -passed
            if seconds >= 0 and pods.get(name, 0) >= fewest:
                self._stalls[name] = _Stall(fewest, seconds)

    def note_spare(self, pods: Mapping[str, int]) -> None:
        self._spare = frozenset(pods)
        self._stalls = {name: _Stall(count, 0) for name, count in pods.items()} | self._stalls

    def seconds(self, node: str) -> float:
        return self._stalls[node].seconds if node in self._stalls else 0
