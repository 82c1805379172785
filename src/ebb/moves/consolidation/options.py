"""What a plan may do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from ebb.autoscalers.catalogue import NodeType
from ebb.errors import InputError
from ebb.model.markers import POOL_LABELS
from ebb.model.settings import AutoscalerSettings
from ebb.model.spec.selectors import Selector
from ebb.moves.eviction_scope import EvictionScope
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, Schedulers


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
    schedulers: Schedulers = field(default_factory=lambda: DEFAULT_SCHEDULERS)
    manager: AutoscalerSettings = field(default_factory=AutoscalerSettings)
    objective: Objective = Objective.COST
    node_types: Sequence[NodeType] | None = None
    """For prices. Without them, a node's size stands in."""
    scope: EvictionScope | None = None
    """Set if the plan is to be carried out. Nodes that ebb has emptied then take no pods."""
    waits_for_pdbs: bool = False
    """A spent budget is no obstacle to a drain that is under way."""


def parse_share(text: str, flag: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"{flag} takes a share from 0 to 1, or from 0% to 100%, not {text!r}")
    return share
