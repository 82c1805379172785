"""Workloads whose next rollout cannot take its first step."""

from collections.abc import Iterator

from ebb.advice.check.findings import Finding, Severity
from ebb.advice.lint.codes import LintCode
from ebb.advice.lint.manifests import Manifests
from ebb.advice.lint.replicas import ReplicaLimits
from ebb.model.objects import Workload
from ebb.model.ownership import owner_note
from ebb.model.policies import RolloutStrategy
from ebb.model.reasons import counted
from ebb.model.storage import Claim
from ebb.moves.eviction.quotas import Quotas


class Rollouts:
    """A rollout hangs if no old pod may go first, and no new pod can start beside the old ones."""

    def __init__(self, manifests: Manifests, limits: ReplicaLimits | None) -> None:
        self._manifests, self._limits = manifests, limits
        self._quotas = Quotas(manifests.cluster)

    def findings(self, workload: Workload) -> Iterator[Finding]:
        manifests, ref, strategy = self._manifests, workload.ref, workload.strategy
        is_new = ref in manifests.new
        replicas = manifests.replicas(workload).least if is_new else workload.replicas
        if strategy is None or not replicas or strategy.lets_an_old_pod_go_first(replicas):
            return
        severity = Severity.ERROR if is_new else Severity.WARNING
        why = self._held_claim(workload) or self._full_quota(workload)
        if not why and self._limits and (full := self._limits.why_no_surge(workload, replicas)):
            why = f"no new pod fits beside the old ones, as {full.why}"
            if full.may_grow:
                severity = Severity.INFO
                why += ", unless Karpenter can launch a node in another zone"
        if why:
            message = f"its next rollout hangs: {why}. {_advice(strategy, replicas)}"
            message += owner_note(manifests.cluster, ref)
            location = manifests.outline.locate(ref, ("spec", "strategy"))
            yield Finding(LintCode.ROLLOUT_HANGS.value, severity, ref, message, location=location)

    def _held_claim(self, workload: Workload) -> str | None:
        shape = self._manifests.workloads[workload.ref][1]
        for name in shape.volumes.claims:
            claim = self._manifests.cluster.find(Claim, name, shape.namespace)
            if claim and "ReadWriteOncePod" in claim.access_modes:
                return f"the old pod holds the ReadWriteOncePod claim {name}"
        return None

    def _full_quota(self, workload: Workload) -> str | None:
        """Only for a settled workload, since a rollout under way has already taken its surge."""
        pods = [pod for pod in self._manifests.cluster.pods_of_workload(workload.ref) if pod.active]
        if workload.ref in self._manifests.new or len(pods) != workload.replicas:
            return None
        refusal = self._quotas.refusal(pods[0], beside_it=True)
        return f"{refusal.objects[-1]} admits no further pod" if refusal else None


def _advice(strategy: RolloutStrategy, replicas: int) -> str:
    if strategy.routes_by_revision:
        return "Its strategy keeps every old pod until the new ones run, so make room for them"
    effect = ", which takes it down for each rollout" if replicas == 1 else ""
    return (
        f"With {counted(replicas, 'replica')}, maxUnavailable: {strategy.max_unavailable} lets no "
        f"old pod go first. Make room for one more, or set maxUnavailable: 1{effect}"
    )
