"""The flags that say what a plan may do. `ebb plan` and `ebb consolidate` both take them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from ebb.model.spec import selectors
    from ebb.moves.consolidation.options import PlanOptions

Selector = Annotated[
    str, Option("--selector", "-l", metavar="LABELS", help="Only the nodes that match.")
]


class Minimize(StrEnum):
    """The values of --minimize."""

    COST = "cost"
    NODES = "nodes"


def parse_labels(text: str, flag: str) -> "selectors.Selector":
    from ebb.errors import InputError
    from ebb.model.spec.selectors import parse_selector

    try:
        return parse_selector(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error


@dataclass
class PlanFlags:
    """The flags as the user gave them."""

    nodes: Annotated[
        list[str] | None,
        Option("--node", metavar="NAME", help="Only this node, however busy. Repeatable."),
    ] = None
    selector: Selector = ""
    threshold: Annotated[
        str | None, Option(metavar="SHARE", help="Keep nodes with more requested, as 50% or 0.5.")
    ] = None
    headroom: Annotated[
        str | None, Option(metavar="SHARE", help="Keep this much of the cpu and memory free.")
    ] = None
    max_nodes: Annotated[int | None, Option(min=0, help="Remove at most this many.")] = None
    min_per_pool: Annotated[int, Option(min=0, help="Leave this many nodes in each pool.")] = 0
    min_per_zone: Annotated[int, Option(min=0, help="Leave this many nodes in each zone.")] = 0
    pool_label: Annotated[
        str | None, Option(metavar="KEY", help="The label that names a node's pool, if unusual.")
    ] = None
    allow_pending: Annotated[
        bool,
        Option("--allow-pending", help="Include nodes whose pods wait until the Node is deleted."),
    ] = False
    minimize: Annotated[
        Minimize, Option("--minimize", help="Save the most money, or the most nodes.")
    ] = Minimize.COST

    def options(self) -> "PlanOptions":
        from ebb.model.markers import POOL_LABELS
        from ebb.moves.consolidation.options import Objective, PlanOptions, parse_share

        names = (name for each in self.nodes or () for name in each.split(","))
        threshold = self.threshold
        return PlanOptions(
            nodes=tuple(name.removeprefix("node/") for name in names),
            selector=parse_labels(self.selector, "--selector"),
            threshold=None if threshold is None else parse_share(threshold, "--threshold"),
            headroom=parse_share(self.headroom or "0", "--headroom"),
            max_nodes=self.max_nodes,
            min_per_pool=self.min_per_pool,
            min_per_zone=self.min_per_zone,
            pool_labels=(self.pool_label,) if self.pool_label else POOL_LABELS,
            allow_pending=self.allow_pending,
            objective=Objective(self.minimize),
        )
