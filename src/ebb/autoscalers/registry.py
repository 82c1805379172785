"""Whose each node is, and what follows from that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ebb.autoscalers import aks, cluster_autoscaler, gke, karpenter
from ebb.autoscalers.cluster_autoscaler import DEFAULT_DELAY, Flags, flags_of
from ebb.autoscalers.rules import (
    AutoscalerFacts,
    Cap,
    Consolidation,
    PodRules,
    Tuning,
    with_switches,
)
from ebb.model.cluster import Cluster
from ebb.model.markers import NODE_POOL
from ebb.model.node_state import AutoscalerStatus, NodePool
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code, Reason, counted
from ebb.model.settings import AutoscalerSettings, NodeAutoscaler


def _settings_for_either(tuning: Tuning) -> dict[str, object]:
    settings: dict[str, object] = {}
    for facts in (karpenter.FACTS, cluster_autoscaler.FACTS):
        if tuning.mode in facts.modes:
            settings |= facts.settings_for(tuning)
    return settings


_CAREFUL = PodRules()
FACTS = {
    NodeAutoscaler.KARPENTER: karpenter.FACTS,
    NodeAutoscaler.CLUSTER_AUTOSCALER: cluster_autoscaler.FACTS,
    NodeAutoscaler.GKE: gke.FACTS,
    NodeAutoscaler.AKS: aks.FACTS,
    NodeAutoscaler.NONE: AutoscalerFacts(_CAREFUL),
    NodeAutoscaler.UNKNOWN: AutoscalerFacts(
        _CAREFUL, modes=tuple(Consolidation), settings_for=_settings_for_either
    ),
}
_STATUS = "configmaps/cluster-autoscaler-status"
_AUTOPILOT = Reason(
    Code.VIRTUAL_NODE,
    "it is an Autopilot node, and GKE bills by the pod: removing it saves nothing",
)


class NodeAutoscalers:
    """Answers for one cluster at one moment."""

    def __init__(self, cluster: Cluster, now: float, settings: AutoscalerSettings) -> None:
        self._cluster = cluster
        self._now = now
        self._settings = settings
        self._would_see_status = cluster.is_whole and _STATUS not in cluster.forbidden
        given = settings, self._would_see_status
        self._rules: dict[str, PodRules] = cluster.memo_on_nodes((PodRules, given), dict)
        self._never_removed: dict[str, Reason | None] = cluster.memo_on_nodes((Reason, given), dict)
        self._freezes: dict[tuple[str | None, str], Reason | None] = {}
        self._budget_caps: dict[str, Cap] = {}

    def of(self, node: Node) -> NodeAutoscaler:
        if karpenter.manages(node):
            return NodeAutoscaler.KARPENTER
        if self._settings.name:
            return self._settings.name
        if self._groups.get(node.name, True) is None or self._is_karpenter_alone:
            return NodeAutoscaler.NONE
        if gke.is_autopilot(node):
            return NodeAutoscaler.NONE
        if self._flags:
            return NodeAutoscaler.CLUSTER_AUTOSCALER
        if gke.manages(node) or aks.manages(node):
            # GKE and AKS publish the status wherever they autoscale.
            if self._would_see_status and not self._has_autoscaler:
                return NodeAutoscaler.NONE
            return NodeAutoscaler.GKE if gke.manages(node) else NodeAutoscaler.AKS
        return NodeAutoscaler.CLUSTER_AUTOSCALER if self._has_autoscaler else NodeAutoscaler.UNKNOWN

    def adds_nodes(self, node: Node) -> bool:
        """Something would launch a node for the pods that leave this one."""
        is_managed = self.of(node) not in (NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN)
        return is_managed or self.has_karpenter or gke.is_autopilot(node)

    @property
    def is_fixed_size(self) -> bool:
        """No node's removal would lower the bill."""
        nodes = self._cluster.nodes.values()
        return bool(nodes) and all(self.of(node) is NodeAutoscaler.NONE for node in nodes)

    @property
    def is_known_to_add_nodes(self) -> bool:
        return self.main() not in (NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN)

    def main(self) -> NodeAutoscaler:
        """The one with the most nodes."""
        if self.is_fixed_size:
            return NodeAutoscaler.NONE
        counts = Counter(map(self.of, self._cluster.nodes.values()))
        known = counts.keys() - {NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN}
        return max(sorted(known), key=counts.__getitem__, default=NodeAutoscaler.UNKNOWN)

    def tunings(self, assumed: Tuning) -> dict[str, Tuning]:
        """By NodePool, and under "" for the other nodes of a known autoscaler.

        Those that remove nodes come first, the largest before the others. `assumed` fills in what
        the cluster does not show.
        """
        cluster, nobodys = self._cluster, (NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN)
        managed = [node for node in cluster.nodes.values() if self.of(node) not in nobodys]
        sizes = Counter(node.labels.get(NODE_POOL, "") for node in managed)
        pools = {pool.ref.name for pool in cluster.every(NodePool)} if managed else set()
        found = {}
        for name in sorted({*sizes, *pools}):
            if name or self._settings.name is NodeAutoscaler.KARPENTER:
                found[name] = karpenter.tuning_of(cluster.find(NodePool, name), assumed)
            else:
                found[name] = (self._flags or Flags()).tuning(assumed)
        names = sorted(found, key=lambda name: (not found[name].removes_nodes, -sizes[name]))
        return {name: found[name] for name in names}

    def removal_delay(self, node: Node) -> float:
        """The seconds that its autoscaler may keep it once it is empty. 0 if not known."""
        match self.of(node):
            case NodeAutoscaler.KARPENTER:
                pool = karpenter.pool_of(self._cluster, node)
                return (pool.consolidate_after or 0) if pool else 0
            case NodeAutoscaler.CLUSTER_AUTOSCALER if self._flags:
                return self._flags.removal_delay
            case NodeAutoscaler.GKE if stated := gke.consolidation_delay(self._cluster, node):
                return stated + DEFAULT_DELAY
            case NodeAutoscaler.NONE | NodeAutoscaler.UNKNOWN:
                return 0
        return Flags().removal_delay

    def why_replaced_soon(self, node: Node) -> str | None:
        """A pod that moved there would be evicted again. The words follow the node's name."""
        return karpenter.why_replaced_soon(self._cluster, node, self._now)

    def rules(self, node_name: str) -> PodRules:
        """For the pods on that node."""
        if node_name not in self._rules:
            node = self._cluster.nodes.get(node_name)
            rules = FACTS[self.of(node)].rules if node else _CAREFUL
            if self._flags and node is None:
                rules = replace(rules, expendable_below=self._flags.rules.expendable_below)
            elif self._flags and rules is cluster_autoscaler.RULES:
                rules = self._flags.rules
            self._rules[node_name] = with_switches(rules, self._settings)
        return self._rules[node_name]

    def is_expendable(self, pod: Pod) -> bool:
        """For a Pending pod, only where Karpenter would not launch a node for it."""
        cutoff = self.rules(pod.node_name).expendable_below
        if not pod.node_name and self.has_karpenter:
            cutoff = self._settings.expendable_pods_priority_cutoff
        return cutoff is not None and pod.shape.priority < cutoff

    def why_never_removed(self, node: Node) -> Reason | None:
        """Even if it were empty."""
        if node.name not in self._never_removed:
            self._never_removed[node.name] = self._why_never_removed(node)
        never = self._never_removed[node.name]
        if never is None and self._flags and self.of(node) is NodeAutoscaler.CLUSTER_AUTOSCALER:
            # This depends on the node's pods, so it cannot be kept with the others.
            return self._flags.why_never_removed(self._cluster, node)
        return never

    def _why_never_removed(self, node: Node) -> Reason | None:
        match self.of(node):
            case NodeAutoscaler.KARPENTER:
                return karpenter.why_never_removed(self._cluster, node)
            case NodeAutoscaler.NONE if gke.is_autopilot(node):
                return _AUTOPILOT._replace(objects=(str(node.ref),))
            case NodeAutoscaler.NONE:
                message = (
                    "no autoscaler manages it, so nothing would remove it. Shrink its group "
                    "yourself, or name its autoscaler in nodes.manager.name"
                )
                return Reason(Code.FIXED_NODE, message, (str(node.ref),))
        cap = self.minimum_cap(node)
        return cap.reason if cap and cap.allowed < 1 else None

    def freeze(self, node: Node, reason: str) -> Reason | None:
        """The reason is one of those that a NodePool's budgets name."""
        key = node.labels.get(NODE_POOL), reason
        if key not in self._freezes:
            pool = karpenter.pool_of(self._cluster, node)
            self._freezes[key] = karpenter.freeze(pool, reason, self._now) if pool else None
        return self._freezes[key]

    def minimum_cap(self, node: Node) -> Cap | None:
        group = self._groups.get(node.name)
        return cluster_autoscaler.minimum_cap(group) if group and group.minimum else None

    def budget_cap(self, node: Node) -> Cap | None:
        pool = karpenter.pool_of(self._cluster, node)
        if pool and pool.ref.name not in self._budget_caps:
            self._budget_caps[pool.ref.name] = karpenter.budget_cap(self._cluster, pool, self._now)
        return self._budget_caps[pool.ref.name] if pool else None

    @cached_property
    def has_karpenter(self) -> bool:
        cluster = self._cluster
        return self._settings.name is NodeAutoscaler.KARPENTER or cluster.memo_on_nodes(
            karpenter.manages, lambda: any(map(karpenter.manages, cluster.nodes.values()))
        )

    @cached_property
    def _groups(self) -> dict[str, cluster_autoscaler.NodeGroups | None]:
        cluster, find = self._cluster, cluster_autoscaler.groups_by_node
        return cluster.memo_on_nodes(
            find, lambda: find(cluster) if cluster.every(AutoscalerStatus) else {}
        )

    @cached_property
    def _flags(self) -> Flags | None:
        return self._cluster.memo_on_nodes(flags_of, lambda: flags_of(self._cluster))

    @cached_property
    def _has_autoscaler(self) -> bool:
        cluster, is_running = self._cluster, cluster_autoscaler.is_running
        return cluster.memo_on_nodes(is_running, lambda: is_running(cluster))

    @cached_property
    def _is_karpenter_alone(self) -> bool:
        return self.has_karpenter and not self._has_autoscaler


