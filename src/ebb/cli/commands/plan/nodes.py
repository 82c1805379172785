"""A node's type, pool and price, wherever a plan names the node."""

from typing import NamedTuple

from ebb.advice.savings import Savings
from ebb.autoscalers.node_types import size_name
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.node_kinds import is_spot, pool_name
from ebb.moves.consolidation.plan import Removal
from ebb.moves.view import ClusterView


class _Facts(NamedTuple):
    type: str
    is_spot: bool
    pool: str | None
    price: float

    @property
    def type_text(self) -> str:
        return f"{self.type} (spot)" if self.is_spot else self.type


def _facts(view: ClusterView, name: str) -> _Facts:
    node = view.cluster.nodes[name]
    kind = node.labels.get(INSTANCE_TYPE) or size_name(node.allocatable)
    return _Facts(kind, is_spot(node), pool_name(node), view.catalog.price_of(node))


def fates(savings: Savings) -> dict[str, list[Removal]]:
    """The nodes that leave, by the words that follow a node's name."""
    return {
        "can go": savings.plan.remove,
        "can be replaced": savings.replaced,
        "can go later": savings.later,
    }


def node_data(view: ClusterView, name: str) -> dict[str, object]:
    facts = _facts(view, name)
    return {"node": name, "type": facts.type, "pool": facts.pool, "price": round(facts.price, 6)}


def node_headers(view: ClusterView, first: str) -> tuple[str, ...]:
    return first, "TYPE", "POOL", f"{view.catalog.pricing.currency}/MONTH"


def node_cells(view: ClusterView, name: str) -> tuple[str, ...]:
    facts = _facts(view, name)
    price = view.catalog.pricing.monthly(facts.price).number
    return name, facts.type_text, facts.pool or "<none>", price


def facts_text(view: ClusterView, name: str) -> str:
    facts = _facts(view, name)
    price, where = (
        view.catalog.pricing.monthly(facts.price),
        f" in {facts.pool}" if facts.pool else "",
    )
    return f"{facts.type_text}{where}, {price.number} {price.pricing.currency} a month"


def described(view: ClusterView, name: str) -> str:
    return f"{name} ({facts_text(view, name)})"


def leaving_table(savings: Savings) -> list[tuple[str, ...]]:
    """The headings, and then the dearest node first."""
    leaving = [(each, fate) for fate, removals in fates(savings).items() for each in removals]
    leaving.sort(key=lambda pair: -pair[0].price)
    rows = [(*node_cells(savings.view, each.node), fate) for each, fate in leaving]
    return [(*node_headers(savings.view, "NODE"), ""), *rows]
