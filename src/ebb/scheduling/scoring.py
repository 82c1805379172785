"""kube-scheduler's default score plugins, in its own integer arithmetic. Each gives 0 to 100."""

import math
from collections.abc import Callable

import numpy as np

from ebb.model.markers import HOSTNAME
from ebb.model.objects import PodShape
from ebb.model.spec.memo import per_shape
from ebb.model.spec.resources import Resources
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import NodeFilter
from ebb.scheduling.framework import FilterContext
from ebb.scheduling.node_table import Mask, Numbers
from ebb.scheduling.spread import eligibility, with_default_spread

_MIB = 2**20
_MIN_IMAGE, _MAX_IMAGE_PER_CONTAINER = 23 * _MIB, 1000 * _MIB
_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")

Scores = Numbers | int
"""One for each node, or the same for all."""


def scores(context: FilterContext, feasible: Mask) -> Numbers:
    """Meaningful for the feasible nodes alone, since plugins rank them against each other."""
    total = np.zeros(len(feasible), dtype=np.int64)
    nodes = np.flatnonzero(feasible)
    if len(nodes):
        weights = context.profile.weights.items()
        total[nodes] = sum(weight * _PLUGINS[name](context, nodes) for name, weight in weights)
    return total


def _zeros(nodes: Numbers) -> Numbers:
    return np.zeros(len(nodes), dtype=np.int64)


def _out_of_best(raw: Numbers) -> Numbers:
    return raw * 100 // max(int(raw.max()), 1)


def _taint_toleration(context: FilterContext, nodes: Numbers) -> Scores:
    tolerations, taints = context.pod.shape.tolerations, context.layout.table.taints

    def disliked(taint: Taint) -> bool:
        return taint.effect == "PreferNoSchedule" and not any(
            toleration.tolerates(taint) for toleration in tolerations
        )

    counts = [sum(map(disliked, each)) for each in taints.values]
    return 100 - _out_of_best(np.array(counts)[taints.codes[nodes]]) if any(counts) else 100


def _node_affinity(context: FilterContext, nodes: Numbers) -> Scores:
    preferences = context.pod.shape.preferred_nodes + context.profile.added_preferences
    if not preferences:
        return 0
    raw = _zeros(nodes)
    for weight, term in preferences:
        raw += weight * context.layout.table.matching(NodeFilter(terms=(term,)))[nodes]
    return _out_of_best(raw)


