"""One right node ahead of a rise, in place of the small ones that a trickle of pods would get."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from ebb.capacity.forecast.demand import DemandForecast
from ebb.capacity.replacement.chooser import typical_pod
from ebb.capacity.replacement.menu import Menu, Menus, Placeholder
from ebb.capacity.replacement.ordering import HOLD_SECONDS, Ledger
from ebb.capacity.replacement.search import pods_that_fit
from ebb.capacity.room import Amounts, Capacity
from ebb.model.node_kinds import is_spot
from ebb.model.node_removal import was_emptied
from ebb.model.node_usage import SIZED, must_move
from ebb.model.objects import Node
from ebb.moves.view import ClusterView

# A node must be there before the pass after this one could have got it.
_START_UP_SECONDS = 90
# Pods are not all of the typical size, and do not come evenly to the zones.
_SPARE_PODS = 2
# Karpenter ends a batch of Pending pods after a second without a new one.
_BATCH_SECONDS, _BATCHES_SEEN = 1, 7
_MIN_AGREEING = 0.7
_MIN_SAVING, _MIN_ESTIMATED_SAVING = 0.05, 0.15
# A node's real room may be less than the list says.
_REQUESTED_SHARE = 0.8


def orders_for_a_rise(
    view: ClusterView, forecast: DemandForecast, is_wanted: Callable[[Node], bool]
) -> Iterator[Placeholder]:
    """At most one for each pool and zone."""
    capacity, menus, ledger = Capacity(view), Menus(view), Ledger(view)
    members: dict[tuple[Hashable, str | None], list[Node]] = {}
    for name in sorted(capacity.keys):
        node = view.cluster.nodes[name]
        members.setdefault((capacity.keys[name].pool, node.zone), []).append(node)
    room = ledger.room
    for (pool, _), nodes in members.items():
        if pool not in capacity.pools or not forecast.is_rising(pool):
            continue
        example = _example(view, capacity, [node for node in nodes if is_wanted(node)])
        if room < 1 or example is None or not ledger.may_order(example):
            continue
        typical = typical_pod(capacity.pools[pool].requested)
        zones = len({key.zone for key in capacity.groups if key.pool == pool})
        rises = (forecast.paths(pool) / typical)[..., :2].mean(axis=-1) / zones
        short = rises - _free_pods(view, capacity, nodes, typical)
        if _is_about_to_fill(view, short, forecast.step):
            pods = list(filter(must_move, view.cluster.pods_by_node[example.name].values()))
            menu = menus.of(example, pods, ledger.avoided_types(example))
            together = _pods_that_come_together(view) / zones
            if placeholder := _best_node(menu, short.mean(axis=0), typical, together):
                room -= 1
                yield placeholder


def _example(view: ClusterView, capacity: Capacity, nodes: list[Node]) -> Node | None:
    """The newest node shows what the autoscaler buys for the pods that are coming."""
    occupied = [node for node in nodes if node.name in capacity.offers and capacity.loads[node.name][2]]
    removable = [node for node in occupied if not view.autoscalers.why_never_removed(node)]
    return max(removable, key=lambda node: (node.created or 0, is_spot(node)), default=None)


def _free_pods(view: ClusterView, capacity: Capacity, nodes: list[Node], typical: Amounts) -> float:
    """A node that ebb has emptied is given back when pods need it, so its room counts too."""
    free = 0.0
    for node in nodes:
        if node.name in capacity.offers:
            room = capacity.offers[node.name]
        elif not node.cordoned and (not view.is_going(node) or was_emptied(view.cluster, node)):
            room = np.array([node.allocatable.get(name, 0) for name in SIZED], dtype=float)
        else:
            continue
        free += max(int(((room - capacity.loads[node.name]) / typical).min()), 0)
    return free


def _is_about_to_fill(view: ClusterView, short: Amounts, step: float) -> bool:
    """`short` has, by path and step, the pods for which the zone would have no room."""
    soon = (view.settings.loops.interval_seconds + _START_UP_SECONDS) / step
    if short[:, : int(soon) + 2].max(axis=1).mean() <= -_SPARE_PODS:
        return False
    is_needed_in_time = short[:, : int(HOLD_SECONDS / step) + 1].max(axis=1) >= 1
    return bool(is_needed_in_time.mean() >= _MIN_AGREEING)


def _pods_that_come_together(view: ClusterView) -> float:
    """The usual size of the last few batches that the autoscaler would have seen."""
    pods = filter(must_move, view.cluster.pods.values())
    times = np.sort([pod.created or 0 for pod in pods])
    ends = np.flatnonzero(np.diff(times, append=np.inf) > _BATCH_SECONDS)
    return float(np.median(np.diff(ends, prepend=-1)[-_BATCHES_SEEN:]))


def _best_node(
    menu: Menu, short: Amounts, typical: Amounts, together: float
) -> Placeholder | None:
    """The one that costs least for each pod and hour, if that beats the autoscaler's own choice."""
    holds = pods_that_fit(menu.rooms, typical)
    if not (holds > 0).any():
        return None
    first = int((short > 0).argmax())
    unit_prices = []
    for pods, price in zip(holds, menu.prices, strict=True):
        # It stays until demand has fallen well below where it was needed.
        is_over = short[first:] < -min(pods / 2, _SPARE_PODS)
        end = first + (int(is_over.argmax()) if is_over.any() else len(is_over))
        unit_prices.append(price * max(end, 1) / max(short[:end].clip(0, pods).sum(), 1e-9))
    # The autoscaler buys the cheapest node that holds a batch, and batches vary.
    fits = (menu.rooms / typical).min(axis=1)
    batch = max(together, 1)
    usual = [int((fits >= pods).argmax()) for pods in (batch, batch + 1) if fits.max() >= pods]
    # A pool near its limit keeps the rest for pods that are really there.
    allowed = menu.within_limits(2 * np.eye(len(holds)))
    best = int(np.where(allowed, unit_prices, np.inf).argmin())
    if not usual or best in usual or not allowed[best]:
        return None
    offering = menu.choices[best]
    margin = _MIN_ESTIMATED_SAVING if offering.type.is_estimate else _MIN_SAVING
    leeway = (1 - margin) * menu.prices[usual].sum() / holds[usual].sum() / unit_prices[best]
    if leeway < 1:
        return None
    size = _REQUESTED_SHARE * np.minimum(menu.rooms[best], (holds[best] + 0.5) * typical)
    return menu.placeholder(offering, size, offering.type.price * leeway)
