"""Workloads whose choices of victims depend on each other, through a spread or an affinity."""

from ebb.model.cluster import Cluster
from ebb.model.objects import PodShape, Workload
from ebb.model.ownership import workload_ref
from ebb.scheduling.spread import spread_groups


def spread_neighbours(cluster: Cluster, replica_set: Workload) -> list[Workload]:
    """Other workloads' ReplicaSets whose pods this one's spread constraints count."""
    own = {pod.shape for pod in cluster.active_pods(replica_set)}
    groups = {group for shape in own for group in spread_groups(shape)}
    shapes = {
        shape
        for group in groups
        for shape in cluster.shapes_matching(group.namespace, group.selector)
    }
    owners = {
        pod.owner.ref
        for shape in shapes - own
        for pod in cluster.pods_by_shape[shape].values()
        if pod.owner
    }
    found = (
        cluster.workloads.get(ref) for ref in sorted(owners) if ref.traits.honours_deletion_costs
    )
    return [other for other in found if other and workload_ref(other) != workload_ref(replica_set)]


def is_partly_marked(cluster: Cluster, replica_set: Workload) -> bool:
    """Its owner wants more pods gone than are victims so far."""
    target, pods = coming_replicas(cluster, replica_set), cluster.active_pods(replica_set)
    return target is not None and target < sum(pod.key not in cluster.victims for pod in pods)


def coming_replicas(cluster: Cluster, replica_set: Workload) -> int | None:
    """The count that its owner is about to give it, where that can be known."""
    owner = cluster.owner_of(replica_set)
    in_use = [
        workload
        for workload in cluster.replica_sets_of(workload_ref(replica_set))
        if workload.replicas
    ]
    return owner.replicas if owner and len(in_use) == 1 else None


def related_shapes(cluster: Cluster, changed: PodShape) -> set[PodShape]:
    """The shapes that share a spread or an affinity rule with this one, and itself."""
    related = {changed}
    for shape in (changed, *cluster.shapes_with_spread[changed.namespace]):
        for spread in spread_groups(shape):
            if shape is changed or spread.selects(changed):
                related.update(cluster.shapes_matching(spread.namespace, spread.selector))
    for shape in (changed, *cluster.shapes_with_pod_terms):
        for term in shape.pod_terms:
            if shape is changed or cluster.term_matches(term, changed):
                related.update([shape], cluster.shapes_matching_term(term))
    return related
