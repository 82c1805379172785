"""Where a fix has to be made, so that nothing undoes it."""

from ebb.advice.blockers.patches import Change, Fix
from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, Workload
from ebb.model.ownership import operator_of, owner_note, provenance_of

# A change of their template reaches only the pods that they make later.
_KEEPS_ITS_PODS = ("CronJob", "ReplicaSet", "ReplicationController")


def made_to_last(cluster: Cluster, fix: Fix) -> Fix:
    """Keeps the changes that belong in a chart or repository, or names the operator instead."""
    changes = [_where_defined(cluster, change) for change in fix.changes]
    for change in changes:
        if owner := operator_of(cluster, change.ref):
            advice = fix.advice + _annotations(change) + owner_note(cluster, change.ref)
            return Fix(advice, [], [], fix.apply, owner)
    written = [
        change._replace(deployed_by=provenance_of(cluster, change.ref).deployed_by)
        for change in changes
        if change.fields and _has_manifest(cluster, change)
    ]
    is_enough = bool(written) and written[0].ref.kind not in _KEEPS_ITS_PODS
    return fix._replace(changes=written, needs_commands=not is_enough)


def _where_defined(cluster: Cluster, change: Change) -> Change:
    """A Rollout with `workloadRef` takes its pods' template from another workload."""
    workload = cluster.workloads.get(change.ref)
    if not (workload and workload.template_from and "spec" in change.fields):
        return change
    source = workload.template_from.ref
    return change._replace(ref=source) if source.traits.has_template else change._replace(fields={})


def _has_manifest(cluster: Cluster, change: Change) -> bool:
    """False where there is no file to change, or the API server would refuse the change."""
    item = cluster.get(change.ref)
    if isinstance(item, Pod):
        return item.owner is None and "spec" not in change.fields
    if change.ref.kind == "ReplicaSet":
        return isinstance(item, Workload)
    return change.ref.kind not in ("Node", "Job")


def _annotations(change: Change) -> str:
    """With no YAML to show them, the advice has to name the annotations."""
    fields = change.fields
    for key in ("spec", "jobTemplate", "spec", "template", "metadata"):
        fields = fields.get(key, fields)
    named = [
        key if value is None else f'{key}: "{value}"'
        for key, value in fields.get("annotations", {}).items()
    ]
    return f" ({', '.join(named)})" if named else ""
