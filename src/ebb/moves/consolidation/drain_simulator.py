"""Draining nodes in a what-if.

A set of nodes can go if, with all of them tainted, empty and still there, the scheduler's filters
accept each of their pods somewhere, one after another, and no pod that stays loses a required rule.
`attempt` decides that. `extend` is a quick guess at it for one node more, which `attempt` must
confirm, since a later node can undo what made an earlier move legal.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.limits import no_room
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.moving_pods import MovingPod, largest_first
from ebb.scheduling.no_place import why_no_place
from ebb.scheduling.placer import Placements, Placer
from ebb.scheduling.rules.staying import StayingRule, StayingRules


class RemovalSet(NamedTuple):
    """Nodes that can go together, and where their pods go."""

    nodes: list[int]
    places: Placements


class DrainAttempt(NamedTuple):
    """What came of trying a set of nodes."""

    places: Placements
    unplaced: list[MovingPod]
    breaches: list[tuple[StayingRule, Reason]]

    @property
    def works(self) -> bool:
        return not self.unplaced and not self.breaches


class DrainSimulator:
    """Empties sets of nodes on a layout, and places their pods."""

    def __init__(
        self,
        layout: Layout,
        staying: StayingRules,
        moving_pods: Mapping[int, list[MovingPod]],
        waiting: Sequence[MovingPod],
    ) -> None:
        """Of the `waiting` pods, those that have a place now will keep one."""
        self.layout = layout
        self.placer = Placer(layout)
        self.moving_pods = moving_pods
        self._staying = staying
        layout.remove_pods(moving.pod for moving in waiting)
        self._start = layout.checkpoint()
        self.places: Placements = {}
        self.stuck = self.placer.place_all(waiting, self.places)
        self.waiting_places = dict(self.places)
        staying.accept_as_it_is()
        self._arrivals: dict[int, list[MovingPod]] = {}
        self._index_arrivals()

    def attempt(
        self, nodes: Sequence[int], deleted: Collection[int], hints: Placements | None = None
    ) -> DrainAttempt:
        """From the start. The layout is left as the attempt leaves it."""
        moving_pods = largest_first([*self._empty(nodes, deleted), *self.waiting_places])
        unplaced = self.placer.place_all(moving_pods, self.places, hints)
        self._index_arrivals()
        # A rule may only look broken while a pod has no place.
        return DrainAttempt(self.places, unplaced, [] if unplaced else self.breaches())

    def restore(self, nodes: Sequence[int], deleted: Collection[int], places: Placements) -> None:
        """Back to what an attempt that worked has left."""
        self._empty(nodes, deleted)
        for moving, node in places.items():
            self.placer.put(moving, node, self.places)
        self._index_arrivals()

    def taint(self, nodes: Sequence[int]) -> list[MovingPod]:
        """From the start, with their pods still on them. Returns the Pending pods left out."""
        self.layout.roll_back(self._start)
        for node in nodes:
            self.layout.set_state(node, NodeState.DRAINED)
        return self.placer.place_all(list(self.waiting_places), {}, self.waiting_places)

    def breaches(self) -> list[tuple[StayingRule, Reason]]:
        return _breaches(self._staying.rules)

    def extend(self, node: int, state: NodeState, keeps: bool = True) -> list[Reason]:
        """Why this node cannot go too. If it can, and `keeps`, it has gone."""
        layout, arrivals = self.layout, self._arrivals.get(node, [])
        checkpoint = layout.checkpoint()
        moving_pods = [*largest_first(self.moving_pods[node]), *largest_first(arrivals)]
        layout.remove_pods(moving.pod for moving in moving_pods)
        layout.set_state(node, state)
        places: Placements = {}
        if unplaced := self.placer.place_all(moving_pods, places, stops_early=True):
            reasons = self.why_unplaced(unplaced[0], node)
        else:
            touched = self._staying.touching(moving.pod.shape for moving in moving_pods)
            reasons = [reason for _, reason in _breaches(touched)]
        if reasons or not keeps:
            layout.roll_back(checkpoint)
            return reasons
        self._arrivals.pop(node, None)
        for moving, target in places.items():
            self.places[moving] = target
            self._arrivals.setdefault(target, []).append(moving)
        return []

    def lacks_room(self, node: int) -> Reason | None:
        moving_pods = [*self.moving_pods[node], *self._arrivals.get(node, ())]
        for resource, amount in self.placer.shortfall(moving_pods, [node]).items():
            if amount > 0:
                return no_room(resource, amount)
        return None

    def why_unplaced(self, moving: MovingPod, node: int) -> list[Reason]:
        pod = moving.pod
        if moving.source == node:
            return why_no_place(moving, self.layout.is_open) or [_no_order(moving)]
        if moving in self.waiting_places:
            state = "is on a node that is going" if pod.node_name else "is Pending"
            message = f"{pod.key} {state}, and needs this room. Plan again once it has a place"
            return [Reason(Code.PENDING_POD, message, (str(pod.ref),))]
        message = (
            f"{pod.key} needs this room when {pod.node_name} goes. Add room, or keep that node"
        )
        return [Reason(Code.RECEIVES_PODS, message, (str(pod.ref), f"Node/{pod.node_name}"))]

    def _empty(self, nodes: Sequence[int], deleted: Collection[int]) -> list[MovingPod]:
        layout = self.layout
        layout.roll_back(self._start)
        moving_pods = [moving for node in nodes for moving in self.moving_pods[node]]
        layout.remove_pods(moving.pod for moving in moving_pods)
        for node in nodes:
            layout.set_state(node, NodeState.DELETED if node in deleted else NodeState.DRAINED)
        self.places = {}
        return moving_pods

    def _index_arrivals(self) -> None:
        self._arrivals = {}
        for moving, node in self.places.items():
            self._arrivals.setdefault(node, []).append(moving)


def _no_order(moving: MovingPod) -> Reason:
    message = f"no packing was found with a place for {moving.pod.key} and for all the others"
    return Reason(Code.NO_PACKING, message, (str(moving.pod.ref),))


def _breaches(rules: Iterable[StayingRule]) -> list[tuple[StayingRule, Reason]]:
    return [(rule, reason) for rule in rules if (reason := rule.breach())]
