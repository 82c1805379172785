"""A kind of node that can be bought, and such a node in one zone."""

from dataclasses import dataclass, field

from ebb.model import markers
from ebb.model.money import PriceSource, Pricing
from ebb.model.objects import Node
from ebb.model.spec.quantity import format_amount
from ebb.model.spec.resources import Resources
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Labels

_FROM_FILE = Pricing(PriceSource.FILE)


@dataclass(frozen=True)
class NodeType:
    """A kind of node that can be bought, and its price."""

    name: str
    price: float
    """For an hour."""
    allocatable: Resources
    zones: tuple[str, ...] = ()
    """None stated: every zone of the cluster."""
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    pricing: Pricing = _FROM_FILE

    @property
    def is_estimate(self) -> bool:
        return self.pricing.source is PriceSource.BY_SIZE


@dataclass(frozen=True, eq=False)
class Offering:
    """A type in one zone, with all the labels that such a node would have."""

    type: NodeType
    zone: str | None
    labels: Labels

    def node(self, name: str) -> Node:
        return Node(
            name=name,
            uid=name,
            labels={**self.labels, markers.HOSTNAME: name},
            annotations={},
            taints=self.type.taints,
            cordoned=False,
            deleting=False,
            ready=True,
            allocatable=self.type.allocatable,
            images={},
        )


def size_name(room: Resources) -> str:
    cpu = format_amount("cpu", room.get("cpu", 0))
    return f"{cpu}cpu-{round(room.get('memory', 0) / 2**30)}Gi"
