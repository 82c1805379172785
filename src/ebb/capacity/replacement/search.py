"""The swaps that pay by their sums: some nodes of one zone, for the best mix of a few new ones.

The nodes stand in the order of what they waste. Each run from the top of that order, and each of
the first nodes alone, is set against every mix.

A swap saves in two ways. A better type saves for as long as the pods stay. Giving up free room
saves only until demand moves: a rise would have filled that room, and a fall freed a whole node.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ebb.capacity.replacement.menu import Menu, Placeholder, extra_requests
from ebb.capacity.room import Amounts
from ebb.model.objects import Node, Pod, size_of
from ebb.moves.consolidation.batch import MAX_PODS
from ebb.scheduling.node_table import Mask

MAX_NEW_NODES = 3
_MAX_OLD_NODES, _TRIED_ALONE = 60, 6
# From the order until the last pod has moved. The old nodes' autoscaler then takes its own time.
_MOVING_SECONDS = 300


class Candidate(NamedTuple):
    """A node that may be replaced."""

    node: Node
    pods: list[Pod]
    load: Amounts
    room: Amounts
    price: float
    is_estimate: bool
    lasts: float
    """The seconds for which its pods are expected to stay."""
    cost_of_moves: float
    """In the units of `price` times seconds."""


class Surroundings(NamedTuple):
    """What the search needs to know of the pool, and of the zone's other nodes."""

    typical_pod: Amounts
    spare_pods: float
    """How many of those the zone's staying nodes have room for."""
    steady_for: Callable[[Amounts], Amounts]
    """The seconds until demand has risen or fallen by so many pods."""
    removal_delay: float


class Swap(NamedTuple):
    """Nodes that cheaper ones can replace."""

    nodes: list[str]
    add: list[Placeholder]
    saving: float
    """For an hour."""
    least_saving: float
    """With less than this, it would not pay."""
    gain: float


def wasteful(menu: Menu, nodes: Sequence[Candidate], around: Surroundings) -> list[Candidate]:
    """Those that a perfect packing would beat by more than their moves cost, the worst first."""
    if not menu.choices:
        return []
    typical = around.typical_pod
    loads, rooms = (
        np.array([getattr(each, field) for each in nodes]) for field in ("load", "room")
    )
    rate = _best_rate(menu, typical)
    alone = (menu.prices * (loads[:, None] / menu.rooms.clip(1)).max(axis=-1)).min(axis=-1)
    size = (loads / typical)[:, :2].mean(axis=-1)
    free = (pods_that_fit(rooms, typical) - size).clip(0)
    lasts = np.array([each.lasts for each in nodes])
    waste = [each.price for each in nodes] - np.minimum(alone, rate * size)
    in_room = np.minimum(rate * free, waste)
    saved = (waste - in_room) * lasts + in_room * np.minimum(around.steady_for(free), lasts)
    merit = saved - [each.cost_of_moves for each in nodes]
    order = np.argsort(-merit / size.clip(0.1), kind="stable")
    return [nodes[index] for index in order if merit[index] > 0]


def find_swaps(menu: Menu, nodes: Sequence[Candidate], around: Surroundings) -> list[Swap]:
    """The best first, and then others, in case it is too tight or the pods' rules forbid it."""
    pods_so_far = np.cumsum([len(each.pods) for each in nodes])
    nodes = nodes[: min(max(int((pods_so_far <= MAX_PODS).sum()), 1), _MAX_OLD_NODES)]
    runs = np.tri(len(nodes))
    sets = np.concatenate([runs, np.eye(len(nodes))[1:_TRIED_ALONE]])
    found: dict[tuple[int, int], Swap] = {}
    for spare_pods in dict.fromkeys((around.spare_pods, 0)):
        table = _Table(menu, nodes, sets, around._replace(spare_pods=spare_pods))
        old_counts, new_counts = sets.sum(axis=1)[:, None], table.mixes.sum(axis=1)
        ladder = [table.fits_if_sorted, table.fits_as_mixed, table.fits_with_ease]
        if not spare_pods:
            fewer = old_counts <= len(nodes) // 3
            ladder += [table.fits_as_mixed & (new_counts >= count) for count in (2, MAX_NEW_NODES)]
            ladder += [table.fits_with_ease & fewer, table.fits_as_mixed & (old_counts == 1)]
            ladder += [table.fits_with_ease & (old_counts == 1)]
        for best in filter(None, map(table.best, ladder)):
            found[best] = table.swap(*best)
    return sorted(found.values(), key=lambda swap: (-swap.gain, swap.nodes, len(swap.add)))


def least_saving(is_estimate: bool) -> float:
    """As a share of the price. Less is not worth the risk, and an estimate can be well off."""
    return 0.15 if is_estimate else 0.05


def typical_pod(requested: Amounts) -> Amounts:
    return np.array((requested / max(requested[2], 1)).clip(1))


def pods_that_fit(free: Amounts, typical_pod: Amounts) -> Amounts:
    """Pods come whole, so on average half a pod's room is lost on each node."""
    return np.array(((free / typical_pod).min(axis=-1) - 0.5).clip(0))


def _best_rate(menu: Menu, typical_pod: Amounts) -> float:
    """The lowest price of room for one typical pod."""
    return float((menu.prices / pods_that_fit(menu.rooms, typical_pod).clip(1e-9)).min())


