"""The labels, annotations and taints that ebb reads or writes: its own, and other tools'."""

from enum import Enum

from ebb.model.opt_outs import CA, OPT_OUT_ANNOTATIONS

ZONE = "topology.kubernetes.io/zone"
LEGACY_ZONE = "failure-domain.beta.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
SYSTEM_NAMESPACE = "kube-system"
MIRROR = "kubernetes.io/config.mirror"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
REVISION = "deployment.kubernetes.io/revision"
HELM_RELEASE = "meta.helm.sh/release-name"
ARGO_TRACKING = "argocd.argoproj.io/tracking-id"

ENABLED = "kube-ebb.io/enabled"
PROFILE = "kube-ebb.io/profile"
SPREAD_WEIGHTS = "kube-ebb.io/spread-weights"
LOAD = "kube-ebb.io/load"
MANAGED_COST = "kube-ebb.io/managed-cost"
VICTIM_UNTIL = "kube-ebb.io/victim-until"
SHELTERED_UNTIL = "kube-ebb.io/sheltered-until"
MOVE = "kube-ebb.io/move"
SURGE = "kube-ebb.io/loan"
NOMINATION = "kube-ebb.io/landing"
"""A scheduling gate, and the annotation beside it that names the node."""
FAILED_MOVES = "kube-ebb.io/failed-moves"
HOLD = "kube-ebb.io/held"
EVICTING = "kube-ebb.io/evicting"
MOVE_MARKS = (SURGE, NOMINATION, FAILED_MOVES, HOLD, EVICTING)
ORDER = "kube-ebb.io/order"
PLACEHOLDER_NAMESPACES = ("ebb-placeholders", "ebb-placeholders-cli")
"""The chart's, and the one that ebb makes where there is no chart. Each has a PriorityClass."""
DRAINING_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/ebb-draining"
EBBING_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/ebb-ebbing"
KEEP_OFF_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/ebb-fence"
OWN_TAINTS = (DRAINING_TAINT, EBBING_TAINT, KEEP_OFF_TAINT)
EMPTIED = "kube-ebb.io/emptied"
REPLACED_SUFFIX = ",replaced"
"""It follows the time in `EMPTIED`, if a swap has emptied the node."""
UPGRADE = "kube-ebb.io/upgrade"
PAUSED = "kube-ebb.io/paused"
MANAGED_BY = {"app.kubernetes.io/managed-by": "kube-ebb"}

CA_DAEMON = CA + "daemonset-pod"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
AUTOSCALER_UPDATED = CA + "last-updated"
# The Vertical Pod Autoscaler sets a replacement's requests again.
VPA_MANAGED = "vpaUpdates"
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
JOINING_TAINT = "karpenter.sh/unregistered"
NODE_POOL = "karpenter.sh/nodepool"
GKE_POOL, AKS_POOL = "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"
POOL_LABELS = (
    NODE_POOL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    GKE_POOL,
    AKS_POOL,
    "kops.k8s.io/instancegroup",
)


class RemovalState(Enum):
    """What another tool's taint says about a node's future."""

    GOING = "going"
    UNWANTED = "unwanted"


# For each taint key: the words that follow the node's name in a message.
GOING_TAINTS = {
    DRAINING_TAINT: "is being drained by ebb",
    "ToBeDeletedByClusterAutoscaler": "is being removed by Cluster Autoscaler",
    "karpenter.sh/disrupted": "is being disrupted by Karpenter",
    "karpenter.sh/disruption": "is being disrupted by Karpenter",
    "aws-node-termination-handler/spot-itn": "has a spot interruption notice",
    "aws-node-termination-handler/asg-lifecycle-termination": "is being terminated",
    "aws-node-termination-handler/scheduled-maintenance": "is due for maintenance",
    "cloud.google.com/impending-node-termination": "has a termination notice",
    "node.cloudprovider.kubernetes.io/shutdown": "is shut down",
    "node.kubernetes.io/out-of-service": "is out of service",
}
UNWANTED_TAINTS = {
    "DeletionCandidateOfClusterAutoscaler": "is unneeded by Cluster Autoscaler",
    "aws-node-termination-handler/rebalance-recommendation": "is at risk of a spot interruption",
}
REMOVAL_TAINTS = GOING_TAINTS | UNWANTED_TAINTS

NOTICE_TAINTS = (
    "aws-node-termination-handler/spot-itn",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
)
"""The node goes within moments, whether or not its pods have moved."""

# No other annotation is kept in memory.
READ_ANNOTATIONS = frozenset(
    {
        MIRROR,
        DELETION_COST,
        REVISION,
        HELM_RELEASE,
        ARGO_TRACKING,
        ENABLED,
        PROFILE,
        SPREAD_WEIGHTS,
        LOAD,
        MANAGED_COST,
        VICTIM_UNTIL,
        SHELTERED_UNTIL,
        MOVE,
        *MOVE_MARKS,
        ORDER,
        EMPTIED,
        UPGRADE,
        PAUSED,
        CA_DAEMON,
        BIND_COMPLETED,
        SELECTED_NODE,
        DEFAULT_CLASS,
        INDEX_FAILURES,
        AUTOSCALER_UPDATED,
        VPA_MANAGED,
        *OPT_OUT_ANNOTATIONS,
    }
)
