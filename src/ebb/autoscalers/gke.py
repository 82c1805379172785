"""GKE's Cluster Autoscaler. Local storage keeps no node there."""

from ebb.autoscalers import cluster_autoscaler
from ebb.autoscalers.rules import AutoscalerFacts, PodRules
from ebb.model.cluster import Cluster
from ebb.model.markers import GKE_POOL
from ebb.model.node_state import ComputeClass
from ebb.model.objects import Node

_RULES = PodRules(
    empty_dir=False,
    read_only_host_path=False,
    static_pods=False,
    system_pods_lapse_from=(1, 32, 4, 1236000),
)
# It has no modes, since its threshold can be set only for the nodes of a custom ComputeClass.
FACTS = AutoscalerFacts(_RULES, cluster_autoscaler.FACTS.opt_outs)


def manages(node: Node) -> bool:
    return GKE_POOL in node.labels or "cloud.google.com/gke-os-distribution" in node.labels


def is_autopilot(node: Node) -> bool:
    return node.name.startswith("gk3-")


def consolidation_delay(cluster: Cluster, node: Node) -> float | None:
    """If the node's ComputeClass states one."""
    stated = cluster.find(ComputeClass, node.labels.get("cloud.google.com/compute-class", ""))
    return stated.consolidation_delay if stated else None
