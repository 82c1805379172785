"""Where the scheduler may put a replacement, and the taints that keep it off the wrong nodes."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ebb.model.cluster import Cluster
from ebb.model.markers import KEEP_OFF_TAINT, REMOVAL_TAINTS
from ebb.model.moves import MoveKind, detached_pods
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code, Reason
from ebb.model.spec.rules import Taint, untolerated
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.node_table import Mask, Numbers
from ebb.scheduling.rules.redundancy import REDUNDANCY_CODES
from ebb.scheduling.rules.violations import Violation, Violations, node_signature
from ebb.scheduling.scoring import scores

_KEEP_OFF = Taint(KEEP_OFF_TAINT, "", "NoSchedule")


class Destinations(NamedTuple):
    """Where a replacement can end up, and the nodes to taint for that."""

    nodes: Mask
    """All that may be chosen while the fence stands."""
    keep_off: list[int]
    how: MoveKind = MoveKind.EVICT_FIRST
    is_nominated: bool = False
    """ebb chooses among them, and not the scheduler."""

    def likeliest(self, filters: PodFilters) -> Numbers:
        """The scheduler picks among these at random. ebb has its preferences, but packs."""
        context = filters.context
        if self.is_nominated:
            packing = dataclasses.replace(context.profile, strategy="MostAllocated")
            context = context._replace(profile=packing)
        total = scores(context, self.nodes)
        return np.flatnonzero(self.nodes & (total == total[self.nodes].max()))


def sure_destinations(
    filters: PodFilters,
    pod: Pod,
    is_good: Callable[[int], bool],
    max_tainted: int,
    move_kinds: Sequence[MoveKind],
    nominates: bool,
) -> Destinations | None:
    """Ask with the pod removed. None if no kind of move is sure to land it on a good node."""
    for how in move_kinds:
        if how is MoveKind.REPLACE_FIRST and nominates:
            with filters.context.layout.what_if():
                nodes = _accepting(filters, pod, how)
            nodes[[node for node in np.flatnonzero(nodes).tolist() if not is_good(node)]] = False
            if nodes.any():
                return Destinations(nodes, [], how, is_nominated=True)
        elif destinations := _with_taints(filters, pod, is_good, max_tainted, how):
            return destinations
    return None


def _with_taints(
    filters: PodFilters, pod: Pod, is_good: Callable[[int], bool], max_tainted: int, how: MoveKind
) -> Destinations | None:
    layout = filters.context.layout
    keep_off: list[int] = []
    if not untolerated([_KEEP_OFF], pod.shape.tolerations):
        max_tainted = 0
    while True:
        # A taint takes a node out of a spread that honours taints, which may open up others.
        with layout.what_if():
            for node in keep_off:
                layout.set_state(node, NodeState.DRAINED)
            feasible = _accepting(filters, pod, how)
        if not feasible.any():
            return None
        before = len(keep_off)
        for node in np.flatnonzero(feasible).tolist():
            if not is_good(node):
                keep_off.append(node)
                if len(keep_off) > max_tainted:
                    return None
        if len(keep_off) == before:
            return Destinations(feasible, keep_off, how)


def _accepting(filters: PodFilters, pod: Pod, how: MoveKind) -> Mask:
    """The nodes that would accept the replacement. It leaves the old pod on the layout."""
    layout = filters.context.layout
    source = layout.table.position[pod.node_name]
    if how is MoveKind.REPLACE_FIRST:
        layout.add_pod(pod, source, pod.requests)
        return ~filters.rejects()
    feasible = ~filters.rejects()
    if pod.shape.affinity and feasible.any():
        # While the old pod terminates, it still counts as a partner for its own replacement.
        layout.add_pod(replace(pod, terminating=True), source, pod.requests)
        feasible |= ~filters.rejects()
    return feasible


def lasting_rules(layout: Layout, violations: Iterable[Violation], source: int) -> list[Violation]:
    """Without the spreads in which the pod's domain goes away with its node."""
    nodes = layout.table.nodes

    def loses_domain(codes: NDArray[Any]) -> bool:
        alike = np.flatnonzero(layout.is_open & (codes == codes[source])).tolist()
        return codes[source] >= 0 and all(_is_closed(nodes[node]) for node in alike)

    return [
        violation
        for violation in violations
        if violation.reason.code != Code.TOPOLOGY_SPREAD or not loses_domain(violation.columns[0])
    ]


def _is_closed(node: Node) -> bool:
    return node.cordoned or any(
        taint.key in REMOVAL_TAINTS and taint.effect == "NoSchedule" for taint in node.taints
    )


class KeepsRules:
    """Says whether a pod's move to a node leaves every required rule no worse than it is.

    Make it with the pod still on its node, and ask with the pod removed.
    """

    def __init__(self, layout: Layout, pod: Pod, violations: list[Violation]) -> None:
        self._layout = layout
        self._pod = pod
        self._violations = violations
        self._before = [violation.amount() for violation in violations]
        self._known: dict[object, Reason | None] = {}

    def broken_on(self, node: int) -> Reason | None:
        if (like := node_signature(self._violations, node)) not in self._known:
            with self._layout.what_if():
                self._layout.add_pod(self._pod, node, self._pod.requests)
                pairs = zip(self._violations, self._before, strict=True)
                worse = (violation.reason for violation, was in pairs if violation.amount() > was)
                self._known[like] = next(worse, None)
        return self._known[like]


def why_misplaced(
    cluster: Cluster, old: Pod, new: Pod, may_skew: bool, is_voluntary: bool = False
) -> str | None:
    """Of a replacement that has found its node while the lent pod still runs.

    With `may_skew`, a spread does not count if the old pod's domain goes away with its node. Nor
    does its workload's redundancy, unless the move `is_voluntary`.
    """
    source, target = (cluster.nodes.get(pod.node_name) for pod in (old, new))
    if source is None or target is None:
        return None
    if target is source or _is_closed(target):
        return f"landed on {target.name}, which is being emptied"
    layout = Layout(cluster)
    for pod in detached_pods(cluster):
        if pod.key != old.key:
            layout.remove_pod(pod)
    layout.remove_pod(new)
    rules = list(Violations(layout).touching(old.shape))
    if may_skew and not is_voluntary:
        rules = [rule for rule in rules if rule.reason.code not in REDUNDANCY_CODES]
    if may_skew:
        rules = lasting_rules(layout, rules, layout.table.position[source.name])
    keeps = KeepsRules(layout, old, rules)
    layout.remove_pod(old)
    broken = keeps.broken_on(layout.table.position[target.name])
    return broken and f"landed on {target.name}, which would break {broken.message}"
