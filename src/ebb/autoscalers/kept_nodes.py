"""Autoscaler settings under which emptying nodes saves nothing, as warnings for a whole cluster."""

from collections import Counter
from collections.abc import Iterator

from ebb.autoscalers.registry import NodeAutoscalers
from ebb.model.cluster import Cluster
from ebb.model.reasons import Code, Reason, counted


def no_removal_warnings(cluster: Cluster, autoscalers: NodeAutoscalers) -> Iterator[Reason]:
    """A fixed group beside nodes that do scale is usual, and gets no warning."""
    found = filter(None, map(autoscalers.why_never_removed, cluster.nodes.values()))
    counts = Counter(why._replace(objects=()) for why in found)
    is_fixed_size = autoscalers.is_fixed_size
    for why, count in sorted(counts.items()):
        if why.code == Code.SCALE_DOWN_DISABLED:
            yield why._replace(message=f"{why.message}. That keeps {counted(count, 'node')}")
        elif is_fixed_size:
            said = f"ebb can save nothing on {counted(count, 'node')}. For each, {why.message}"
            yield why._replace(message=said)
