"""What follows from the flags of a Cluster Autoscaler that runs in the cluster.

A value that cannot be read, such as `$(THRESHOLD)`, is never taken to keep a node.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ebb.autoscalers.cluster_autoscaler import RULES
from ebb.autoscalers.rules import PodRules
from ebb.model.cluster import Cluster
from ebb.model.node_kinds import has_gpu_label
from ebb.model.objects import Node, Pod, Workload
from ebb.model.reasons import Code, Reason
from ebb.model.spec.selectors import as_int64
from ebb.model.times import parse_duration

THRESHOLD = "scale-down-utilization-threshold"
GPU_THRESHOLD = "scale-down-gpu-utilization-threshold"
IGNORE_DAEMONS = "ignore-daemonsets-utilization"
IGNORE_STATIC = "ignore-mirror-pods-utilization"
DEFAULT_DELAY = 600
"""Of --scale-down-unneeded-time, and of --scale-down-delay-after-add."""
_DEFAULT_THRESHOLD = 0.5
# Before this release, a node had to be below the threshold, and not just at it.
_REMOVES_AT_THRESHOLD_FROM = (1, 35)
_FALSE = ("false", "f", "0")
_VERSION = re.compile(r"autoscaler[^/:]*:v?(1)\.([0-9]{1,3})")


@dataclass(frozen=True)
class Flags:
    """One Cluster Autoscaler's."""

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
        names = ("scale-down-unneeded-time", "scale-down-delay-after-add")
        delays = (parse_duration(self.stated.get(name, "")) for name in names)
        return sum(DEFAULT_DELAY if delay is None else delay for delay in delays)

    def why_never_removed(self, cluster: Cluster, node: Node) -> Reason | None:
        """Even with only its DaemonSet and static pods."""
        if self._is_off("scale-down-enabled"):
            return _kept("has --scale-down-enabled=false, so it keeps even empty nodes")
        name = GPU_THRESHOLD if has_gpu_label(node) else THRESHOLD
        try:
            threshold = float(self.stated.get(name, _DEFAULT_THRESHOLD))
        except ValueError:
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
