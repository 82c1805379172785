"""The fix for each cause that has one."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import product

from msgspec.structs import replace

from ebb.advice.blockers import pool_fixes, rule_fixes
from ebb.advice.blockers.grouping import Blocker
from ebb.advice.blockers.lasting import made_to_last
from ebb.advice.blockers.patches import (
    REMOVE_OBJECT,
    Change,
    Fix,
    annotate,
    annotate_template,
    change_template,
    kubectl,
    left_to_a_person,
    patch,
)
from ebb.advice.savings import IN_TURN, take_turns
from ebb.model.cluster import Cluster
from ebb.model.markers import MOVE
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod
from ebb.model.opt_outs import OPT_OUTS, SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT, On
from ebb.model.ownership import operator_of
from ebb.model.policies import Pdb, PdbStatus, Quota
from ebb.model.reasons import Code, listed
from ebb.model.refs import Ref
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.eviction.quotas import Quotas

# The disruption controller takes maxUnavailable only for pods of these kinds, or with a scale.
_HAS_REPLICAS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")

PLACEMENT_RULES: dict[str, Callable[[Ref, list[Pod]], Fix | None]] = {
    Code.TOPOLOGY_SPREAD: rule_fixes.soften_spread,
    Code.NEEDS_NODE_DELETION: rule_fixes.honor_taints,
    Code.POD_ANTI_AFFINITY: rule_fixes.soften_anti_affinity,
    Code.NO_SECOND_COPY: rule_fixes.soften_anti_affinity,
    Code.TOLERATES_DRAIN: rule_fixes.narrow_tolerations,
}


class Fixes:
    """Finds the fix for each blocker of one cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @cached_property
    def _pdbs(self) -> Pdbs:
        return Pdbs(self._cluster)

    def of(self, blocker: Blocker) -> Fix | None:
        fix = self._direct_fix(blocker)
        return made_to_last(self._cluster, fix) if fix else None

    def _direct_fix(self, blocker: Blocker) -> Fix | None:
        cause, subject = blocker.key
        if cause == Code.BUDGET_SHARED:
            # Only --waive asks for this. A plan counts such nodes among its further rounds.
            return Fix("Drain the nodes in turn", [], [], take_turns)
        if subject is None or cause not in FIXABLE:
            return None
        if subject.kind == "Node" and not blocker.pods:
            return self._node_opted_out(subject)
        if subject.kind == "NodePool":
            return pool_fixes.let_nodes_go(self._cluster, subject, cause)
        pods = self._all_pods(subject, blocker)
        if cause in PLACEMENT_RULES:
            return PLACEMENT_RULES[cause](subject, pods)
        return _FOR_PODS[cause](self, subject, pods)

    def _all_pods(self, workload: Ref, blocker: Blocker) -> list[Pod]:
        """A patch reaches the workload's other pods too. The blocking pods come first."""
        cluster, pods = self._cluster, dict(blocker.pods)
        owners = {pod.owner.ref for pod in pods.values() if pod.owner}
        owners |= {workload, *(child.ref for child in cluster.replica_sets_of(workload))}
        for owner in sorted(owners):
            pods |= sorted(cluster.pods_by_owner[owner].items())
        return [pod for pod in pods.values() if pod.active]

    def _node_opted_out(self, ref: Ref) -> Fix:
        node = self._cluster.nodes[ref.name]
        changes = dict.fromkeys(
            opt_out.key
            for opt_out in OPT_OUTS
            if opt_out.on is On.NODE and opt_out.applies(node.annotations)
        )
        return annotate("Remove the annotation", [ref], changes)

    def _opted_out(self, workload: Ref, pods: list[Pod]) -> Fix | None:
        """Whoever has opted out of ebb itself needs no advice from it."""
        changes: dict[str, str | None] = {}
        marked: dict[str, Pod] = {}
        for opt_out, pod in product(OPT_OUTS, pods):
            if opt_out.on is not On.NODE and opt_out.applies(pod.annotations):
                changes[opt_out.key] = None
                marked[pod.key] = pod
        if not changes:
            return None
        advice = "If its pods may be evicted, drop the opt-out"
        # An annotation that only some of the pods have did not come from the template.
        if len(marked) < len(pods):
            return annotate(advice, [pod.ref for pod in marked.values()], changes)
        return annotate_template(advice, workload, pods, changes)

    def _safe_to_evict(self, workload: Ref, pods: list[Pod], advice: str) -> Fix:
        return annotate_template(advice, workload, pods, {SAFE_TO_EVICT: "true"})

    def _job(self, workload: Ref, pods: list[Pod]) -> Fix:
        advice = "Let the Job finish. Next time, have its podFailurePolicy ignore DisruptionTarget"
        return left_to_a_person(advice, workload, self._safe_to_evict(workload, pods, advice).apply)

    def _local_storage(self, workload: Ref, pods: list[Pod]) -> Fix:
        names = sorted({name for pod in pods for name in pod.shape.volumes.local})
        advice = f"If what its pods keep on the node may be lost ({listed(names, 2)}), say so"
        return annotate_template(advice, workload, pods, {SAFE_LOCAL_VOLUMES: ",".join(names)})

    def _node_name(self, workload: Ref, pods: list[Pod]) -> Fix:
        def apply(cluster: Cluster) -> None:
            for owner in filter(None, map(cluster.owner_of, pods)):
                cluster.put(replace(owner, template_node=""))

        advice = "Let the scheduler choose its node"
        return change_template(advice, workload, {"spec": {"nodeName": None}}, apply)

    def _rollout(self, workload: Ref, _: list[Pod]) -> Fix | None:
        if workload not in self._cluster.workloads:
            return None
        changes = {MOVE: MoveKind.EVICT_FIRST.value}
        advice = "If it can do with one pod fewer during a move, say so"
        return annotate(advice, [workload], changes)

    def _quota(self, _: Ref, pods: list[Pod]) -> Fix | None:
        refusal = Quotas(self._cluster).refusal(pods[0])
        quotas = self._cluster.every(Quota, pods[0].namespace)
        named = [quota.ref for quota in quotas if refusal and str(quota.ref) in refusal.objects]
        if not named:
            return None
        advice = f"Change the quota {named[0].name} or the template, so that a new pod is admitted"
        return left_to_a_person(advice, named[0], partial(_remove, named))

    def _covering(self, pods: list[Pod]) -> list[Pdb]:
        by_ref = {pdb.ref: pdb for pod in pods for pdb in self._pdbs.consulted(pod)}
        return [by_ref[ref] for ref in sorted(by_ref)]

    def _several_pdbs(self, _: Ref, pods: list[Pod]) -> Fix | None:
        """There is a fix only if one PDB covers all the others' pods, so no pod loses its PDB."""
        shapes = {
            pdb.ref: set(self._cluster.shapes_matching(pdb.ref.namespace, pdb.selector))
            for pdb in self._covering(pods)
            if pdb.selector is not None
        }

        def claim_to_stay(ref: Ref) -> tuple[int, bool, int]:
            """Among PDBs that cover the same pods, an operator's stays, or else the strictest."""
            is_owned = operator_of(self._cluster, ref) is not None
            return len(shapes[ref]), is_owned, -self._pdbs.status(ref).allowed

        kept = max(shapes, key=claim_to_stay)
        others = [ref for ref in shapes if ref != kept]
        if not all(shapes[ref] <= shapes[kept] for ref in others):
            return None
        changes = [Change(ref, REMOVE_OBJECT) for ref in others]
        commands = [kubectl("delete", ref) for ref in others]
        advice = f"Keep only the budget {kept.name}, which covers the same pods"
        return Fix(advice, changes, commands, partial(_remove, others))

    def _pdb_spent(self, workload: Ref, pods: list[Pod]) -> Fix | None:
        pdb = self._pdbs.consulted(pods[0])[0]
        status, expected = self._pdbs.status(pdb.ref), self._pdbs.expected(pdb)
        spec: dict[str, object] = {}
        if status.is_current and status.desired >= expected:
            has_replicas = workload.kind in _HAS_REPLICAS
            min_available = None if has_replicas else expected - 1
            max_unavailable = 1 if has_replicas else None
            if (pdb.min_available, min_available) != (None, None):
                spec["minAvailable"] = min_available
            if (pdb.max_unavailable, max_unavailable) != (None, None):
                spec["maxUnavailable"] = max_unavailable
            allowed = IN_TURN if status.healthy >= expected else 0
            status = PdbStatus(allowed, status.healthy, expected - 1)
            pdb = replace(pdb, min_available=min_available, max_unavailable=max_unavailable)
            effect = "Its nodes then go in turn" if expected > 1 else "A move then takes it down"
            advice = f"Let its budget allow one disruption. {effect}"
        elif not all(pod.ready for pod in pods) and not pdb.always_allows_unhealthy:
            spec = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
            pdb = replace(pdb, always_allows_unhealthy=True)
            advice = "Let its budget release the pods that are not Ready"
        else:
            return None
        fields, apply = {"spec": spec}, partial(_update, replace(pdb, status=status))
        return Fix(advice, [Change(pdb.ref, fields)], [patch(pdb.ref, fields)], apply)

    def _pdb_failed(self, _: Ref, pods: list[Pod]) -> Fix:
        pdb = self._pdbs.consulted(pods[0])[0]
        status = self._pdbs.once_synced(pdb)
        status = status._replace(allowed=IN_TURN if status.allowed else 0)
        advice = (
            f"Have the budget {pdb.ref.name} select only pods whose owner has replicas, and no "
            "Job's or DaemonSet's. Or give it a number as minAvailable"
        )
        return left_to_a_person(advice, pdb.ref, partial(_update, replace(pdb, status=status)))


