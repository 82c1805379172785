"""Turns an order into deletion costs, with as few writes as possible."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ebb.model.deletion_cost import COST_LIMIT, CostMark, effective_cost, has_foreign_cost, own_mark
from ebb.model.objects import Pod
from ebb.steering.stock import health

_FIRST_VICTIM_COST = -10_000
_WIDEST_GAP = 4096
_ROOM_PER_POD = 8

Changes = list[tuple[Pod, CostMark | None]]
"""What to write on each pod, in order. None removes ebb's cost."""


def victim_costs(
    pods: Sequence[Pod], victims: Sequence[Pod], earlier: Mapping[str, CostMark], until: float
) -> Changes:
    """Ascending costs below 0, so that victims go before every pod without a cost.

    `earlier` are the earlier steps' marks that still hold. They are not written again.
    """
    fresh = [pod for pod in victims if not has_foreign_cost(pod) and pod.key not in earlier]
    before = [earlier[pod.key].cost for pod in victims if pod.key in earlier]
    before += [effective_cost(pod) for pod in victims if has_foreign_cost(pod)]
    first = max([_FIRST_VICTIM_COST, *(cost + 1 for cost in before if cost < 0)])
    # If the costs do not fit after the earlier ones, they overlap. The same pods still go.
    first = max(min(first, -len(fresh)), -COST_LIMIT)
    changes: Changes = [(pod, CostMark(first + index, until)) for index, pod in enumerate(fresh)]

    # A survivor's leftover cost must not put it before a victim.
    costs = {key: mark.cost for key, mark in earlier.items()}
    costs |= {pod.key: first + index for index, pod in enumerate(fresh)}
    highest: dict[object, int] = {}
    for pod in victims:
        cost = costs.get(pod.key, effective_cost(pod))
        highest[health(pod)] = max(cost, highest.get(health(pod), cost))
    chosen = {pod.key for pod in victims}
    for pod in pods:
        mark = own_mark(pod)
        if mark and pod.key not in chosen and mark.cost <= highest.get(health(pod), mark.cost - 1):
            changes.insert(0, (pod, None))
    return changes


def standing_range(pods: Sequence[Pod], count: int) -> range:
    """Where `count` standing costs can lie: after other people's negative ones, before the rest.

    Above 0 if there is room, so that a pod too new to have a cost goes first. That undoes the
    last scale-up, and so returns to a state that was good.
    """
    foreign = [effective_cost(pod) for pod in pods if has_foreign_cost(pod)]
    low = max([-COST_LIMIT, *(cost + 1 for cost in foreign if cost < 0)])
    stop = min([COST_LIMIT + 1, *(cost for cost in foreign if cost >= 0)])
    return range(1, stop) if stop > _ROOM_PER_POD * count else range(low, stop)


def standing_costs(order: Sequence[Pod], allowed: range) -> Changes:
    """Sparse ascending costs that keep as many of the present ones as can stay in order."""
    if len(allowed) < len(order):
        raise ValueError(f"{len(order)} costs do not fit in {allowed}")
    marks = [own_mark(pod) for pod in order]
    kept = _keepable([mark.cost if mark and not mark.until else None for mark in marks], allowed)
    anchors = [(-1, allowed.start - 1), *kept, (len(order), allowed.stop)]
    changes: Changes = []
    for (left, low), (right, high) in pairwise(anchors):
        steps = right - left
        gap = (high - low) // steps
        at_front, at_back = left == -1, right == len(order)
        if at_front or at_back:
            # The ends keep room for later pods.
            gap = min(_WIDEST_GAP, max(1, gap // 2))
        unused = high - low - gap * steps
        # The unused values stay at the open end. With two open ends or none, the costs are centred.
        base = low
        if at_front == at_back:
            base += unused // 2
        elif at_front:
            base += unused
        changes += ((order[left + step], CostMark(base + gap * step)) for step in range(1, steps))
    return changes


def _keepable(costs: Sequence[int | None], allowed: range) -> list[tuple[int, int]]:
    """The most (position, cost) pairs that ascend with room for the positions between them.

    There is room exactly if cost - position never falls, so this is a longest non-decreasing
    subsequence.
    """
    tails: list[int] = []
    tail_positions: list[int] = []
    previous: dict[int, int | None] = {}
    for position, cost in enumerate(costs):
        if cost is None or not allowed.start <= cost - position <= allowed.stop - len(costs):
            continue
        length = bisect_right(tails, cost - position)
        previous[position] = tail_positions[length - 1] if length else None
        tails[length : length + 1] = [cost - position]
        tail_positions[length : length + 1] = [position]
    kept = []
    at = tail_positions[-1] if tail_positions else None
    while at is not None:
        kept.append((at, costs[at] or 0))
        at = previous[at]
    return kept[::-1]
