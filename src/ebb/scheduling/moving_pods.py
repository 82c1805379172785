"""The pods that need a place, with all that is worked out once for each kind of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ebb.model.cluster import Cluster
from ebb.model.markers import HOSTNAME, MOVE
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod, PodShape
from ebb.model.reasons import Code, Reason
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.framework import Check, refusing
from ebb.scheduling.incoming_pod import IncomingPod, incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask
from ebb.scheduling.profile import Schedulers
from ebb.scheduling.rule_index import IndexedTerm
from ebb.scheduling.rules.placement import PlacementRule, preferences, staying_near
from ebb.scheduling.rules.staying import StayingRules

_ROOM = (Code.INSUFFICIENT_RESOURCE, Code.TOO_MANY_PODS)


class PodClass:
    """The filters and preferences that alike pods share."""

    def __init__(self, filters: PodFilters, targets: Mask | None) -> None:
        self.filters = filters
        self.requests = filters.context.pod.shape.requests
        self.preferences: list[PlacementRule] = []
        self.duties: list[PlacementRule] = []
        """What keeps the required rules of the pods that stay."""
        self.followers: list[IndexedTerm] = []
        self.is_sought = False
        """Other pods have a required affinity for it."""
        self._targets = targets
        changing = [check for check in filters.checks if not check.is_fixed]
        self.room_checks = [check.rejects for check in changing if check.code.startswith(_ROOM)]
        self.rule_checks = [check.rejects for check in changing if not check.code.startswith(_ROOM)]
        self.checks = self.room_checks + self.rule_checks

    def heed_rules(self, shape: PodShape, staying: StayingRules) -> None:
        """`shape` is the one that the layout knows, which the newcomer's may be a copy of."""
        layout = self.filters.context.layout
        self.preferences = list(preferences(layout, shape))
        duties = (rule.placement_rule_for(shape) for rule in staying.touching([shape]))
        self.duties = [duty for duty in duties if duty]
        self.followers = layout.rules.preferred_affinity.selecting(shape)
        self.is_sought = bool(layout.rules.affinity.selecting(shape))

    @cached_property
    def allowed(self) -> Mask:
        """The nodes that it could go to if they were empty."""
        allowed = self.filters.admitted & self.filters.can_start
        return allowed if self._targets is None else allowed & self._targets

    @cached_property
    def size(self) -> float:
        """Its requests, as shares of the largest node."""
        table = self.filters.context.layout.table
        return sum(
            amount / int(table.allocatable(resource).max(initial=1))
            for resource, amount in self.requests.items()
        )

    @cached_property
    def size_class(self) -> int:
        """Only a hint depends on it, so a collision is harmless."""
        return hash((*self.requests.items(), self.allowed.tobytes()))


@dataclass(eq=False, slots=True)
class MovingPod:
    """A pod that needs a place in a plan."""

    pod: Pod
    kind: PodClass
    source: int | None
    """None for a pod that is waiting for a place already."""
    preferences: Sequence[PlacementRule] = ()
    """Those that are met where it is now. It cannot lose the others."""
    trouble: float = 0
    """Grows each time it finds no place, so that it is placed earlier next time."""

    def unknown_fits(self) -> list[Reason]:
        """Why ebb cannot tell where it would fit, if it cannot."""
        pod, found = self.pod, []
        for (code, message, objects), _ in self.kind.filters.unknowns:
            said = f"ebb cannot tell where {pod.key} would fit: {message}"
            found.append(Reason(code, said, (str(pod.ref), *objects)))
        return found

    def lost(self, node: int) -> list[PlacementRule]:
        """Ask it with the pod on that node."""
        return [placement for placement in self.preferences if placement.unmet(node, True)]


def own_domains(cluster: Cluster, pod: Pod) -> tuple[tuple[str, str], ...]:
    """The zones and the like that its anti-affinity closes to a second copy of itself."""
    node = cluster.nodes.get(pod.node_name)
    return tuple(
        (key, node.labels[key])
        for term in pod.shape.anti_affinity
        if node and (key := term.topology_key) != HOSTNAME and key in node.labels
        if cluster.term_matches(term, pod.shape)
    )