def in_own_words(tuning: Tuning, autoscaler: NodeAutoscaler) -> str:
    """The setting, as that autoscaler's users know it."""
    is_karpenters = autoscaler is NodeAutoscaler.KARPENTER
    if tuning.is_frozen:
        return "a budget of 0 nodes"
    if tuning.mode is Consolidation.WHEN_UNDERUSED:
        said = cluster_autoscaler.threshold_of(tuning)
    elif is_karpenters or tuning.mode is Consolidation.WHEN_POSSIBLE:
        said = karpenter.policy_of(tuning)
    elif autoscaler in (NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN):
        said = "only empty nodes"
    else:
        said = cluster_autoscaler.threshold_of(tuning)
    return f"{said}, {tuning.delay}"


def no_removal_warnings(cluster: Cluster, autoscalers: NodeAutoscalers) -> Iterator[Reason]:
    """For settings under which emptying nodes saves nothing.

    A fixed group beside nodes that do scale is usual, and gets no warning.
    """
    found = filter(None, map(autoscalers.why_never_removed, cluster.nodes.values()))
    counts = Counter(why._replace(objects=()) for why in found)
    is_fixed_size = autoscalers.is_fixed_size
    for why, count in sorted(counts.items()):
        if why.code == Code.SCALE_DOWN_DISABLED:
            yield why._replace(message=f"{why.message}. That keeps {counted(count, 'node')}")
        elif is_fixed_size:
            said = f"ebb can save nothing on {counted(count, 'node')}. For each, {why.message}"
            yield why._replace(message=said)


def marks_against_counting_twice(node: Node, pod: Pod, until: float) -> dict[str, str]:
    """Annotations for a detached pod, so that no autoscaler buys room for a second replacement."""
    marks = karpenter.marks_for_detached_pod(node, pod, until)
    return marks or cluster_autoscaler.marks_for_detached_pod(node)
