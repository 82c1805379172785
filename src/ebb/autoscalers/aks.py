"""AKS's Cluster Autoscaler. Its profile turns --skip-nodes-with-local-storage off."""

from dataclasses import replace

from ebb.autoscalers import cluster_autoscaler
from ebb.autoscalers.rules import PodRules, Tuning
from ebb.model.markers import AKS_POOL
from ebb.model.objects import Node

_NOT_IN_ITS_PROFILE = (cluster_autoscaler.IGNORE_STATIC, cluster_autoscaler.GPU_THRESHOLD)


def manages(node: Node) -> bool:
    return AKS_POOL in node.labels or "kubernetes.azure.com/cluster" in node.labels


def _settings_for(tuning: Tuning) -> dict[str, object]:
    flags = cluster_autoscaler.flags_for(tuning).items()
    profile = [f"{name}={value}" for name, value in flags if name not in _NOT_IN_ITS_PROFILE]
    return {"aksProfile": profile}


FACTS = replace(
    cluster_autoscaler.FACTS,
    rules=PodRules(empty_dir=False, read_only_host_path=False, static_pods=False),
    settings_for=_settings_for,
)