def _pod_topology_spread(context: FilterContext, nodes: Numbers) -> Scores:
    layout, shape = context.layout, with_default_spread(context, hard=False)
    constraints = [constraint for constraint in shape.spread if not constraint.hard]
    if not constraints:
        return 0
    needs_all_keys = bool(context.pod.shape.spread) or not context.profile.has_system_spread
    has_key = [
        layout.table.label(constraint.topology_key).codes[nodes] >= 0 for constraint in constraints
    ]
    scored = np.all(has_key, axis=0) if needs_all_keys else np.ones(len(nodes), dtype=bool)
    if not scored.any():
        return 0
    raw = np.zeros(len(nodes))
    for constraint, is_keyed in zip(constraints, has_key, strict=True):
        key, selector = constraint.topology_key, constraint.selector
        eligible = eligibility(shape, constraint)
        if key == HOSTNAME:
            domains, size = layout.domains(None), int(scored.sum())
        else:
            domains = layout.domains(
                key, eligible if needs_all_keys else eligible._replace(keys=frozenset())
            )
            size = len(set(domains.of_node[nodes][scored].tolist()))
        shapes = []
        if selector and selector.requirements:
            shapes = layout.cluster.shapes_matching(shape.namespace, selector)
        counts = layout.counter(shapes, domains, skips_terminating=True).at(nodes)
        raw += is_keyed * (counts * math.log(size + 2) + (constraint.max_skew - 1))
    rounded = np.floor(raw + 0.5).astype(np.int64)
    least, most = int(rounded[scored].min()), int(rounded[scored].max())
    return np.where(scored, 100 * (most + least - rounded) // most if most else 100, 0)


def _inter_pod_affinity(context: FilterContext, nodes: Numbers) -> Scores:
    layout, shape, profile = context.layout, context.pod.shape, context.profile
    own = [(+weight, term) for weight, term in shape.preferred_affinity]
    own += [(-weight, term) for weight, term in shape.preferred_anti_affinity]
    if profile.ignores_others_preferences and not own:
        return 0
    pulls = [(weight, term, [*layout.rules.matching_all((term,))]) for weight, term in own]
    for factor, index in (
        (profile.hard_affinity_weight, layout.rules.affinity),
        (+1, layout.rules.preferred_affinity),
        (-1, layout.rules.preferred_anti_affinity),
    ):
        pulls += [
            (factor * indexed.weight, indexed.term, indexed.carriers)
            for indexed in index.selecting(shape)
        ]
    if not pulls:
        return 0
    raw = _zeros(nodes)
    for weight, term, shapes in pulls:
        raw += weight * layout.counter(shapes, layout.domains(term.topology_key)).at(nodes).astype(
            np.int64
        )
    span = int(raw.max() - raw.min())
    return (100 * ((raw - raw.min()) / span)).astype(np.int64) if span else _zeros(nodes)


@per_shape
def _asked(shape: PodShape, assumes: bool) -> Resources:
    """On Kubernetes 1.34, NodeResourcesFit scores the incoming pod without pod-level requests."""
    return shape.sizing._replace(pod_level=()).requests(True) if assumes else shape.requests


def _use(
    context: FilterContext, nodes: Numbers, resource: str, assumes: bool
) -> tuple[Numbers, Numbers]:
    """What would be requested of each node, and what it has. It has 0 of what is not scored."""
    layout = context.layout
    asked = _asked(context.pod.shape, assumes).get(resource, 0)
    if not asked and resource not in _ALWAYS_SCORED:
        return _zeros(nodes), _zeros(nodes)
    room = layout.table.allocatable(resource)[nodes]
    used = room - layout.free(resource)[nodes] + asked
    if assumes and resource in ("cpu", "memory"):
        for extra, counter in layout.by_assumed_extra[resource]:
            used += extra * counter.at(nodes).astype(np.int64)
    return np.minimum(used, room), room


def _node_resources_fit(context: FilterContext, nodes: Numbers) -> Numbers:
    profile = context.profile
    total, weights = _zeros(nodes), _zeros(nodes)
    for resource, weight in profile.scored_resources:
        used, room = _use(context, nodes, resource, assumes=True)
        part = room - used if profile.strategy == "LeastAllocated" else used
        score, counts = part * 100 // np.maximum(room, 1), room > 0
        if profile.strategy == "RequestedToCapacityRatio":
            score = np.array(
                [_on_curve(profile.curve, share) for share in score.tolist()], dtype=np.int64
            )
            counts &= score > 0
        total += counts * score * weight
        weights += counts * weight
    if profile.strategy == "RequestedToCapacityRatio":
        total += weights // 2
    return total // np.maximum(weights, 1)


def _on_curve(points: tuple[tuple[int, int], ...], x: int) -> int:
    for index, (right, high) in enumerate(points):
        if x <= right:
            left, low = points[index - 1] if index else (right - 1, high)
            return low + int((high - low) * (x - left) / (right - left))
    return points[-1][1]


def _balanced_allocation(context: FilterContext, nodes: Numbers) -> Numbers:
    resources = context.profile.balanced_resources
    if not any(map(context.pod.shape.requests.get, resources)):
        return _zeros(nodes)
    used, room = np.array(
        [_use(context, nodes, resource, False) for resource in resources]
    ).swapaxes(0, 1)
    if len(resources) == 2 and room.all():
        first, second = used / room
        return ((1 - abs(first - second) / 2) * 100).astype(np.int64)  # type: ignore[no-any-return]
    shares = np.ma.masked_where(room == 0, used / np.maximum(room, 1))
    # For two shares the deviation is half their gap, and the scheduler rounds it as that.
    deviation = np.where(
        shares.count(axis=0) == 2, shares.ptp(axis=0) / 2, shares.std(axis=0).filled(0)
    )
    return ((1 - deviation) * 100).astype(np.int64)  # type: ignore[no-any-return]


def _image_locality(context: FilterContext, nodes: Numbers) -> Scores:
    table, containers = context.layout.table, context.pod.shape.sizing.containers
    raw = np.zeros(len(table), dtype=np.int64)
    for container in containers:
        image = container.image
        image += ":latest" if image.rfind(":") <= image.rfind("/") else ""
        sizes = table.image_sizes(image)
        if holders := np.count_nonzero(sizes):
            raw += (sizes * (holders / len(table))).astype(np.int64)
    if not np.count_nonzero(raw):
        return 0
    most = _MAX_IMAGE_PER_CONTAINER * max(len(containers), 1)
    clipped: Numbers = raw[nodes].clip(_MIN_IMAGE, most)
    return 100 * (clipped - _MIN_IMAGE) // (most - _MIN_IMAGE)


_PLUGINS: dict[str, Callable[[FilterContext, Numbers], Scores]] = {
    "TaintToleration": _taint_toleration,
    "NodeAffinity": _node_affinity,
    "PodTopologySpread": _pod_topology_spread,
    "InterPodAffinity": _inter_pod_affinity,
    "NodeResourcesFit": _node_resources_fit,
    "NodeResourcesBalancedAllocation": _balanced_allocation,
    "ImageLocality": _image_locality,
}
