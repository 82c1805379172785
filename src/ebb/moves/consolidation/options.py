"""What a plan may do."""

from dataclasses import dataclass, field
from enum import StrEnum

from ebb.errors import InputError
from ebb.model.markers import POOL_LABELS
from ebb.model.spec.selectors import Selector


class Objective(StrEnum):
    """What a plan saves the most of."""

    COST = "cost"
    NODES = "nodes"


@dataclass(frozen=True)
class PlanOptions:
    """Which nodes a plan asks about, and what it must leave."""

    nodes: tuple[str, ...] = ()
    """Ask about these alone, whatever their utilisation."""
    selector: Selector = field(default_factory=Selector)
    threshold: float | None = None
    headroom: float = 0
    max_nodes: int | None = None
    min_per_pool: int = 0
    min_per_zone: int = 0
    pool_labels: tuple[str, ...] = POOL_LABELS
    allow_pending: bool = False
    objective: Objective = Objective.COST
    will_drain: bool = False
    """The plan is to be carried out, so the run's scope and the NodePools' budgets count too."""


def parse_share(text: str, flag: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"{flag} takes a share from 0 to 1, or from 0% to 100%, not {text!r}")
    return share
