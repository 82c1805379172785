"""Signs that ebb has seen only a part of a cluster, in which nodes look easier to remove."""

from collections.abc import Collection, Iterator

from ebb.autoscalers import cluster_autoscaler, karpenter
from ebb.model.cluster import Cluster
from ebb.model.markers import SYSTEM_NAMESPACE
from ebb.model.node_removal import is_empty
from ebb.model.objects import Pod
from ebb.model.policies import Pdb
from ebb.model.reasons import Code, Reason, listed

_FEW_NODES, _FEW_ABSENT, _FEW_EMPTY = 10, 0.1, 0.25


def permission_warnings(forbidden: Collection[str]) -> Iterator[Reason]:
    if forbidden:
        message = (
            f"ebb was not allowed to list {', '.join(sorted(forbidden))}, so the limits that they "
            "state are left out. Grant list and watch on them"
        )
        yield Reason(Code.MISSING_PERMISSION, message)


def why_partial(cluster: Cluster) -> str:
    """A sentence, if most of the pods are plainly missing. Then no saving means anything."""
    nodes = cluster.nodes.values()
    # A file that someone wrote by hand has few nodes, and they have no UIDs.
    is_exported = any(node.uid for node in nodes)
    running = {pod.namespace for pod in cluster.pods.values() if pod.node_name}
    if cluster.is_whole or not (is_exported or len(nodes) > _FEW_NODES):
        return ""
    with_pods = {pod.namespace for pod in cluster.pods.values()}
    absent = {
        ref: workload.replicas
        for ref, workload in cluster.workloads.items()
        if ref.kind == "ReplicaSet" and workload.replicas and ref.namespace not in with_pods
    }
    if running <= {SYSTEM_NAMESPACE} or (is_exported and len(running) == 1):
        found = f"running pods only in {listed([*running])}" if running else "no running pod"
    elif sum(absent.values()) > _FEW_ABSENT * len(cluster.pods):
        namespaces = listed(sorted({ref.namespace for ref in absent}))
        found = f"ReplicaSets in {namespaces}, and none of their pods"
    else:
        return ""
    return (
        f"ebb gives no saving, because the input is only a part of the cluster: it has {found}. "
        "Export with -A, or use `ebb snapshot`."
    )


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
    is_exported = any(node.uid for node in cluster.nodes.values())
    if why_partial(cluster) or (is_exported and not looks_whole):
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
    elif len(cluster.nodes) > _FEW_NODES:
        empty = sum(is_empty(cluster, node) for node in cluster.nodes.values())
        if empty > _FEW_EMPTY * len(cluster.nodes):
            message = (
                f"{empty} of {len(cluster.nodes)} nodes run no workload's pod. If the input lacks "
                "some namespaces, this answer is wrong. `ebb snapshot` saves them all"
            )
            yield Reason(Code.MISSING_INPUT, message)


def missing_for_moves(cluster: Cluster, moving_pods: Collection[Pod]) -> Iterator[Reason]:
    """What could forbid these moves, and is not in the input."""
    if cluster.is_whole or not moving_pods:
        return
    if not cluster.every(Pdb):
        message = "the input has no disruption budgets. If the cluster has, export them too"
        yield Reason(Code.MISSING_INPUT, f"{message}: kubectl get pdb -A -o json")
    ownerless = (pod for pod in moving_pods if not cluster.owner_of(pod))
    if kinds := {pod.owner.ref.kind for pod in ownerless if pod.owner}:
        said = "the input lacks the moving pods' owners, which ebb takes on trust. Export them too"
        command = f"kubectl get {','.join(sorted(kinds)).lower()} -A -o json"
        yield Reason(Code.MISSING_INPUT, f"{said}: {command}")
