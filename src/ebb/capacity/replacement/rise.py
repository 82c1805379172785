"""One right node ahead of a rise, in place of the small ones that a trickle of pods would get."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ebb.capacity.forecast.demand import DemandForecast
from ebb.capacity.replacement.menu import Menu, Menus, Placeholder
from ebb.capacity.replacement.ordering import HOLD_SECONDS, Ledger, place_of
from ebb.capacity.replacement.search import least_saving, pods_that_fit, typical_pod
from ebb.capacity.room import Amounts, Capacity
from ebb.model.node_removal import was_emptied
from ebb.model.node_usage import SIZED, must_move
from ebb.model.objects import Node
from ebb.model.orders import Purpose
from ebb.model.refs import Ref
from ebb.moves.view import ClusterView, NodeStanding

_START_UP_SECONDS = 90
# Pods are not all of the typical size, and do not come evenly to the zones.
_SPARE_PODS = 2
# ebb orders a node if this share of the paths needs it in time, and lets it go below the other.
_LIKELY, _UNLIKELY = 0.7, 0.3
# Karpenter ends a batch of Pending pods after a second without a new one.
_BATCH_SECONDS, _BATCHES_SEEN = 1, 7
# A node's real room may be less than the list says.
_REQUESTED_SHARE = 0.8


class _Zone(NamedTuple):
    """The nodes of one pool in one zone."""

    pool: Hashable
    nodes: list[Node]


class Rises:
    """Answers for one view."""

    def __init__(self, view: ClusterView, forecast: DemandForecast) -> None:
        self._view = view
        self._forecast = forecast
        self._capacity = capacity = Capacity(view)
        self._ledger = Ledger(view)
        zones: dict[Hashable, _Zone] = {}
        for name, key in sorted(capacity.keys.items()):
            if key.pool in capacity.pools:
                zone = zones.setdefault((key.pool, key.zone), _Zone(key.pool, []))
                zone.nodes.append(view.cluster.nodes[name])
        self._zones = list(zones.values())

    def to_order(self, is_wanted: Callable[[Node], bool]) -> Iterator[Placeholder]:
        """At most one for each pool and zone. Only a rise that has begun counts."""
        view, ledger, menus = self._view, self._ledger, Menus(self._view)
        room = ledger.room
        for zone in self._zones:
            if room < 1 or not self._forecast.is_rising(zone.pool):
                continue
            short = self._pods_without_room(zone)
            if not self._is_about_to_fill(short) or self._chance_of_need(short) < _LIKELY:
                continue
            example = self._newest(zone, is_wanted)
            if example is None or not ledger.may_order(example):
                continue
            pods = list(filter(must_move, view.cluster.pods_by_node[example.name].values()))
            menu = menus.of(example, pods, ledger.avoided_types(example))
            ahead = short.mean(axis=0)[: self._forecast.steps_trusted(zone.pool)]
            together = self._pods_that_come_together() / self._zones_of(zone.pool)
            # The pods that come before a second order could be there.
            unserved = ahead[: self._steps_to_get_a_node(passes=2)].max()
            if placeholder := _best_node(menu, ahead, unserved, self._typical_pod(zone), together):
                room -= 1
                yield placeholder

    def to_let_go(self) -> list[Ref]:
        """The orders for a rise that is no longer expected, or that an old node has taken."""
        opened = {
            job: each for job, each in self._ledger.open.items() if each.purpose is Purpose.RISE
        }
        needed = {
            place_of(node)
            for zone in (self._zones if opened else ())
            if self._chance_of_need(self._pods_without_room(zone)) >= _UNLIKELY
            for node in zone.nodes
        }
        unneeded = (
            job for job, each in opened.items() if (each.node_pool, each.zone) not in needed
        )
        return sorted({*unneeded, *self._ledger.misplaced})

    def _typical_pod(self, zone: _Zone) -> Amounts:
        return typical_pod(self._capacity.pools[zone.pool].requested)

    def _zones_of(self, pool: Hashable) -> int:
        return sum(zone.pool == pool for zone in self._zones)

    def _pods_without_room(self, zone: _Zone) -> Amounts:
        """In typical pods, by path and step. It is negative while there is room."""
        typical = self._typical_pod(zone)
        rises = (self._forecast.paths(zone.pool) / typical)[..., :2].mean(axis=-1)
        free = sum(max(int((self._free(node) / typical).min()), 0) for node in zone.nodes)
        return np.array(rises / self._zones_of(zone.pool) - free)

    def _free(self, node: Node) -> Amounts:
        """A starting node counts, and so does an emptied one, which ebb gives back when needed."""
        view, capacity = self._view, self._capacity
        load = capacity.loads[node.name]
        if node.name in capacity.offers:
            return capacity.offers[node.name] - load
        # Whether a node that is held for the rise is needed depends on the room without it.
        is_held = node.name in view.checks.ordered_nodes and not load[2]
        is_coming = view.standing(node) is NodeStanding.FOR_PENDING_PODS and not is_held
        if is_coming or was_emptied(view.cluster, node):
            return np.subtract([node.allocatable.get(name, 0) for name in SIZED], load)
        return np.zeros(3)

    def _is_about_to_fill(self, short: Amounts) -> bool:
        """Before the next pass could have got a node."""
        soon = short[:, : self._steps_to_get_a_node(passes=1)]
        return bool(soon.max(axis=1).mean() > -_SPARE_PODS)

    def _steps_to_get_a_node(self, passes: int) -> int:
        seconds = passes * self._view.settings.loops.interval_seconds + _START_UP_SECONDS
        return math.ceil(seconds / self._forecast.step) + 1

    def _chance_of_need(self, short: Amounts) -> float:
        while_held = short[:, : int(HOLD_SECONDS / self._forecast.step) + 1]
        return float((while_held.max(axis=1) >= 1).mean())

    def _newest(self, zone: _Zone, is_wanted: Callable[[Node], bool]) -> Node | None:
        """It shows what the autoscaler buys for the pods that are coming."""
        capacity, autoscalers = self._capacity, self._view.autoscalers
        for node in sorted(zone.nodes, key=lambda node: -(node.created or 0)):
            is_occupied = node.name in capacity.offers and capacity.loads[node.name][2]
            if is_occupied and not autoscalers.why_never_removed(node) and is_wanted(node):
                return node
        return None

    def _pods_that_come_together(self) -> float:
        """The usual size of the last few batches that the autoscaler would have seen."""
        pods = filter(must_move, self._view.cluster.pods.values())
        times = np.sort([pod.created or 0 for pod in pods])
        ends = np.flatnonzero(np.diff(times, append=np.inf) > _BATCH_SECONDS)
        return float(np.median(np.diff(ends, prepend=-1)[-_BATCHES_SEEN:]))


def _best_node(
    menu: Menu, short: Amounts, unserved: float, typical: Amounts, together: float
) -> Placeholder | None:
    """The one that costs least for each pod and hour, if that beats the autoscaler's own choice."""
    holds = pods_that_fit(menu.rooms, typical)
    # The autoscaler buys the cheapest node that holds a batch, and batches vary.
    fits, batch = (menu.rooms / typical).min(axis=1), max(together, 1)
    usual = [int((fits >= pods).argmax()) for pods in (batch, batch + 1) if (fits >= pods).any()]
    if not usual:
        return None
    # A pool near its limit keeps the rest for pods that are really there.
    allowed = menu.within_limits(2 * np.eye(len(holds)))
    usual_price = menu.prices[usual].sum() / holds[usual].sum()
    # What a small node cannot take before the next is there goes to the autoscaler's nodes.
    served, all_pods = _mean_pods(short, holds), _mean_pods(short, holds.clip(unserved))
    unit_prices = (menu.prices + usual_price * (all_pods - served)) / all_pods
    best = int(np.where(allowed, unit_prices, np.inf).argmin())
    offering = menu.choices[best]
    most_price = (1 - least_saving(offering.type.is_estimate)) * usual_price * served[best]
    if best in usual or not allowed[best] or offering.type.price > most_price:
        return None
    size = _REQUESTED_SHARE * np.minimum(menu.rooms[best], (holds[best] + 0.5) * typical)
    return menu.placeholder(offering, size, most_price, {})


def _mean_pods(short: Amounts, holds: Amounts) -> Amounts:
    """On a node of each size, from now until demand has fallen well below where it was needed."""
    first = int((short > 0).argmax())
    is_over = short[first:] < -_SPARE_PODS
    end = first + (int(is_over.argmax()) if is_over.any() else len(is_over))
    return np.array(short[: max(end, 1), None].clip(0, holds).mean(axis=0).clip(1e-9))
