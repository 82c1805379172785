"""AKS's Cluster Autoscaler. Its profile turns --skip-nodes-with-local-storage off."""

from ebb.autoscalers.rules import PodRules
from ebb.model.markers import AKS_POOL
from ebb.model.objects import Node

RULES = PodRules(empty_dir=False, read_only_host_path=False, static_pods=False)


def manages(node: Node) -> bool:
    return AKS_POOL in node.labels or "kubernetes.azure.com/cluster" in node.labels
