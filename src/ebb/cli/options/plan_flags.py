"""The flags that say what a plan may do."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from ebb.model.spec import selectors
    from ebb.moves.consolidation.options import PlanOptions

Nodes = Annotated[
    list[str] | None,
    Option("--node", metavar="NAME", help="Only this node, however busy. Repeatable."),
]
Selector = Annotated[
    str, Option("--selector", "-l", metavar="LABELS", help="Only the nodes that match.")
]
Threshold = Annotated[
    str | None, Option(metavar="SHARE", help="Keep nodes with more requested, as 50% or 0.5.")
]
Headroom = Annotated[
    str | None, Option(metavar="SHARE", help="Keep this much of the cpu and memory free.")
]
MaxNodes = Annotated[int | None, Option(min=0, help="Remove at most this many.")]
MinPerPool = Annotated[int, Option(min=0, help="Leave this many nodes in each pool.")]
MinPerZone = Annotated[int, Option(min=0, help="Leave this many nodes in each zone.")]
PoolLabel = Annotated[
    str | None, Option(metavar="KEY", help="The label that names a node's pool, if unusual.")
]
AllowPending = Annotated[
    bool, Option("--allow-pending", help="Include nodes whose pods wait until the Node is deleted.")
]


class Minimize(StrEnum):
    """The values of --minimize."""

    COST = "cost"
    NODES = "nodes"


Objective = Annotated[
    Minimize, Option("--minimize", help="Save the most money, or the most nodes.")
]


def parse_labels(text: str, flag: str) -> "selectors.Selector":
    from ebb.errors import InputError
    from ebb.model.spec.selectors import parse_selector

    try:
        return parse_selector(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error


def plan_options(
    *,
    nodes: list[str] | None,
    selector: str,
    threshold: str | None,
    headroom: str | None,
    max_nodes: int | None,
    min_per_pool: int,
    min_per_zone: int,
    pool_label: str | None,
    allow_pending: bool,
    minimize: Minimize,
) -> "PlanOptions":
    from ebb.model.markers import POOL_LABELS
    from ebb.moves.consolidation import options
    from ebb.moves.consolidation.options import PlanOptions, parse_share

    return PlanOptions(
        nodes=tuple(name.removeprefix("node/") for each in nodes or () for name in each.split(",")),
        selector=parse_labels(selector, "--selector"),
        threshold=None if threshold is None else parse_share(threshold, "--threshold"),
        headroom=parse_share(headroom or "0", "--headroom"),
        max_nodes=max_nodes,
        min_per_pool=min_per_pool,
        min_per_zone=min_per_zone,
        pool_labels=(pool_label,) if pool_label else POOL_LABELS,
        allow_pending=allow_pending,
        objective=options.Objective(minimize),
    )
