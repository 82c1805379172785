"""What each kind of workload can do. Code asks `ref.traits`, and does not compare kinds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """The defaults describe a kind that ebb does not know, such as an operator's."""

    honours_deletion_costs: bool = False
    makes_replica_sets: bool = False
    can_surge: bool = False
    """It ignores a pod that it owns directly, so ebb can detach a pod from its ReplicaSet."""
    is_counted_twice: bool = False
    """While a pod is detached, a PDB adds this workload's replicas to those of its ReplicaSet."""
    revision_label: str = ""
    """The label on its pods whose value ends the name of their ReplicaSet."""
    has_replicas: bool = False
    is_batch: bool = False
    runs_on_every_node: bool = False
    is_ordered: bool = False
    """Each pod has a fixed name, and is made again only once the old pod is gone."""
    is_made_again: bool | None = None
    """Whether a pod that it owns gets a replacement after an eviction. None if that is unknown."""
    why_not_steered: str = ""

    @property
    def is_steered(self) -> bool:
        return self.honours_deletion_costs or self.makes_replica_sets

    @property
    def has_template(self) -> bool:
        """ebb knows where this kind defines its pods. An operator's resource has its own way."""
        return bool(self.is_made_again) or self.runs_on_every_node

    @property
    def is_stateless(self) -> bool:
        return bool(self.is_made_again) and not self.is_ordered

    @property
    def may_hold_quorum(self) -> bool:
        """The pods of a StatefulSet or an operator are members, and not just copies."""
        return self.is_ordered or self.is_made_again is None


_JOB = Traits(
    is_batch=True, is_made_again=True, why_not_steered="the Job controller ignores deletion costs"
)
# Argo, Tekton, Spark and GitHub's runners fail the work instead.
_NEVER_MADE_AGAIN = ("Workflow", "TaskRun", "SparkApplication", "Pod", "EphemeralRunner")
_UNKNOWN = Traits()
_TRAITS = {
    "ReplicaSet": Traits(honours_deletion_costs=True, has_replicas=True, is_made_again=True),
    "Deployment": Traits(
        makes_replica_sets=True,
        can_surge=True,
        revision_label="pod-template-hash",
        has_replicas=True,
        is_made_again=True,
    ),
    "Rollout": Traits(
        makes_replica_sets=True,
        can_surge=True,
        is_counted_twice=True,
        revision_label="rollouts-pod-template-hash",
        has_replicas=True,
        is_made_again=True,
    ),
    "StatefulSet": Traits(
        has_replicas=True,
        is_ordered=True,
        is_made_again=True,
        why_not_steered="it always removes its highest ordinals, and ignores deletion costs",
    ),
    "ReplicationController": Traits(
        has_replicas=True,
        is_made_again=True,
        why_not_steered="it has no ReplicaSet for ebb to follow; a Deployment has",
    ),
    "CloneSet": Traits(
        has_replicas=True,
        is_made_again=True,
        why_not_steered="it owns its pods directly, with no ReplicaSet for ebb to follow",
    ),
    "DaemonSet": Traits(
        runs_on_every_node=True,
        why_not_steered="it runs one pod on each node, and has no replica count",
    ),
    "Job": _JOB,
    "CronJob": _JOB,
    **dict.fromkeys(_NEVER_MADE_AGAIN, Traits(is_made_again=False)),
}


def traits_of(kind: str) -> Traits:
    return _TRAITS.get(kind, _UNKNOWN)


def why_not_steered(kind: str) -> str:
    why = traits_of(kind).why_not_steered or "ebb follows ReplicaSets, and this kind has none"
    return f"A {kind} is not steered: {why}."