def _second_copy_check(layout: Layout, key: str, value: str) -> Check:
    message = (
        f"its anti-affinity keeps a second copy out of {key}={value}, and it may not be evicted "
        f"first. To accept that, annotate its workload {MOVE}: {MoveKind.EVICT_FIRST}"
    )
    rejected = layout.table.label(key).where(lambda other: other == value)
    return refusing(Code.NO_SECOND_COPY, rejected, message)


@dataclass(eq=False)
class MovingPods:
    """Makes the `MovingPod`s of one layout. Make those that heed rules before any pod moves."""

    layout: Layout
    schedulers: Schedulers
    targets: Mask | None = None
    staying: StayingRules | None = None
    """With these, pods heed their preferences and the rules of the pods that stay."""
    must_surge: Callable[[Pod], bool] = lambda _: False
    _by_origin: dict[object, PodClass] = field(default_factory=dict)
    _by_incoming: dict[object, PodClass] = field(default_factory=dict)

    def of(self, pods: Iterable[Pod]) -> list[MovingPod]:
        layout = self.layout
        moving_pods = [MovingPod(pod, self.class_of(pod), layout.node_of(pod)) for pod in pods]
        by_class: dict[PodClass, list[MovingPod]] = {}
        for moving in moving_pods:
            if moving.source is not None and (moving.kind.preferences or moving.kind.followers):
                by_class.setdefault(moving.kind, []).append(moving)
        for kind, alike in by_class.items():
            self._note_met_preferences(kind, alike)
        return moving_pods

    def class_of(self, pod: Pod) -> PodClass:
        """For a pod that waits, or for a bound one's replacement."""
        closed: tuple[tuple[str, str], ...] = ()
        if pod.shape.anti_affinity and (own := own_domains(self.layout.cluster, pod)):
            closed = own if self.must_surge(pod) else ()
        # All that `incoming_pod_for` reads, which is too slow to call for each pod.
        is_unique = pod.was_resized or (not pod.node_name and pod.shape.volumes.ephemeral)
        like = pod.shape, pod.origin, bool(pod.node_name), is_unique and pod.key, closed
        if like not in self._by_origin:
            self._by_origin[like] = self._new_class(pod, closed)
        return self._by_origin[like]

    def incoming(self, pod: Pod) -> IncomingPod:
        return incoming_pod_for(self.layout.cluster, pod)

    def _new_class(self, pod: Pod, closed: tuple[tuple[str, str], ...]) -> PodClass:
        layout, incoming = self.layout, self.incoming(pod)
        if (incoming, closed) not in self._by_incoming:
            filters = PodFilters(layout, incoming, self.schedulers, layout.nominees)
            filters.checks += (_second_copy_check(layout, *domain) for domain in closed)
            kind = self._by_incoming[incoming, closed] = PodClass(filters, self.targets)
            if self.staying:
                kind.heed_rules(pod.shape, self.staying)
        return self._by_incoming[incoming, closed]

    def _note_met_preferences(self, kind: PodClass, alike: list[MovingPod]) -> None:
        sources = np.array([moving.source for moving in alike])
        unmet = [(rule, rule.unmet(sources, True).tolist()) for rule in kind.preferences]
        for index, (moving, source) in enumerate(zip(alike, sources.tolist(), strict=True)):
            met = [rule for rule, is_unmet in unmet if not is_unmet[index]]
            for term in kind.followers:
                if rule := staying_near(self.layout, term, source):
                    met.append(rule)
            # Most pods meet them all, and share one list.
            moving.preferences = kind.preferences if met == kind.preferences else met


def largest_first(moving_pods: Iterable[MovingPod]) -> list[MovingPod]:
    """A pod that has been hard to place counts as larger."""
    return sorted(moving_pods, key=lambda moving: -moving.kind.size - moving.trouble)