@cache
def _mixes(choices: int) -> Amounts:
    """A row for each mix of new nodes, with the count of each choice. The fewest nodes first."""
    picks = (
        pick
        for count in range(1, MAX_NEW_NODES + 1)
        for pick in combinations_with_replacement(range(choices), count)
    )
    return np.array([np.bincount(pick, minlength=choices) for pick in picks], dtype=float)


class _Table:
    """What each mix of new nodes would gain in place of each set of old ones."""

    def __init__(
        self, menu: Menu, nodes: Sequence[Candidate], sets: Amounts, around: Surroundings
    ) -> None:
        self._menu, self._nodes, self._sets = menu, nodes, sets
        self.mixes = mixes = _mixes(len(menu.choices))
        typical = around.typical_pod

        def each(field: str) -> Amounts:
            return np.array([getattr(node, field) for node in nodes], dtype=float)

        largest = (sets[..., None] * [_largest(node.pods) for node in nodes]).max(axis=1)
        load = sets @ each("load")
        # The staying nodes take their share of the pods, whatever their shape.
        stay = around.spare_pods / (load / typical).max(axis=-1).clip(1e-9)
        self._need = np.maximum(load * (1 - stay[:, None]), largest)
        # Pods come whole, so room that is less than their common measure is of no use.
        grain = np.gcd.reduce([size_of([pod]) for node in nodes for pod in node.pods]).clip(1)
        rooms, need = menu.rooms // grain * grain, self._need[:, None].clip(1)

        def share_held(room: Amounts) -> Amounts:
            return np.array((room[None] / need).min(axis=-1) @ mixes.T + 1e-9)

        self.fits_if_sorted = ((mixes @ rooms)[None] >= self._need[:, None]).all(axis=-1)
        """If each pod goes to the type of node that suits its shape."""
        self.fits_as_mixed = share_held(rooms) >= 1
        """If every node gets the same mix of pods, which is what the scheduler tends to."""
        self.fits_with_ease = share_held((rooms - typical).clip(0)) >= 1
        has_largest = (menu.rooms[None] >= largest[:, None]).all(axis=-1) @ mixes.T > 0
        # A pod may use memory up to its limit, on whichever of the new nodes it lands.
        self._limit = (sets * [_memory_limit(node.pods) for node in nodes]).max(axis=1)
        is_too_small = (menu.rooms[None, :, 1] < self._limit[:, None]) @ mixes.T > 0
        is_possible = has_largest & ~is_too_small & menu.within_limits(mixes)

        old_price, new_price = sets @ each("price"), mixes @ menu.prices
        lasts = sets @ (each("lasts") * each("price")) / old_price
        old_room = sets @ pods_that_fit(each("room"), typical)
        room_lost = old_room[:, None] - mixes @ pods_that_fit(menu.rooms, typical)
        lasts = lasts.clip(1)[:, None]
        passing = lasts - np.minimum(around.steady_for(abs(room_lost)), lasts)
        lost_again = _best_rate(menu, typical) * room_lost * passing
        overlap = _MOVING_SECONDS * new_price + around.removal_delay * old_price[:, None]
        breaks_even = (lost_again + overlap + (sets @ each("cost_of_moves"))[:, None]) / lasts

        guessed = mixes @ [offering.type.is_estimate for offering in menu.choices]
        is_estimate = (sets @ each("is_estimate"))[:, None] + guessed > 0
        margin = np.where(is_estimate, least_saving(True), least_saving(False)) * old_price[:, None]
        self._saving = old_price[:, None] - new_price
        self._least = np.maximum(breaks_even, margin)
        gain = (self._saving - breaks_even) * lasts
        self._gain = np.where(is_possible & (self._saving >= self._least), gain, 0)

    def best(self, allowed: Mask) -> tuple[int, int] | None:
        gain = np.where(allowed, self._gain, 0)
        old, new = np.unravel_index(gain.round(6).argmax(), gain.shape)
        return (int(old), int(new)) if gain[old, new] > 0 else None

    def swap(self, old: int, new: int) -> Swap:
        menu, saving, least = self._menu, self._saving[old, new], self._least[old, new]
        nodes = [self._nodes[index] for index in np.flatnonzero(self._sets[old]).tolist()]
        picks = np.repeat(np.arange(len(menu.choices)), self.mixes[new].astype(int))[::-1]
        shares = menu.rooms[picks] / menu.rooms[picks].sum(axis=0).clip(1)
        # A dearer type will do as well, as long as the whole swap still pays.
        leeway = 1 + (saving - least) / menu.prices[picks].sum()
        extras = extra_requests([pod for node in nodes for pod in node.pods])
        add = []
        for pick, share in zip(picks.tolist(), shares, strict=True):
            offering = menu.choices[pick]
            offered = offering.type.allocatable
            own = {
                name: min(-(-amount // len(picks)), offered[name])
                for name, amount in extras.items()
            }
            size = np.maximum(self._need[old] * share, [0, self._limit[old], 0])
            add.append(menu.placeholder(offering, size, offering.type.price * leeway, own))
        names = [node.node.name for node in nodes]
        return Swap(names, add, float(saving), float(least), float(self._gain[old, new]))


def _memory_limit(pods: Sequence[Pod]) -> int:
    return max(pod.shape.limits.get("memory", 0) for pod in pods)


def _largest(pods: Sequence[Pod]) -> list[int]:
    return [*(max(pod.requests.get(name, 0) for pod in pods) for name in ("cpu", "memory")), 1]
