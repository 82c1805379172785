"""The Helm values and the autoscaler's settings that make a cluster run as a trial did."""

from ebb.autoscalers.autoscaler_flags import (
    GPU_THRESHOLD,
    IGNORE_DAEMONS,
    IGNORE_STATIC,
    THRESHOLD,
)
from ebb.model.settings import LoopSettings, NodeAutoscaler
from ebb.simulation.policies.registry import CONSOLIDATE, SHELTER, STOCK
from ebb.simulation.setup import Consolidation, Setup, Trial

# Below any node that has a pod of its own. Before 1.35, a threshold of 0 removes no node.
_ONLY_EMPTY = 0.01


def helm_values(trial: Trial) -> dict[str, object]:
    if trial.policy == STOCK:
        return {}
    values: dict[str, object] = {"allWorkloads": True, "taintEbbingNodes": True}
    if trial.policy == SHELTER:
        values["shelterNodes"] = True
    if trial.policy == CONSOLIDATE:
        values["consolidate"] = True
        if (payback := trial.setup.loops.payback_seconds) != LoopSettings().payback_seconds:
            values["config"] = {"loops": {"paybackSeconds": round(payback)}}
    return values


def autoscaler_settings(setup: Setup, manager: NodeAutoscaler) -> dict[str, object]:
    """Where the manager is not known, for each one that has this mode."""
    found: dict[str, object] = {}
    mode, delay = setup.consolidation, _duration(setup.removal_delay)
    if (
        manager in (NodeAutoscaler.KARPENTER, NodeAutoscaler.UNKNOWN)
        and mode is not Consolidation.WHEN_UNDERUSED
    ):
        policy = "WhenEmpty" if mode is Consolidation.WHEN_EMPTY else "WhenEmptyOrUnderutilized"
        disruption = {"consolidationPolicy": policy, "consolidateAfter": delay}
        found["nodePool"] = {"spec": {"disruption": disruption}}
    if (
        manager not in (NodeAutoscaler.KARPENTER, NodeAutoscaler.GKE, NodeAutoscaler.NONE)
        and mode is not Consolidation.WHEN_POSSIBLE
    ):
        flags = _flags(setup, is_aks=manager is NodeAutoscaler.AKS)
        if manager is NodeAutoscaler.AKS:
            found["aksProfile"] = flags
        else:
            found["clusterAutoscalerFlags"] = [f"--{flag}" for flag in flags]
    return found


def _flags(setup: Setup, is_aks: bool) -> list[str]:
    delay = f"scale-down-unneeded-time={_duration(setup.removal_delay)}"
    if setup.consolidation is not Consolidation.WHEN_EMPTY:
        return [f"{THRESHOLD}={setup.threshold}", delay]
    # Its DaemonSets alone, or a static kube-proxy, would put an empty node over this threshold.
    flags = [f"{THRESHOLD}={_ONLY_EMPTY}", delay, f"{IGNORE_DAEMONS}=true"]
    if not is_aks:
        # AKS's profile has neither of these.
        flags += [f"{IGNORE_STATIC}=true", f"{GPU_THRESHOLD}={_ONLY_EMPTY}"]
    return flags


def _duration(seconds: float) -> str:
    """AKS takes only minutes."""
    return f"{seconds:.0f}s" if seconds % 60 else f"{seconds // 60:.0f}m"
