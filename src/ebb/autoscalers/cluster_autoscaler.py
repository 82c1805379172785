"""Cluster Autoscaler: its node groups, what follows from its flags, and how to set it up."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ebb.autoscalers.rules import AutoscalerFacts, Cap, Consolidation, PodRules, Tuning, opt_outs_of
from ebb.model.cluster import Cluster
from ebb.model.markers import GKE_POOL, NODE_POOL, POOL_LABELS, SYSTEM_NAMESPACE, RemovalState
from ebb.model.node_kinds import has_gpu_label, is_control_plane, is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import AutoscalerStatus, ScalingGroup
from ebb.model.objects import Node, Pod, Workload
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.spec.selectors import as_int64
from ebb.model.times import parse_duration

RULES = PodRules(static_pods=False, system_pods_lapse_from=(1, 33))
SCALE_DOWN_TAINT = "ToBeDeletedByClusterAutoscaler"
_TAINTS = (SCALE_DOWN_TAINT, "DeletionCandidateOfClusterAutoscaler")
# The status is kept to the hour.
_STALE_SECONDS = 2 * 3600
_GROUP_LABELS = (*POOL_LABELS, "agentpool")
THRESHOLD = "scale-down-utilization-threshold"
GPU_THRESHOLD = "scale-down-gpu-utilization-threshold"
IGNORE_DAEMONS = "ignore-daemonsets-utilization"
IGNORE_STATIC = "ignore-mirror-pods-utilization"
_UNNEEDED_TIME = "scale-down-unneeded-time"
DEFAULT_DELAY = 600
"""Of --scale-down-unneeded-time, and of --scale-down-delay-after-add."""
_DEFAULT_THRESHOLD = 0.5
# Before this release, a node had to be below the threshold, and not just at it.
_REMOVES_AT_THRESHOLD_FROM = (1, 35)
_FALSE = ("false", "f", "0")
_VERSION = re.compile(r"autoscaler[^/:]*:v?(1)\.([0-9]{1,3})")
# Below any node that has a pod of its own. Before 1.35, a threshold of 0 removes no node.
_ONLY_EMPTY = 0.01


class NodeGroups(NamedTuple):
    """The node groups behind one pool, and how many nodes they can still lose."""

    name: str
    minimum: int
    spare: int


def statuses(cluster: Cluster) -> list[AutoscalerStatus]:
    """It may run in any namespace, but a copy elsewhere must not outweigh kube-system's."""
    found = list(cluster.every(AutoscalerStatus))
    return [status for status in found if status.ref.namespace == SYSTEM_NAMESPACE] or found


def is_its_deployment(workload: Workload) -> bool:
    return workload.ref.name.endswith("cluster-autoscaler") or workload.autoscaler_flags is not None


def is_running(cluster: Cluster) -> bool:
    if any(own.replicas for own in filter(is_its_deployment, cluster.workloads.values())):
        return True
    nodes = cluster.nodes.values()
    # A status is often left behind by a move to Karpenter, whose nodes are then younger than it.
    launched = max((node.created or 0 for node in nodes if NODE_POOL in node.labels), default=0)
    return any(taint.key in _TAINTS for node in nodes for taint in node.taints) or any(
        status.updated is None or launched < status.updated + _STALE_SECONDS
        for status in statuses(cluster)
    )


def groups_by_node(cluster: Cluster) -> dict[str, NodeGroups | None]:
    """None for a node that is in no group. A node is left out if that cannot be told.

    The status names no nodes, so a group is recognised by its nodes' names, or else by their pool.
    """
    stated = [group for status in statuses(cluster) for group in status.groups]
    nodes = [node for node in cluster.nodes.values() if _may_be_in_a_group(node)]
    pools = {pool for node in nodes if (pool := _pool(node))}
    by_prefix = {_base_name(group): group for group in stated}
    by_pool: dict[str, tuple[ScalingGroup, ...]] = {}
    for group in stated:
        named = [
            pool for pool in pools if re.search(rf"(^|-){re.escape(pool)}($|[-.])", group.name)
        ]
        if "/" in group.name:
            # AKS names the groups of a VirtualMachines pool POOL/SKU. GKE's names are URLs.
            named = [group.name.partition("/")[0]] if _is_pool_and_sku(group) else []
        if named:
            pool = max(named, key=len)
            by_pool[pool] = (*by_pool.get(pool, ()), group)
    members: dict[tuple[ScalingGroup, ...], list[Node]] = {}
    for node in nodes:
        # GKE's instances end in -xxxx, and those of a scale set in six more characters.
        own = by_prefix.get(node.name.rpartition("-")[0]) or by_prefix.get(node.name[:-6])
        members.setdefault((own,) if own else by_pool.get(_pool(node), ()), []).append(node)
    others = members.pop((), [])
    found: dict[str, NodeGroups | None] = {}
    if members:
        found = {node.name: None for node in others if _would_be_recognised(node)}
    elif stated:
        members[tuple(stated)] = others
    for groups, alike in members.items():
        minimum = sum(group.minimum for group in groups)
        staying = sum(not removal_evidence(RemovalState.GOING, cluster, node, 0) for node in alike)
        name = listed([_base_name(group) for group in groups], 2)
        found |= dict.fromkeys(
            (node.name for node in alike), NodeGroups(name, minimum, staying - minimum)
        )
    return found


