"""What earlier drains have left on nodes, and what should become of it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT, EMPTIED, KEEP_OFF_TAINT
from ebb.model.node_removal import is_empty, was_emptied
from ebb.model.objects import Node, Pod
from ebb.moves.view import ClusterView
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import Schedulers

NEEDED_BACK = "a Pending pod needs it"
_MAX_KINDS = 20
# For the autoscaler's own checks, and for its turn under a budget.
_REMOVAL_SECONDS = 600


class Leftover(NamedTuple):
    """A node whose taints or emptied mark should change."""

    node: Node
    lift: tuple[str, ...]
    """Taint keys."""
    is_emptied: bool
    why: str
    is_urgent: bool = False
    """It need not wait for a running drain, since no drain is working on this node."""


def leftovers(cluster: Cluster, now: float, schedulers: Schedulers) -> list[Leftover]:
    """Unless it is urgent, each is a leftover only if no drain is running."""
    found, waiting = [], []
    for node in cluster.nodes.values():
        taints = [taint for taint in node.taints if taint.key in (DRAINING_TAINT, KEEP_OFF_TAINT)]
        if not taints and EMPTIED not in node.annotations:
            continue
        keys, is_drained = tuple(taint.key for taint in taints), bool(node.taint(DRAINING_TAINT))
        is_emptied = is_empty(cluster, node) and (is_drained or EMPTIED in node.annotations)
        if overdue := overdue_taints(node, now):
            found.append(
                Leftover(node, overdue, is_emptied, "its taint's deadline has passed", True)
            )
        elif keys and (KEEP_OFF_TAINT in keys or not is_emptied):
            found.append(Leftover(node, keys, is_emptied, "the work on it was cut short"))
        elif is_emptied != (EMPTIED in node.annotations):
            why = "it was emptied" if is_emptied else "it has pods again"
            found.append(Leftover(node, (), is_emptied, why))
        elif is_drained:
            waiting.append(node)
    if needed := needed_back(cluster, waiting, unschedulable_pods(cluster), schedulers):
        found.append(Leftover(needed, (DRAINING_TAINT,), False, NEEDED_BACK, is_urgent=True))
    return found


def taint_seconds_for(removal_delay: float, least_seconds: float) -> float:
    """How long an emptied node stays tainted, if its autoscaler waits so long to remove it."""
    return max(least_seconds, removal_delay + _REMOVAL_SECONDS if removal_delay else 0)


def taint_deadline(view: ClusterView, node: Node) -> int:
    """For an emptied node. A pod that is still stopping may need all of its grace period."""
    grace_ends = [pod.grace_ends for pod in view.cluster.pods_by_node[node.name].values()]
    pods_gone = max([view.now, *filter(None, grace_ends)])
    delay = view.autoscalers.removal_delay(node)
    return math.ceil(pods_gone + taint_seconds_for(delay, view.settings.evictions.taint_seconds))


def earlier_deadlines(view: ClusterView, nodes: Iterable[Node]) -> list[tuple[Node, int]]:
    """The emptied nodes whose old pods have stopped early, each with its taint's new deadline."""
    found = []
    for node in nodes:
        taint = node.taint(DRAINING_TAINT)
        if taint and taint.value.isdecimal() and was_emptied(view.cluster, node):
            deadline = taint_deadline(view, node)
            if deadline < float(taint.value):
                found.append((node, deadline))
    return found


def overdue_taints(node: Node, now: float) -> tuple[str, ...]:
    taints = (taint for taint in node.taints if taint.key in (DRAINING_TAINT, KEEP_OFF_TAINT))
    return tuple(
        taint.key for taint in taints if not taint.value.isdecimal() or float(taint.value) <= now
    )


def without_taints(node: Node, *keys: str) -> Node:
    return replace(node, taints=tuple(taint for taint in node.taints if taint.key not in keys))


def unschedulable_pods(cluster: Cluster) -> list[Pod]:
    return [pod for pod in cluster.pods_by_node[""].values() if pod.unschedulable]


def needed_back(
    cluster: Cluster, emptied: list[Node], pending: Iterable[Pod], schedulers: Schedulers
) -> Node | None:
    """One at a time: the next look shows whether it was enough."""
    stuck = {pod.shape: pod for pod in pending if not pod.is_placeholder}
    if not stuck or not emptied:
        return None
    freed = {node.name: without_taints(node, DRAINING_TAINT) for node in emptied}
    layout = Layout(cluster, [freed.get(name, node) for name, node in cluster.nodes.items()])
    for pod in list(stuck.values())[:_MAX_KINDS]:
        rejected = PodFilters(layout, incoming_pod_for(cluster, pod), schedulers).rejects()
        takers = [node for node in emptied if not rejected[layout.table.position[node.name]]]
        # If another node takes it too, the scheduler is about to put it there.
        if takers and len(takers) == (~rejected).sum():
            return takers[0]
    return None
