"""The ReplicaSet that a scale-down of a named workload comes down to."""

import difflib

from ebb.errors import InputError
from ebb.model.cluster import Cluster
from ebb.model.objects import Workload
from ebb.model.ownership import newest_revision
from ebb.model.reasons import counted
from ebb.model.refs import Ref
from ebb.model.workload_kinds import traits_of, why_not_steered


def not_found(cluster: Cluster, ref: Ref) -> InputError:
    others = cluster.refs(ref.kind)
    elsewhere = [other.namespace for other in others if other.name == ref.name]
    near = [other.name for other in others if other.namespace == ref.namespace]
    message = f"there is no {ref.kind} {ref.name!r} in namespace {ref.namespace!r}."
    if elsewhere:
        message += f" Did you mean -n {elsewhere[0]}?"
    elif close := difflib.get_close_matches(ref.name, near, n=1):
        message += f" Did you mean {close[0]}?"
    return InputError(message)


def check_steerable(kind: str) -> None:
    if traits_of(kind).why_not_steered:
        raise InputError(why_not_steered(kind))
    if not traits_of(kind).is_steered:
        raise InputError(f"{why_not_steered(kind)} Name a Deployment or a ReplicaSet (rs/NAME).")


def replica_set_for(cluster: Cluster, ref: Ref) -> Workload:
    check_steerable(ref.kind)
    workload = cluster.workloads.get(ref)
    if ref.kind == "ReplicaSet" and workload:
        return workload
    children = cluster.replica_sets_of(ref)
    if not children:
        if workload is None:
            raise not_found(cluster, ref)
        raise InputError(f"{ref} has no ReplicaSet. A file needs its ReplicaSets and pods too.")
    in_use = [
        workload for workload in children if workload.replicas or cluster.active_pods(workload)
    ]
    if len(in_use) > 1:
        sizes = (
            f"rs/{workload.ref.name} ({counted(workload.replicas, 'replica')})"
            for workload in in_use
        )
        raise InputError(
            f"{ref} is in the middle of a rollout, so its controller divides a scale-down between "
            f"{' and '.join(sorted(sizes))}. "
            "`ebb explain` can be asked about each, and `ebb run` steers each."
        )
    return in_use[0] if in_use else max(children, key=newest_revision)
