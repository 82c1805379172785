"""Why a pod has nowhere to go, and what would change that."""

from typing import NamedTuple

import numpy as np

from ebb.model.ownership import owner_note
from ebb.model.reasons import Code, Reason, counted
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.framework import refusing
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.node_table import ALL, Mask, Numbers

_MAX_PREEMPTION_NODES = 20
_REMEDIES: dict[str, str] = {
    Code.OTHER_PLATFORM: "If its images run there too, say so in its node affinity",
    Code.NO_VOLUME_DRIVER: "Run the driver there",
    Code.CORDONED: "Uncordon a node",
    Code.TAINT: "Add a toleration, or an untainted node",
    Code.NODE_AFFINITY: "Add such a node, or relax the rule",
    Code.HOST_PORT: "Free the port on some node",
    Code.TOO_MANY_PODS: "Raise maxPods, or add a node",
    Code.INSUFFICIENT_RESOURCE: "Lower the request, or add room",
    Code.VOLUME_TOPOLOGY: "Make room where the volume is",
    Code.VOLUME_LIMIT: "Detach other volumes, or add a node",
    Code.TOPOLOGY_SPREAD: "Make room in the emptiest domain, or relax the constraint",
    Code.POD_AFFINITY: "Make room beside such a pod",
    Code.POD_ANTI_AFFINITY: "Add a node in another domain, or make the rule preferred",
}
# What these advise is, or may be, a change to the pod's own rules.
_FIXED_IN_THE_POD = (
    Code.OTHER_PLATFORM,
    Code.TAINT,
    Code.NODE_AFFINITY,
    Code.TOPOLOGY_SPREAD,
    Code.POD_ANTI_AFFINITY,
    Code.NO_SECOND_COPY,
)


class Miss(NamedTuple):
    """Some nodes that refuse a pod by the same check, and what the first of them says."""

    nodes: Numbers
    reason: Reason


def misses(filters: PodFilters, among: Mask, targets: Mask | None = None) -> list[Miss]:
    """The nearest miss stands first. Each node counts under the gravest check that it fails.

    A node that is not one of the `targets` is refused for that, unless it could never fit.
    """
    checks = [*filters.checks, *filters.platform_checks]
    # A taint or a cordon is easier to lift than a label or a volume's zone.
    lasting = [check for check in checks if check.is_fixed]
    lasting.sort(key=lambda check: check.code in (Code.CORDONED, Code.TAINT))
    if targets is not None:
        why = "it is joining, not Ready, virtual, emptied, drifted or about to expire"
        lasting.append(refusing(Code.NODE_UNAVAILABLE, ~targets, why))
    found, unexplained = [], among.copy()
    for check in [*lasting, *(check for check in checks if not check.is_fixed)]:
        nodes = np.flatnonzero(unexplained & check.rejects(ALL))
        if len(nodes):
            unexplained[nodes] = False
            found.append(Miss(nodes, check.why(int(nodes[0]))))
    return found[::-1]


def objections(filters: PodFilters, node: int) -> list[Reason]:
    """All that one node has against the pod."""
    checks = [*filters.checks, *filters.platform_checks]
    return list(dict.fromkeys(check.why(node) for check in checks if check.rejects(node)))


def nearest_miss(filters: PodFilters, among: Mask) -> tuple[str, str]:
    """The name of the node that comes nearest to taking the pod, and its objections as words."""
    found = misses(filters, among)
    node = int(found[0].nodes[0] if found else among.argmax())
    said = "; ".join(reason.message for reason in objections(filters, node))
    return filters.context.layout.table.nodes[node].name, said


def why_no_place(moving: MovingPod, among: Mask) -> list[Reason]:
    """The `misses` as sentences, each with its remedy. Ask it with the pod on no node."""
    pod, filters = moving.pod, moving.kind.filters
    table, about = filters.context.layout.table, str(pod.ref)
    if not among.any():
        return [Reason(Code.NO_OTHER_NODE, f"{pod.key} needs a node, and no other stays", (about,))]
    reasons = []
    for nodes, (code, why, objects) in misses(filters, among, moving.kind.allowed):
        first = table.nodes[nodes[0]]
        others = f" (nor to {counted(len(nodes) - 1, 'other node')})" if len(nodes) > 1 else ""
        remedy = f". {_REMEDIES[code]}" if code in _REMEDIES else ""
        if code in _FIXED_IN_THE_POD:
            remedy += owner_note(filters.context.layout.cluster, pod.ref)
        message = f"{pod.key} cannot go to {first.name}{others}: {why}{remedy}"
        reasons.append(Reason(code, message, (about, str(first.ref), *objects)))
    allowed = np.flatnonzero(among & moving.kind.allowed)[:_MAX_PREEMPTION_NODES].tolist()
    if hint := next(filter(None, map(filters.preemption_hint, allowed)), None):
        reasons.append(hint._replace(message=f"{pod.key} has no free place, though {hint.message}"))
    return reasons
