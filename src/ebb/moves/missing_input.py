"""Signs that ebb has seen only a part of a cluster, in which nodes look easier to remove."""

from collections.abc import Collection, Iterator

from ebb.autoscalers import cluster_autoscaler, karpenter
from ebb.model.cluster import Cluster
from ebb.model.reasons import Code, Reason, listed


def permission_warnings(forbidden: Collection[str]) -> Iterator[Reason]:
    if forbidden:
        message = (
            f"ebb was not allowed to list {', '.join(sorted(forbidden))}, so the limits that they "
            "state are left out. Grant list and watch on them"
        )
        yield Reason(Code.MISSING_PERMISSION, message)


def missing_input_warnings(cluster: Cluster) -> Iterator[Reason]:
    yield from permission_warnings(cluster.forbidden)
    yield from karpenter.missing_input(cluster)
    yield from cluster_autoscaler.missing_input(cluster)
    if cluster.is_whole:
        return
    if unknown := sorted({*cluster.pods_by_node} - {"", *cluster.nodes}):
        message = f"pods are on nodes that the input lacks: {listed(unknown)}. Export every node"
        yield Reason(Code.MISSING_INPUT, message, tuple(f"Node/{name}" for name in unknown))
    # Nodes with UIDs come from a real cluster, which has pods in kube-system and elsewhere.
    running = {pod.namespace for pod in cluster.pods.values() if pod.node_name}
    looks_whole = "kube-system" in running and running - {"kube-system", "default"}
    if not looks_whole and any(node.uid for node in cluster.nodes.values()):
        found = (
            f"has running pods only in {listed(sorted(running))}"
            if running
            else "has no running pod"
        )
        yield Reason(
            Code.MISSING_INPUT,
            f"the input {found}. If it was exported without -A, the nodes look emptier than they "
            "are, and this answer may be wrong. `ebb snapshot` saves it all",
        )
