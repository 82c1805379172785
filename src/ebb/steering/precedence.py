"""Tier 0: what is settled before any plugin is asked."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ebb.model.deletion_cost import effective_cost, has_foreign_cost
from ebb.model.objects import Pod, Workload
from ebb.model.reasons import Code, Reason
from ebb.steering.stock import health, health_reason

_FOREIGN_FIRST, _CHOSEN, _WARMING_UP, _ORDINARY, _FOREIGN_LAST = range(5)


class PrecedenceGroup(NamedTuple):
    """Pods that all go before any pod of the next group."""

    pods: list[Pod]
    steerable: bool
    """False if they share someone else's cost, so that the stock rules order them."""
    reasons: tuple[Reason, ...]


def available_at(pod: Pod, replica_set: Workload) -> float:
    """When a Ready pod has been so for minReadySeconds."""
    wait = replica_set.min_ready_seconds
    return pod.ready_since + wait if wait and pod.ready_since is not None else 0


def precedence_groups(
    pods: Sequence[Pod], replica_set: Workload, chosen: Mapping[str, int], now: float
) -> list[PrecedenceGroup]:
    """`chosen` holds the costs of the victims of earlier steps, which may be going already."""

    def place(pod: Pod) -> tuple[tuple[bool, int, bool], int, int]:
        if has_foreign_cost(pod):
            # ebb's victims get costs below 0, so someone else's 0 comes after them.
            cost = effective_cost(pod)
            return health(pod), _FOREIGN_FIRST if cost < 0 else _FOREIGN_LAST, cost
        if pod.key in chosen:
            return health(pod), _CHOSEN, chosen[pod.key]
        warming_up = pod.ready and available_at(pod, replica_set) > now
        return health(pod), _WARMING_UP if warming_up else _ORDINARY, 0

    places = {pod.key: place(pod) for pod in pods}
    ordered = sorted(pods, key=lambda pod: places[pod.key])
    result = []
    for (_, kind, cost), members in groupby(ordered, key=lambda pod: places[pod.key]):
        peers = list(members)
        reasons = (health_reason(peers[0]), _reason(kind, cost, replica_set))
        steerable = kind not in (_FOREIGN_FIRST, _FOREIGN_LAST)
        result.append(PrecedenceGroup(peers, steerable, tuple(filter(None, reasons))))
    return result


def _reason(kind: int, cost: int, replica_set: Workload) -> Reason | None:
    if kind in (_FOREIGN_FIRST, _FOREIGN_LAST):
        return Reason(Code.FOREIGN_COST, f"someone else set its deletion cost to {cost}")
    if kind == _CHOSEN:
        return Reason(Code.ALREADY_CHOSEN, "an earlier step of this scale-down chose it")
    if kind == _WARMING_UP:
        wait = replica_set.min_ready_seconds
        return Reason(
            Code.NOT_AVAILABLE, f"it has been Ready for less than minReadySeconds ({wait})"
        )
    return None
