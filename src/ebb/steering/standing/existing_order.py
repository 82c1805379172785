"""Favours the order that pods already carry, so that standing mode rarely has to rewrite it.

The first of the pods with a cost scores the same as any pod without one, and the rest score less.
Lower tiers thus merge new pods into the old order, and never shuffle it. It takes two scorers, so
that a step rescores one group and not every new pod.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import Scorer

KEPT_ORDER = Reason(Code.KEPT_ORDER, "it was next in the order that the pods already carried")


class _Position(Scorer[int | None]):
    def __init__(self, order: Sequence[str]) -> None:
        self.positions = {key: position for position, key in enumerate(order)}
        self.first = 0
        self._gone: set[int] = set()

    def group(self, pod: Pod) -> int | None:
        return self.positions.get(pod.key)

    def score(self, group: int | None) -> int:
        return -(group or 0)

    def reason(self, group: int | None) -> Reason:
        return KEPT_ORDER

    def shift(self, group: int | None, by: int) -> Iterable[int | None]:
        if group is not None and by > 0:
            self._gone.discard(group)
            self.first = min(self.first, group)
        elif group is not None:
            self._gone.add(group)
            while self.first in self._gone:
                self.first += 1
        return ()


class _NewPod(Scorer[bool]):
    def __init__(self, position: _Position) -> None:
        self._position = position

    def group(self, pod: Pod) -> bool:
        return pod.key not in self._position.positions

    def score(self, group: bool) -> int:
        return -self._position.first if group else 0

    def reason(self, group: bool) -> Reason:
        return KEPT_ORDER

    def shift(self, group: bool, by: int) -> Iterable[bool]:
        return (True,)


def existing_order_scorers(order: Sequence[str]) -> list[Scorer[Any]]:
    position = _Position(order)
    return [position, _NewPod(position)]
