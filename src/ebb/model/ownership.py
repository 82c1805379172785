"""Which workload a ReplicaSet speaks for, and what that workload asks of ebb."""

from collections.abc import Iterable, Mapping

from ebb.model.cluster import Cluster
from ebb.model.markers import ENABLED, PAUSED, REVISION
from ebb.model.node_state import NodePool
from ebb.model.objects import Pod, Workload
from ebb.model.policies import Hpa, Pdb, Quota
from ebb.model.provenance import Provenance
from ebb.model.refs import Ref


def workload_ref(replica_set: Workload) -> Ref:
    return replica_set.owner.ref if replica_set.owner else replica_set.ref


def workload_of(cluster: Cluster, pod: Pod) -> Ref:
    """The outermost owner that is known, or else the pod itself."""
    if owner := cluster.owner_of(pod):
        return workload_ref(owner)
    return pod.owner.ref if pod.owner else pod.ref


def provenance_of(cluster: Cluster, ref: Ref) -> Provenance:
    item = cluster.get(ref)
    return (
        item.provenance
        if isinstance(item, Workload | Pdb | Hpa | Quota | NodePool)
        else Provenance()
    )


def operator_of(cluster: Cluster, ref: Ref) -> Ref | None:
    """The resource whose controller would undo a change to this object, or to its pods."""
    item = cluster.get(ref)
    if isinstance(item, Pod):
        if item.owner is None or item.is_static:
            return None
        ref = workload_of(cluster, item)
        if not ref.traits.has_template:
            return ref
    elif item is None and not ref.traits.has_template:
        return ref
    return provenance_of(cluster, ref).owner


def owner_note(cluster: Cluster, ref: Ref) -> str:
    """What to add to advice about this object or its pods. Empty if no operator owns them."""
    owner = operator_of(cluster, ref)
    if owner is None:
        return ""
    owned = "the pods" if ref == owner or ref.kind == "Pod" else f"the {ref.kind} {ref.name}"
    return f". Make the change in {owner}, which owns {owned} and would undo a direct edit"


def newest_revision(replica_set: Workload) -> tuple[int, str, str]:
    text = replica_set.annotations.get(REVISION, "")
    return len(text), text, replica_set.ref.name


def _layers(cluster: Cluster, workload: Workload) -> list[Mapping[str, str]]:
    """The workload's annotations, then its namespace's.

    A Deployment copies its annotations to its ReplicaSets and never takes them back, so the copies
    count only where the owner itself is unknown.
    """
    layers = [(cluster.owner_of(workload) or workload).annotations]
    if namespace := cluster.namespaces.get(workload.ref.namespace):
        layers.append(namespace.annotations)
    return layers


def inherited_annotation(cluster: Cluster, workload: Workload, key: str) -> str | None:
    return next((layer[key] for layer in _layers(cluster, workload) if key in layer), None)


def opt_in(cluster: Cluster, workload: Workload) -> bool | None:
    """None if neither the workload nor its namespace says. "false" anywhere wins."""
    places = [
        *_layers(cluster, workload),
        workload.labels,
        (cluster.owner_of(workload) or workload).labels,
        cluster.namespace_labels(workload.ref.namespace),
    ]
    return _stated_opt_in(places)


def pod_opt_in(cluster: Cluster, pod: Pod) -> bool | None:
    if owner := cluster.owner_of(pod):
        return opt_in(cluster, owner)
    namespace = cluster.namespaces.get(pod.namespace)
    # An operator's own object is not read, so its pods' labels speak for it.
    return _stated_opt_in(
        [pod.labels, *([namespace.labels, namespace.annotations] if namespace else [])]
    )


def has_opted_in_itself(cluster: Cluster, pod: Pod) -> bool:
    """True if the opt-in is on the workload or its pods, and not only on its namespace."""
    workload = cluster.workloads.get(workload_of(cluster, pod))
    places = [workload.labels, workload.annotations] if workload else []
    return bool(_stated_opt_in([pod.labels, *places]))


def has_pause_switch(cluster: Cluster, namespaces: Iterable[str]) -> bool:
    found = filter(None, map(cluster.namespaces.get, namespaces))
    places = [place for namespace in found for place in (namespace.annotations, namespace.labels)]
    # A misspelt value must not let evictions go on.
    return any(place.get(PAUSED, "false").lower() != "false" for place in places)


def _stated_opt_in(places: list[Mapping[str, str]]) -> bool | None:
    said = {place.get(ENABLED, "").lower() for place in places}
    if "false" in said:
        return False
    return True if "true" in said else None
