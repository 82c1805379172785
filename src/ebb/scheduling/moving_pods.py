"""The pods that need a place, with all that is worked out once for each kind of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ebb.model.cluster import Cluster
from ebb.model.markers import HOSTNAME, MOVE
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod, PodShape
from ebb.model.reasons import Code
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.framework import Check, fixed
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask
from ebb.scheduling.profile import Schedulers
from ebb.scheduling.rules.placement import PlacementRule, preferences, staying_near
from ebb.scheduling.rules.staying import StayingRules


class PodClass:
    """The filters and preferences that alike pods share."""

    def __init__(
        self, filters: PodFilters, targets: Mask, shape: PodShape, staying: StayingRules
    ) -> None:
        """`shape` is the one that the layout knows, which the newcomer's may be a copy of."""
        layout, pod, _ = filters.context
        self.filters = filters
        self.requests = pod.shape.requests
        self.allowed = targets & filters.can_start
        self.room_checks, self.rule_checks = [], []
        for check in filters.checks:
            if check.is_fixed:
                self.allowed &= ~check.rejects(slice(None))
            elif check.code.startswith((Code.INSUFFICIENT_RESOURCE, Code.TOO_MANY_PODS)):
                self.room_checks.append(check.rejects)
            else:
                self.rule_checks.append(check.rejects)
        self.checks = self.room_checks + self.rule_checks
        self.size_class = hash((*self.requests.items(), self.allowed.tobytes()))
        """Only a hint depends on it, so a collision is harmless."""
        self.preferences = list(preferences(layout, shape))
        self.duties = [
            placement
            for rule in staying.touching([shape])
            if (placement := rule.placement_rule_for(shape))
        ]
        self.followers = layout.rules.preferred_affinity.selecting(shape)
        self.is_sought = bool(layout.rules.affinity.selecting(shape))


@dataclass(eq=False, slots=True)
class MovingPod:
    """A pod that needs a place in a plan."""

    pod: Pod
    kind: PodClass
    source: int | None
    """None for a pod that is waiting for a place already."""
    size: float
    preferences: Sequence[PlacementRule] = ()
    """Those that are met where it is now. It cannot lose the others."""
    trouble: float = 0
    """Grows each time it finds no place, so that it is placed earlier next time."""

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
    return fixed(Code.NO_SECOND_COPY, rejected, lambda _: message)


class MovingPods:
    """Make them before any pod moves."""

    def __init__(
        self,
        layout: Layout,
        targets: Mask,
        staying: StayingRules,
        schedulers: Schedulers,
        must_surge: Callable[[Pod], bool] = lambda _: False,
    ) -> None:
        self._must_surge = must_surge
        self._layout = layout
        self._targets = targets
        self._staying = staying
        self._schedulers = schedulers
        self._kinds: dict[object, tuple[PodClass, float]] = {}

    def of(self, pods: Iterable[Pod]) -> list[MovingPod]:
        layout, moving_pods = self._layout, []
        known: dict[object, tuple[PodClass, float]] = {}
        by_kind: dict[PodClass, list[MovingPod]] = {}
        for pod in pods:
            # All that `incoming_pod_for` reads, for the common pod. It is too slow for each.
            is_common = pod.node_name and not pod.was_resized
            key = (pod.shape, pod.origin) if is_common else pod.key
            closed = own_domains(layout.cluster, pod) if pod.shape.anti_affinity else ()
            closed = closed if closed and self._must_surge(pod) else ()
            like = (key, closed) if closed else key
            kind, size = known.get(like) or known.setdefault(like, self._kind(pod, closed))
            moving = MovingPod(pod, kind, layout.node_of(pod), size)
            moving_pods.append(moving)
            if kind.preferences and moving.source is not None:
                by_kind.setdefault(kind, []).append(moving)
        for kind, alike in by_kind.items():
            sources = np.array([moving.source for moving in alike])
            unmet = zip(
                *(placement.unmet(sources, True).tolist() for placement in kind.preferences),
                strict=True,
            )
            for moving, flags in zip(alike, unmet, strict=True):
                pairs = zip(kind.preferences, flags, strict=True)
                moving.preferences = (
                    [placement for placement, is_unmet in pairs if not is_unmet]
                    if any(flags)
                    else kind.preferences
                )
        for moving in moving_pods:
            if moving.kind.followers and moving.source is not None:
                kept = (
                    staying_near(layout, indexed, moving.source)
                    for indexed in moving.kind.followers
                )
                moving.preferences = [*moving.preferences, *filter(None, kept)]
        return moving_pods

    def _kind(self, pod: Pod, closed: tuple[tuple[str, str], ...]) -> tuple[PodClass, float]:
        layout = self._layout
        incoming_pod = incoming_pod_for(layout.cluster, pod)
        if (incoming_pod, closed) not in self._kinds:
            filters = PodFilters(layout, incoming_pod, self._schedulers)
            filters.checks += (_second_copy_check(layout, *domain) for domain in closed)
            kind = PodClass(filters, self._targets, pod.shape, self._staying)
            largest = (
                max(int(layout.table.allocatable(request).max()), 1) for request in kind.requests
            )
            size = sum(
                amount / most for amount, most in zip(kind.requests.values(), largest, strict=True)
            )
            self._kinds[incoming_pod, closed] = kind, size
        return self._kinds[incoming_pod, closed]