def minimum_cap(group: NodeGroups) -> Cap:
    message = (
        f"Cluster Autoscaler keeps {counted(group.minimum, 'node')} in {group.name}, so it would "
        "not remove this one. Lower the group's minimum"
    )
    return Cap(group.spare, Reason(Code.GROUP_MINIMUM, message))


def _is_pool_and_sku(group: ScalingGroup) -> bool:
    return group.name.count("/") == 1


def _base_name(group: ScalingGroup) -> str:
    if _is_pool_and_sku(group):
        return group.name
    return group.name.rpartition("/")[2].removesuffix("-grp")


def _pool(node: Node) -> str:
    return next((node.labels[key] for key in _GROUP_LABELS if key in node.labels), "")


def _would_be_recognised(node: Node) -> bool:
    return node.name.startswith(("gke-", "gk3-")) if GKE_POOL in node.labels else bool(_pool(node))


def _may_be_in_a_group(node: Node) -> bool:
    return not (NODE_POOL in node.labels or is_virtual(node) or is_control_plane(node))


@dataclass(frozen=True)
class Flags:
    """Those of a Cluster Autoscaler that runs in the cluster.

    A value that cannot be read, such as `$(THRESHOLD)`, is never taken to keep a node.
    """

    stated: Mapping[str, str] = field(default_factory=dict)
    version: tuple[int, ...] = ()
    """From its image's tag, if that shows one."""

    @cached_property
    def rules(self) -> PodRules:
        keeps_local_data = not self._is_off("skip-nodes-with-local-storage")
        cutoff = as_int64(self.stated.get("expendable-pods-priority-cutoff", ""))
        return replace(
            RULES,
            empty_dir=keeps_local_data,
            read_only_host_path=keeps_local_data,
            system_pods=not self._is_off("skip-nodes-with-system-pods"),
            custom_controller_pods=not self._is_off("skip-nodes-with-custom-controller-pods"),
            expendable_below=RULES.expendable_below if cutoff is None else cutoff,
        )

    @property
    def removal_delay(self) -> float:
        names = (_UNNEEDED_TIME, "scale-down-delay-after-add")
        delays = (parse_duration(self.stated.get(name, "")) for name in names)
        return sum(DEFAULT_DELAY if delay is None else delay for delay in delays)

    def tuning(self, assumed: Tuning) -> Tuning:
        threshold = self._threshold(THRESHOLD)
        delay = parse_duration(self.stated.get(_UNNEEDED_TIME, ""))
        if threshold is not None and threshold <= _ONLY_EMPTY:
            tuning = assumed.in_mode(Consolidation.WHEN_EMPTY)
        else:
            tuning = assumed.in_mode(Consolidation.WHEN_UNDERUSED)
            tuning = tuning._replace(threshold=min(threshold or _DEFAULT_THRESHOLD, 1))
        return tuning._replace(delay_seconds=DEFAULT_DELAY if delay is None else delay)

    def why_never_removed(self, cluster: Cluster, node: Node) -> Reason | None:
        """Even with only its DaemonSet and static pods."""
        if self._is_off("scale-down-enabled"):
            return _kept("has --scale-down-enabled=false, so it keeps even empty nodes")
        name = GPU_THRESHOLD if has_gpu_label(node) else THRESHOLD
        if (threshold := self._threshold(name)) is None:
            return None
        pods = cluster.daemons_by_node[node.name].values()
        counted = [pod for pod in pods if pod.active and self._counts(pod)]
        used = _utilization(node, counted, [pod for pod in pods if not self._counts(pod)])
        # Its releases follow those of Kubernetes.
        removes_at_threshold = (self.version or node.version) >= _REMOVES_AT_THRESHOLD_FROM
        if used < threshold or (used == threshold and removes_at_threshold):
            return None
        has = f"has --{name}={threshold:g}"
        if threshold <= 0 and not removes_at_threshold:
            return _kept(f"{has}, so before 1.35 it keeps even empty nodes. Set it to 0.01")
        missing = sorted({f"--{_flag_to_ignore(pod)}=true" for pod in counted})
        fix = f"Set {' and '.join(missing)}" if missing else "Raise it"
        return _kept(
            f"{has}, and DaemonSet and static pods keep even an empty node over that. {fix}"
        )

    def _threshold(self, name: str) -> float | None:
        try:
            return float(self.stated.get(name, _DEFAULT_THRESHOLD))
        except ValueError:
            return None

    def _counts(self, pod: Pod) -> bool:
        return self.stated.get(_flag_to_ignore(pod), "false").lower() in _FALSE

    def _is_off(self, name: str) -> bool:
        return self.stated.get(name, "").lower() in _FALSE


