"""Will a workload's pods leave by themselves? All who need to know ask here."""

from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.refs import Ref


class Outlook(NamedTuple):
    """How far a workload can shrink without anyone's help."""

    minimum: int | None
    """The pods that stay: its HPA's minimum, or 0 for a Job. None if nothing shrinks it."""
    surplus: int = 0
    """The replicas that it has above its HPA's minimum."""
    finishes: bool = False
    """Its pods end when their work is done."""


def outlook_of(cluster: Cluster, workload: Ref) -> Outlook:
    if workload.traits.is_batch:
        return Outlook(minimum=0, finishes=True)
    hpas = cluster.hpas_by_target[workload]
    if not hpas:
        return Outlook(minimum=None)
    minimum = max(hpa.min_replicas for hpa in hpas.values())
    return Outlook(minimum, surplus=max(_replicas(cluster, workload) - minimum, 0))


def _replicas(cluster: Cluster, workload: Ref) -> int:
    if known := cluster.workloads.get(workload):
        return known.replicas
    # ebb does not read every kind that can own a ReplicaSet.
    return sum(replica_set.replicas for replica_set in cluster.replica_sets_of(workload))