def _update(pdb: Pdb, cluster: Cluster) -> None:
    """Another fix may have deleted it."""
    if cluster.get(pdb.ref):
        cluster.put(pdb)


def _remove(refs: list[Ref], cluster: Cluster) -> None:
    for ref in refs:
        cluster.remove(ref)


_FOR_PODS: dict[str, Callable[[Fixes, Ref, list[Pod]], Fix | None]] = {
    Code.OPTED_OUT: Fixes._opted_out,
    Code.UNOWNED_POD: partial(
        Fixes._safe_to_evict, advice="If it may be lost for good, say so, or delete it"
    ),
    Code.SYSTEM_POD: partial(
        Fixes._safe_to_evict, advice="If its pods may be evicted, say so, or give them a budget"
    ),
    Code.LOCAL_STORAGE: Fixes._local_storage,
    Code.JOB_WOULD_FAIL: Fixes._job,
    Code.NODE_NAME: Fixes._node_name,
    Code.ROLLOUT_FORBIDS: Fixes._rollout,
    Code.QUOTA_EXCEEDED: Fixes._quota,
    Code.SEVERAL_BUDGETS: Fixes._several_pdbs,
    Code.BUDGET_SPENT: Fixes._pdb_spent,
    Code.BUDGET_SYNC_FAILED: Fixes._pdb_failed,
}
FIXABLE = (
    *_FOR_PODS,
    *PLACEMENT_RULES,
    Code.BUDGET_SHARED,
    Code.POOL_FROZEN,
    Code.POOL_NEVER_SHRINKS,
)
