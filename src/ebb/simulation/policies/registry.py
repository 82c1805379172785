"""The policies by name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from ebb.errors import InputError
from ebb.model.schema import did_you_mean
from ebb.model.settings import Strategy
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.policies.alternatives import Descheduler, NodeRanking, ZoneCounter
from ebb.simulation.policies.consolidating import Consolidating
from ebb.simulation.policies.steering import Admission, Sheltering, Standing
from ebb.simulation.policies.stock import Stock
from ebb.simulation.setup import Setup


class Policy(NamedTuple):
    """A policy's description, and how to start it."""

    meaning: str
    start: Callable[[SimulatedCluster, Setup], Stock]
    is_ebb: bool = False


STOCK, TAINT, SHELTER, CONSOLIDATE = "stock", "ebb-taint", "ebb-shelter", "ebb-consolidate"
POLICIES = {
    STOCK: Policy("Kubernetes as it is", Stock),
    "zone-counter": Policy("a per-zone counter, written once on each pod", ZoneCounter),
    **{
        f"rank-{strategy}": Policy(
            f"node ranking alone, by {strategy}", partial(NodeRanking, strategy=strategy)
        )
        for strategy in Strategy
    },
    "descheduler": Policy("stock, with broken spreads mended by eviction", Descheduler),
    **{
        name: Policy(f"ebb in {meaning}", partial(mode, taints=name.endswith("taint")), is_ebb=True)
        for name, mode, meaning in (
            ("ebb-standing", Standing, "standing mode"),
            ("ebb-standing-taint", Standing, "standing mode, with the soft taint"),
            ("ebb", Admission, "admission mode"),
            ("ebb-taint", Admission, "admission mode, with the soft taint"),
        )
    },
    CONSOLIDATE: Policy(
        "ebb in admission mode, with the soft taint and drains", Consolidating, True
    ),
    SHELTER: Policy("ebb in admission mode, with the soft taint and shelter", Sheltering, True),
}


def policies_named(words: Iterable[str]) -> list[str]:
    """Stock always takes part, since the others are compared with it."""
    names = {word.strip() for each in words for word in each.split(",")}
    for name in sorted(names - {*POLICIES, "all"}):
        raise InputError(f"unknown policy {name!r}. {did_you_mean(name, [*POLICIES, 'all'])}")
    return [policy for policy in POLICIES if policy == STOCK or policy in names or "all" in names]
