"""What each kind of workload can do."""

from ebb.model.refs import Ref

RECREATES = ("Deployment", "ReplicaSet", "StatefulSet", "Job", "ReplicationController", "CloneSet")
# Argo, Tekton, Spark and GitHub's runners fail the work instead.
NEVER_RECREATES = ("Workflow", "TaskRun", "SparkApplication", "Pod", "EphemeralRunner")


def may_hold_quorum(owner: Ref) -> bool:
    """A StatefulSet or an operator, whose pods are members and not just copies."""
    return owner.kind == "StatefulSet" or owner.kind not in (*RECREATES, *NEVER_RECREATES)
