"""Disruption as data. Planners make these, and `actions.disruption.executor` runs them."""

from typing import NamedTuple

from ebb.model.moves import MoveKind
from ebb.model.objects import Pod
from ebb.model.reasons import Reason


class Move(NamedTuple):
    """One pod leaves its node."""

    pod: Pod
    to: str
    """The node where its replacement is expected. Empty if none is needed."""
    step: int = 0
    """The scheduler's filters accept a plan's moves in this order."""
    warnings: tuple[Reason, ...] = ()
    how: MoveKind = MoveKind.EVICT_FIRST


class Command(NamedTuple):
    """One move; or the deletion of a Node, with the moves that wait for it."""

    moves: list[Move]
    keep_off: tuple[str, ...] = ()
    """The nodes to taint meanwhile, so that the replacement keeps off them."""
    deletes: str | None = None