def flags_of(cluster: Cluster) -> Flags | None:
    """None if no Deployment shows them, or if several disagree: ebb cannot tell whose a node is."""
    found = [
        Flags(workload.autoscaler_flags, _version(workload))
        for workload in cluster.workloads.values()
        if workload.autoscaler_flags is not None and workload.replicas
    ]
    return found[0] if found and all(flags == found[0] for flags in found) else None


def _version(deployment: Workload) -> tuple[int, ...]:
    containers = deployment.template.sizing.containers if deployment.template else ()
    tag = next(filter(None, (_VERSION.search(each.image) for each in containers)), None)
    return tuple(map(int, tag.groups())) if tag else ()


def _flag_to_ignore(pod: Pod) -> str:
    return IGNORE_STATIC if pod.is_static else IGNORE_DAEMONS


def _utilization(node: Node, counted: list[Pod], ignored: list[Pod]) -> float:
    """A GPU node is judged by its GPUs alone. What ignored pods hold is taken off the node."""
    names = ["cpu", "memory"]
    if has_gpu_label(node):
        names = [name for name in node.allocatable if "gpu" in name]
    shares = [0.0]
    for name in names:
        room = node.allocatable.get(name, 0) - sum(pod.requests.get(name, 0) for pod in ignored)
        shares.append(sum(pod.requests.get(name, 0) for pod in counted) / max(room, 1))
    return max(shares)


def _kept(said: str) -> Reason:
    return Reason(Code.SCALE_DOWN_DISABLED, f"Cluster Autoscaler {said}")


def marks_for_detached_pod(node: Node) -> dict[str, str]:
    """While it drains a node, it plans no room for a pod that is not from the API."""
    # The kubelet ignores this annotation.
    return {"kubernetes.io/config.source": "kube-ebb"} if node.taint(SCALE_DOWN_TAINT) else {}


def missing_input(cluster: Cluster) -> Iterator[Reason]:
    has_groups = any(status.groups for status in statuses(cluster))
    if not has_groups and not cluster.forbidden and is_running(cluster):
        message = (
            "Cluster Autoscaler runs here, and no readable status names its node groups, so their "
            "minimums are not known. ebb reads the ConfigMap cluster-autoscaler-status"
        )
        yield Reason(Code.MISSING_INPUT, message)


def flags_for(tuning: Tuning) -> dict[str, object]:
    delay = {_UNNEEDED_TIME: tuning.delay}
    if tuning.mode is not Consolidation.WHEN_EMPTY:
        return {THRESHOLD: tuning.threshold, **delay}
    # Its DaemonSets alone, or a static kube-proxy, would put an empty node over this threshold.
    ignored = {IGNORE_DAEMONS: "true", IGNORE_STATIC: "true"}
    return {THRESHOLD: _ONLY_EMPTY, **delay, **ignored, GPU_THRESHOLD: _ONLY_EMPTY}


def threshold_of(tuning: Tuning) -> str:
    return f"utilization threshold {flags_for(tuning)[THRESHOLD]}"


def _settings_for(tuning: Tuning) -> dict[str, object]:
    flags = [f"--{name}={value}" for name, value in flags_for(tuning).items()]
    return {"clusterAutoscalerFlags": flags}


FACTS = AutoscalerFacts(
    RULES,
    opt_outs_of("Cluster Autoscaler"),
    (Consolidation.WHEN_EMPTY, Consolidation.WHEN_UNDERUSED),
    _settings_for,
)
