"""The labels, annotations and taints that ebb reads or writes: its own, and other tools'."""

from enum import Enum

from ebb.model.opt_outs import CA, OPT_OUT_ANNOTATIONS

ZONE = "topology.kubernetes.io/zone"
LEGACY_ZONE = "failure-domain.beta.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
MIRROR = "kubernetes.io/config.mirror"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
REVISION = "deployment.kubernetes.io/revision"

ENABLED = "kube-ebb.io/enabled"
PROFILE = "kube-ebb.io/profile"
SPREAD_WEIGHTS = "kube-ebb.io/spread-weights"
MANAGED_COST = "kube-ebb.io/managed-cost"
VICTIM_UNTIL = "kube-ebb.io/victim-until"
SHELTERED_UNTIL = "kube-ebb.io/sheltered-until"
DRAINING_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/ebb-draining"
EBBING_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/ebb-ebbing"
FENCE_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/ebb-fence"
OWN_TAINTS = (DRAINING_TAINT, EBBING_TAINT, FENCE_TAINT)
EMPTIED = "kube-ebb.io/emptied"
PAUSED = "kube-ebb.io/paused"
MANAGED_BY = {"app.kubernetes.io/managed-by": "kube-ebb"}

CA_DAEMON = CA + "daemonset-pod"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
# The Vertical Pod Autoscaler sets a replacement's requests again.
VPA_MANAGED = "vpaUpdates"
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
JOINING_TAINT = "karpenter.sh/unregistered"
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
)


class Fate(Enum):
    """What another tool's taint says about a node's future."""

    GOING = "going"
    UNWANTED = "unwanted"


# Taint key: the node's fate, and how to say it.
NODE_FATES: dict[str, tuple[Fate, str]] = {
    DRAINING_TAINT: (Fate.GOING, "is being drained by ebb"),
    "ToBeDeletedByClusterAutoscaler": (Fate.GOING, "is being removed by Cluster Autoscaler"),
    "karpenter.sh/disrupted": (Fate.GOING, "is being disrupted by Karpenter"),
    "karpenter.sh/disruption": (Fate.GOING, "is being disrupted by Karpenter"),
    "aws-node-termination-handler/spot-itn": (Fate.GOING, "has a spot interruption notice"),
    "aws-node-termination-handler/asg-lifecycle-termination": (Fate.GOING, "is being terminated"),
    "aws-node-termination-handler/scheduled-maintenance": (Fate.GOING, "is due for maintenance"),
    "cloud.google.com/impending-node-termination": (Fate.GOING, "has a termination notice"),
    "node.cloudprovider.kubernetes.io/shutdown": (Fate.GOING, "is shut down"),
    "node.kubernetes.io/out-of-service": (Fate.GOING, "is out of service"),
    "DeletionCandidateOfClusterAutoscaler": (Fate.UNWANTED, "is unneeded by Cluster Autoscaler"),
    "aws-node-termination-handler/rebalance-recommendation": (
        Fate.UNWANTED,
        "is at risk of a spot interruption",
    ),
}

# No other annotation is kept in memory.
READ_ANNOTATIONS = frozenset(
    {
        MIRROR,
        DELETION_COST,
        REVISION,
        ENABLED,
        PROFILE,
        SPREAD_WEIGHTS,
        MANAGED_COST,
        VICTIM_UNTIL,
        SHELTERED_UNTIL,
        EMPTIED,
        PAUSED,
        CA_DAEMON,
        BIND_COMPLETED,
        VPA_MANAGED,
        *OPT_OUT_ANNOTATIONS,
    }
)
