"""The rolling update that a ReplicaSet shrinks for, if any."""

from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, PodShape, Workload
from ebb.model.ownership import newest_revision
from ebb.model.policies import RolloutStrategy, count_of
from ebb.scheduling.spread import SpreadGroup, spread_groups


class OngoingRollingUpdate(NamedTuple):
    """A Deployment that replaces its old ReplicaSets' pods, step by step."""

    replicas: int
    max_surge: int
    old: list[Workload]
    new_shape: PodShape
    new_pods: list[Pod]

    def new_replicas(self, old_replicas: int) -> int:
        """What the Deployment controller gives the new ReplicaSet beside so many old pods."""
        return min(self.replicas, self.replicas + self.max_surge - old_replicas)

    def is_placed_by(self, spread: SpreadGroup, cluster: Cluster) -> bool:
        """True if the new pods state this spread and count in it, so not with matchLabelKeys."""
        return spread.selects(self.new_shape) and any(
            own[:-1] == spread[:-1]
            and own.domain_of_node(cluster) == spread.domain_of_node(cluster)
            for own in spread_groups(self.new_shape)
        )


def rolling_update_of(cluster: Cluster, replica_set: Workload) -> OngoingRollingUpdate | None:
    """None unless the ReplicaSet is an old revision of a Deployment."""
    owner = cluster.owner_of(replica_set)
    if owner is None or owner.ref.kind != "Deployment":
        return None
    revisions = cluster.replica_sets_of(owner.ref)
    newest = max(revisions, key=newest_revision, default=replica_set)
    # Without a surge, the new ReplicaSet is still at 0 in the first step, and shows no template.
    new_shape = newest.template or owner.template
    if newest.ref == replica_set.ref or new_shape is None:
        return None
    return OngoingRollingUpdate(
        owner.replicas,
        count_of((owner.strategy or RolloutStrategy()).max_surge, owner.replicas),
        [workload for workload in revisions if workload is not newest],
        new_shape,
        cluster.active_pods(newest),
    )


def awaits_scheduler(cluster: Cluster, replica_set: Workload, replicas: int) -> bool:
    """True if the scheduler has yet to bind or refuse new pods that share the old pods' spread.

    `replicas` is the ReplicaSet's stored count, which a cache may not show yet.
    """
    update = rolling_update_of(cluster, replica_set)
    if update is None:
        return False
    shapes = {pod.shape for pod in cluster.active_pods(replica_set)}
    spreads = (spread for shape in shapes for spread in spread_groups(shape))
    if not any(
        spread.is_zonal(cluster) and update.is_placed_by(spread, cluster) for spread in spreads
    ):
        return False
    others = sum(workload.replicas for workload in update.old if workload.ref != replica_set.ref)
    due = update.new_replicas(replicas + others)
    return sum(bool(pod.node_name) or pod.unschedulable for pod in update.new_pods) < due
