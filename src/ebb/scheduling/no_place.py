"""Why a pod has nowhere to go, and what would change that."""

from collections.abc import Iterator

import numpy as np

from ebb.model.reasons import Code, Reason, counted
from ebb.scheduling.layout import Layout
from ebb.scheduling.moving_pods import MovingPod
from ebb.scheduling.node_table import ALL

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


def obstacles(layout: Layout, moving: MovingPod) -> Iterator[Reason]:
    """Each node counts under the first check that it fails, so the last are the nearest misses."""
    pod, table = moving.pod, layout.table
    filters, unexplained = moving.kind.filters, layout.is_open.copy()
    others = np.flatnonzero(unexplained & moving.kind.allowed)[:_MAX_PREEMPTION_NODES].tolist()
    if hint := next(filter(None, map(filters.preemption_hint, others)), None):
        yield hint._replace(message=f"{pod.key} has no free place, though {hint.message}")
    if not unexplained.any():
        yield Reason(
            Code.NO_OTHER_NODE, f"{pod.key} needs a node, and no other stays", (str(pod.ref),)
        )
    for check in sorted(
        [*filters.checks, *filters.platform_checks],
        key=lambda check: (not check.is_fixed, check.code in (Code.CORDONED, Code.TAINT)),
    ):
        if (
            not check.is_fixed
            and (unfit := np.flatnonzero(unexplained & ~moving.kind.allowed)).size
        ):
            unexplained[unfit] = False
            why = "it is joining, not Ready, virtual, emptied, drifted or about to expire"
            message = f"{pod.key} cannot go to {_some(layout, unfit)}: {why}"
            yield Reason(Code.NODE_UNAVAILABLE, message, (str(pod.ref),))
        nodes = np.flatnonzero(unexplained & check.rejects(ALL))
        if len(nodes):
            unexplained[nodes] = False
            code, why, objects = check.why(int(nodes[0]))
            remedy = f". {_REMEDIES[code]}" if code in _REMEDIES else ""
            yield Reason(
                code,
                f"{pod.key} cannot go to {_some(layout, nodes)}: {why}{remedy}",
                (str(pod.ref), str(table.nodes[nodes[0]].ref), *objects),
            )


def _some(layout: Layout, nodes: np.ndarray) -> str:
    others = f" (nor to {counted(len(nodes) - 1, 'other node')})" if len(nodes) > 1 else ""
    return f"{layout.table.nodes[nodes[0]].name}{others}"
