"""Signs that ebb has seen only a part of a cluster, in which nodes look easier to remove."""

from collections.abc import Collection, Iterator

from ebb.autoscalers import cluster_autoscaler
from ebb.model.cluster import Cluster
from ebb.model.markers import NODE_POOL
from ebb.model.node_state import NodePool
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
    is_karpenter = any(NODE_POOL in node.labels for node in cluster.nodes.values())
    if is_karpenter and not cluster.every(NodePool) and "nodepools" not in cluster.forbidden:
        message = (
            "Karpenter manages some nodes, and no NodePool was found, so its budgets and freezes "
            "are not known. Export them too: kubectl get nodepools -o json"
        )
        yield Reason(Code.MISSING_INPUT, message)
    has_groups = any(status.groups for status in cluster_autoscaler.statuses(cluster))
    if not has_groups and not cluster.forbidden and cluster_autoscaler.is_running(cluster):
        message = (
            "Cluster Autoscaler runs here, and no readable status names its node groups, so their "
            "minimums are not known. ebb reads the ConfigMap cluster-autoscaler-status"
        )
        yield Reason(Code.MISSING_INPUT, message)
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
