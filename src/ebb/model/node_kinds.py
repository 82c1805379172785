"""Nodes that are not ordinary workers: control-plane, virtual, or still starting."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.markers import CONTROL_PLANE_LABELS, JOINING_TAINT, NODE_POOL, POOL_LABELS
from ebb.model.node_state import NodePool
from ebb.model.objects import Node, Pod
from ebb.model.spec.rules import Taint

# Cluster Autoscaler's --max-node-startup-time.
_STARTUP_SECONDS = 15 * 60
_STARTUP_TAINTS = (
    JOINING_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
# Cilium and the EBS and EFS drivers all end their startup taints with this.
_AGENT_TAINT = "/agent-not-ready"
_GPU_LABELS = (
    "k8s.amazonaws.com/accelerator",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
)
_SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_INITIALIZED, _REGISTERED = "karpenter.sh/initialized", "karpenter.sh/registered"
_COMPUTE_TYPE = "eks.amazonaws.com/compute-type"


def is_control_plane(node: Node) -> bool:
    return any(label in node.labels for label in CONTROL_PLANE_LABELS) or any(
        taint.key in CONTROL_PLANE_LABELS for taint in node.taints
    )


def is_spot(node: Node) -> bool:
    return any(node.labels.get(key) == value for key, value in _SPOT_LABELS.items())


def has_gpu_label(node: Node) -> bool:
    """That is how Cluster Autoscaler knows a GPU node."""
    return any(label in node.labels for label in _GPU_LABELS)


def is_virtual(node: Node) -> bool:
    """A virtual kubelet or Fargate, which bills by the pod."""
    labels = node.labels
    if labels.get("type") == "virtual-kubelet" or labels.get(_COMPUTE_TYPE) == "fargate":
        return True
    return bool(node.taints) and node.taint("virtual-kubelet.io/provider") is not None


def is_starting(cluster: Cluster, node: Node, now: float) -> bool:
    """It will take pods soon. One that is still like this after 15 minutes is stuck instead."""
    if node.created is not None and now - node.created >= _STARTUP_SECONDS:
        return False
    if len(lasting_taints(cluster, node)) < len(node.taints) and (node.ready or node.created):
        return True
    lacks_gpus = has_gpu_label(node) and not any(
        amount for name, amount in node.allocatable.items() if "gpu" in name
    )
    awaits_karpenter = NODE_POOL in node.labels and _INITIALIZED not in node.labels
    return node.created is not None and (not node.ready or lacks_gpus or awaits_karpenter)


def is_uninitialized(node: Node) -> bool:
    """Karpenter removes no such node, however old it is."""
    is_registered = _REGISTERED in node.labels and _INITIALIZED not in node.labels
    return is_registered or node.taint(JOINING_TAINT) is not None


def lasting_taints(cluster: Cluster | None, node: Node) -> tuple[Taint, ...]:
    """The taints that are left once the node has started."""
    pool = (
        cluster.find(NodePool, node.labels.get(NODE_POOL, "")) if cluster and node.taints else None
    )
    return tuple(
        taint
        for taint in node.taints
        if not (taint.key.startswith(_STARTUP_TAINTS) or taint.key.endswith(_AGENT_TAINT))
        and not (pool and taint.key in pool.startup_taints)
    )


def once_started(cluster: Cluster, node: Node) -> Node:
    labels = {**node.labels, _INITIALIZED: "true"} if NODE_POOL in node.labels else node.labels
    taints = lasting_taints(cluster, node)
    return replace(node, ready=True, taints=taints, labels=labels, created=None)


def is_part_of_each_node(cluster: Cluster, static_pod: Pod) -> bool:
    """True if most nodes run it, like kube-proxy on GKE, so no other node has to take it over."""

    def workers_by_pool() -> Counter[str | None]:
        return Counter(
            pool_name(node) for node in cluster.nodes.values() if not is_control_plane(node)
        )

    node = cluster.nodes.get(static_pod.node_name)
    if node is None or is_control_plane(node):
        return cluster.static_pods[static_pod.static_name] > max(1, len(cluster.nodes) / 2)
    peers = cluster.memo_on_nodes(is_part_of_each_node, workers_by_pool)[pool_name(node)]
    return cluster.static_pods[static_pod.static_name] > max(1, peers / 2)


def pool_name(node: Node, labels: Sequence[str] = POOL_LABELS) -> str | None:
    return next((node.labels[label] for label in labels if label in node.labels), None)
