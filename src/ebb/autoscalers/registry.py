"""Whose each node is, and what follows from that."""

from dataclasses import replace
from functools import cached_property

from ebb.autoscalers import aks, cluster_autoscaler, gke, karpenter
from ebb.autoscalers.autoscaler_flags import DEFAULT_DELAY, Flags, flags_of
from ebb.autoscalers.rules import Cap, PodRules, with_switches
from ebb.model.cluster import Cluster
from ebb.model.node_state import AutoscalerStatus
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code, Reason
from ebb.model.settings import AutoscalerSettings, NodeAutoscaler

_RULES = {
    NodeAutoscaler.KARPENTER: karpenter.RULES,
    NodeAutoscaler.CLUSTER_AUTOSCALER: cluster_autoscaler.RULES,
    NodeAutoscaler.GKE: gke.RULES,
    NodeAutoscaler.AKS: aks.RULES,
}
_CAREFUL = PodRules()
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
        # GKE and AKS publish the status wherever they autoscale.
        if (
            self._would_see_status
            and not self._has_autoscaler
            and (gke.manages(node) or aks.manages(node))
        ):
            return NodeAutoscaler.NONE
        if gke.manages(node):
            return NodeAutoscaler.GKE
        if aks.manages(node):
            return NodeAutoscaler.AKS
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

    def removal_delay(self, node: Node) -> float:
        """The seconds that its manager may leave it standing once it is empty. 0 if not known."""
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
            rules = _RULES.get(self.of(node), _CAREFUL) if node else _CAREFUL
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
                    "yourself, or name its manager in nodes.manager.name"
                )
                return Reason(Code.FIXED_NODE, message, (str(node.ref),))
        cap = self.minimum_cap(node)
        return cap.reason if cap and cap.allowed < 1 else None

    def freeze(self, node: Node, *reasons: str) -> Reason | None:
        """The reasons are those of a NodePool's budgets."""
        pool = karpenter.pool_of(self._cluster, node) if karpenter.manages(node) else None
        freezes = (karpenter.freeze(pool, reason, self._now) for reason in reasons if pool)
        return next(filter(None, freezes), None)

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
    def _groups(self) -> dict[str, cluster_autoscaler.Group | None]:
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
