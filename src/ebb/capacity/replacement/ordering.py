"""When ebb may order a node, so that no fault can make it buy in a loop."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from ebb.autoscalers import karpenter
from ebb.capacity.replacement.menu import Placeholder
from ebb.model.cluster import Cluster
from ebb.model.markers import NODE_POOL, PLACEHOLDER_NAMESPACES
from ebb.model.node_kinds import is_starting, is_uninitialized
from ebb.model.node_removal import is_empty
from ebb.model.node_state import NodePool
from ebb.model.objects import Node
from ebb.model.orders import MAX_ON_ORDER, Order, Purpose, orders, placeholder_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.times import format_time
from ebb.moves.view import ClusterView

CANNOT_ORDER = Reason(
    Code.CANNOT_ORDER,
    "ebb only removes nodes, and replaces none with cheaper ones, because it may not make "
    f"placeholders. That takes the rights to create, patch and delete Jobs in "
    f"{PLACEHOLDER_NAMESPACES[0]}",
)
HOLD_SECONDS = 1800
"""How long a node that was ordered for a rise waits for its first pod."""

_SMALLEST_NODE = 2000
"""In millicores."""

_Place = tuple[str, str]
"""A NodePool, if there is one, and a zone."""


def place_of(node: Node) -> _Place:
    return node.labels.get(NODE_POOL, ""), node.zone or ""


def order_for(placeholder: Placeholder, purpose: Purpose, now: float, seconds: float) -> Order:
    offering = placeholder.offering
    return Order(purpose, *place_of(offering.node("")), offering.type.name, now, now + seconds)


class Ledger:
    """The orders in the cluster: those that are open, and those that came to nothing."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self.open: dict[Ref, Order] = {}
        self.fulfilled: list[Ref] = []
        """Pods have come to a node that was ordered for a rise. Its Job can go."""
        self.misplaced: list[Ref] = []
        """A node that was there already has taken the placeholder, which only wastes its room."""
        self._failed: defaultdict[_Place, list[Order]] = defaultdict(list)
        for job, order in orders(view.cluster).items():
            self._enter(job, order)
        self._stuck = {
            place_of(node)[0]: node.name
            for node in view.cluster.nodes.values()
            if is_uninitialized(node) and not is_starting(view.cluster, node, view.now)
        }

    def may_order(self, like: Node) -> bool:
        """One order at a time in each place."""
        place = place_of(like)
        if place[0] in self._stuck or any(_place(each) == place for each in self.open.values()):
            return False
        return self._view.now >= self._paused_until(place)

    def warnings(self) -> Iterator[Reason]:
        for pool, node in sorted(self._stuck.items()):
            said = f"ebb orders no node from NodePool {pool} while {node} has not started. "
            yield Reason(Code.CANNOT_ORDER, f"{said}Mend or delete it", (f"Node/{node}",))
        cluster = self._view.cluster
        for stated in cluster.every(NodePool):
            room = karpenter.room_under_limits(cluster, stated)
            if room.get("cpu", math.inf) < _SMALLEST_NODE or room.get("nodes", 1) < 1:
                said = f"NodePool {stated.ref.name} is at its limit, so ebb can order no node there"
                yield Reason(Code.CANNOT_ORDER, said, (str(stated.ref),))
        for place in sorted(self._failed):
            if (until := self._paused_until(place)) > self._view.now:
                where = " ".join(filter(None, place)) or "this cluster"
                said = f"an order for a node in {where} came to nothing, so ebb orders none there"
                yield Reason(Code.CANNOT_ORDER, f"{said} before {format_time(until)}")

    def _paused_until(self, place: _Place) -> float:
        """Each try that has failed doubles the pause. The nodes of one swap are one try."""
        tries = {order.since for order in self._failed.get(place, ())}
        pause = self._view.settings.loops.back_off_seconds * 2 ** (len(tries) - 1)
        return float(max(tries) + pause) if tries else 0

    @property
    def room(self) -> int:
        """How many more nodes may be on order."""
        return MAX_ON_ORDER - len(self.open)

    def avoided_types(self, like: Node) -> set[str]:
        """Those of two swaps that failed. One alone may just have been interrupted."""
        failed = self._failed.get(place_of(like), ())
        tries = {(each.node_type, each.since) for each in failed if each.purpose is Purpose.REPLACE}
        return {name for name, count in Counter(name for name, _ in tries).items() if count > 1}

    def _enter(self, job: Ref, order: Order) -> None:
        cluster = self._view.cluster
        pod = placeholder_of(cluster, job)
        if order.purpose is Purpose.RISE:
            node = cluster.nodes.get(pod.node_name) if pod else None
            if node and not is_new(node, order):
                self.misplaced.append(job)
            elif self._has_drawn_pods(order, node, is_gone=pod is None):
                self.fulfilled.append(job)
                return
        if pod and self._view.now < order.until:
            self.open[job] = order
        else:
            self._failed[_place(order)].append(order)

    def _has_drawn_pods(self, order: Order, node: Node | None, is_gone: bool) -> bool:
        cluster = self._view.cluster
        if node:
            return not is_empty(cluster, node)
        # A pod has preempted the placeholder, if a new node has pods while the order still stands.
        new = (each for each in cluster.nodes.values() if is_new(each, order))
        in_use = (each for each in new if not is_empty(cluster, each))
        is_in_time = is_gone and self._view.now < order.until
        return is_in_time and any(place_of(each) == _place(order) for each in in_use)


def swap_jobs(cluster: Cluster) -> list[Ref]:
    """Those whose placeholder is there for a swap."""
    for_swaps = (job for job, order in orders(cluster).items() if order.purpose is Purpose.REPLACE)
    return [job for job in for_swaps if placeholder_of(cluster, job)]


def is_new(node: Node, order: Order) -> bool:
    """Times are whole seconds."""
    return node.created is not None and node.created >= order.since - 1


def _place(order: Order) -> _Place:
    return order.node_pool, order.zone
