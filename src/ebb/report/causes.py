"""Who disrupted a pod, and why a node went. Each answer rests on a mark in the cluster."""

from enum import StrEnum

from ebb.autoscalers import karpenter
from ebb.autoscalers.cluster_autoscaler import SCALE_DOWN_TAINT
from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT, EMPTIED, REPLACED_SUFFIX
from ebb.model.moves import Surge, evicting_of, surge_of
from ebb.model.node_removal import is_empty
from ebb.model.objects import Node, Pod
from ebb.model.ownership import workload_of


class Cause(StrEnum):
    """The record and the JSON have these values, so they are stable."""

    LOOP = "ebb-loop"
    COMMAND = "ebb-command"
    EVACUATION = "evacuation"
    KARPENTER = "karpenter"
    CLUSTER_AUTOSCALER = "cluster-autoscaler"
    OTHER_EVICTION = "other-eviction"
    PREEMPTION = "preemption"
    KUBELET = "kubelet"
    NODE_LOST = "node-lost"
    TAINT = "taint"
    OTHER = "other"


class NodeChange(StrEnum):
    """All but the first are removals."""

    ADDED = "added"
    REPLACED = "replaced"
    EMPTIED = "emptied"
    OTHER = "other"


_BY_REASON = {
    "PreemptionByScheduler": Cause.PREEMPTION,
    "TerminationByKubelet": Cause.KUBELET,
    "DeletionByPodGC": Cause.NODE_LOST,
}


def cause_of(cluster: Cluster, pod: Pod, now: float) -> Cause | None:
    """For a pod that has just stopped. None if nothing shows that it was disrupted."""
    if pod.disruption is None:
        return None
    if pod.disruption.reason == "EvictionByEvictionAPI":
        return _evictor(cluster, pod, pod.disruption.since or now)
    if pod.disruption.reason == "DeletionByTaintManager":
        return Cause.NODE_LOST if is_on_lost_node(cluster, pod) else Cause.TAINT
    return _BY_REASON.get(pod.disruption.reason, Cause.OTHER)


def is_on_lost_node(cluster: Cluster, pod: Pod) -> bool:
    node = cluster.nodes.get(pod.node_name)
    return node is None or not node.ready


def cause_of_surge(surge: Surge) -> Cause:
    if surge.is_evacuation:
        return Cause.EVACUATION
    return Cause.LOOP if surge.is_loop else Cause.COMMAND


def _evictor(cluster: Cluster, pod: Pod, evicted_at: float) -> Cause | None:
    if surge := surge_of(pod):
        return cause_of_surge(surge)
    if (mark := evicting_of(pod)) and not mark.is_overdue(evicted_at):
        return Cause.LOOP if mark.is_loop else Cause.COMMAND
    node = cluster.nodes.get(pod.node_name)
    if node and karpenter.is_draining(node):
        return Cause.KARPENTER
    if node and node.taint(SCALE_DOWN_TAINT):
        return Cause.CLUSTER_AUTOSCALER
    return None if _is_unused_replacement(cluster, pod) else Cause.OTHER_EVICTION


def _is_unused_replacement(cluster: Cluster, pod: Pod) -> bool:
    """To roll a surge back, ebb evicts the replacement that never became Ready."""
    if pod.ready or pod.lost_readiness is not None:
        return False
    workload = workload_of(cluster, pod)
    return workload.traits.can_surge and bool(cluster.pods_by_owner[workload])


def removal_of(cluster: Cluster, node: Node) -> NodeChange:
    """`node` is as it was last seen."""
    if EMPTIED in node.annotations:
        is_replaced = node.annotations[EMPTIED].endswith(REPLACED_SUFFIX)
        return NodeChange.REPLACED if is_replaced else NodeChange.EMPTIED
    # `--delete-node` deletes a node that has only the taint.
    if node.taint(DRAINING_TAINT) and is_empty(cluster, node):
        return NodeChange.EMPTIED
    return NodeChange.OTHER
