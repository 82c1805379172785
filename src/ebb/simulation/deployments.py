"""The Deployment and ReplicaSet controllers: replica counts and rolling updates."""

from collections.abc import Callable
from dataclasses import replace as reshaped

from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.markers import REVISION
from ebb.model.objects import Pod, PodShape, Workload
from ebb.model.ownership import newest_revision
from ebb.model.policies import RolloutStrategy, count_of
from ebb.model.refs import Owner, Ref
from ebb.model.spec.rules import PodTerm, WeightedTerm
from ebb.model.spec.selectors import Requirement, Selector
from ebb.scheduling.incoming_pod import one_more
from ebb.simulation.cluster import SimulatedCluster

HASH = "pod-template-hash"

Victims = Callable[[Workload, int], list[Pod]]
"""The pods that a ReplicaSet deletes so that this many remain."""


def scalable(cluster: Cluster) -> list[Ref]:
    """Workloads that shrink through a ReplicaSet, and whose next pod ebb can tell."""
    found = []
    for ref, workload in cluster.workloads.items():
        is_top = cluster.owner_of(workload) is None
        if is_top and ref.traits.is_steered:
            sets = cluster.replica_sets_of(ref)
            if workload.template or any(workload.template for workload in sets):
                found.append(ref)
    return sorted(found)


def next_shape(cluster: Cluster, ref: Ref) -> PodShape:
    """That of the newest ReplicaSet's next pod, which has the revision's label."""
    sets = [workload for workload in cluster.replica_sets_of(ref) if workload.template]
    return one_more(cluster, max(sets, key=newest_revision, default=cluster.workloads[ref])).shape


class Deployment:
    """Or a Rollout, or a ReplicaSet with no known owner."""

    def __init__(self, simulated: SimulatedCluster, ref: Ref) -> None:
        self._simulated = simulated
        self.ref = ref
        cluster = simulated.cluster
        top = cluster.workloads[ref]
        self.replicas = top.replicas
        self.shape = next_shape(cluster, ref)
        self._strategy = top.strategy or RolloutStrategy()
        self._revision = 0
        sets = [top] if ref.kind == "ReplicaSet" else cluster.replica_sets_of(ref)
        in_use = [
            workload for workload in sets if workload.template or cluster.active_pods(workload)
        ]
        self._sets = [workload.ref for workload in sorted(in_use, key=newest_revision)]
        """The newest stands last."""
        if not self._sets or not cluster.workloads[self._sets[-1]].template:
            self.roll_out()

    @property
    def is_rolling(self) -> bool:
        return len(self._sets) > 1

    def set_replicas(self, replicas: int) -> None:
        cluster = self._simulated.cluster
        self.replicas = replicas
        if self.ref.kind != "ReplicaSet":
            cluster.put(replace(cluster.workloads[self.ref], replicas=replicas))

    def roll_out(self) -> None:
        if self.ref.kind == "ReplicaSet":
            return
        cluster = self._simulated.cluster
        top = cluster.workloads[self.ref]
        self._revision += 1
        revision = f"{int(self._simulated.now):x}-{self._revision}"
        self.shape = _revised(self.shape, revision)
        ref = Ref("ReplicaSet", self.ref.namespace, f"{self.ref.name}-{revision}")
        own = Requirement(HASH, "In", (revision,))
        replica_set = replace(
            top,
            ref=ref,
            uid=str(ref),
            owner=Owner(self.ref, top.uid),
            annotations={**top.annotations, REVISION: str(int(self._simulated.now))},
            replicas=0,
            selector=Selector.of([*(top.selector or Selector()).requirements, own]),
            template=self.shape,
        )
        cluster.put(replica_set)
        self._sets.append(ref)

    def shrink(self, victims: Victims) -> None:
        """One sync's deletions. The pods that earlier syncs made are available by now."""
        cluster = self._simulated.cluster
        *old, new = (cluster.workloads[ref] for ref in self._sets)
        self._shrink_to(new, self.replicas, victims)
        if not old:
            return
        ready = sum(pod.ready for workload in (*old, new) for pod in cluster.active_pods(workload))
        spare = ready - (self.replicas - self._max_unavailable())
        for replica_set in old:
            available = sum(pod.ready for pod in cluster.active_pods(replica_set))
            going = max(0, min(spare, available))
            spare -= going
            self._shrink_to(replica_set, available - going, victims)
            if going == available:
                cluster.remove(replica_set.ref)
                self._sets.remove(replica_set.ref)

    def grow(self) -> None:
        cluster = self._simulated.cluster
        *old, new = (cluster.workloads[ref] for ref in self._sets)
        others = sum(len(cluster.active_pods(workload)) for workload in old)
        wanted = min(self.replicas, self.replicas + self._max_surge() - others)
        if (missing := wanted - len(cluster.active_pods(new))) > 0:
            cluster.put(replace(new, replicas=wanted))
            for _ in range(missing):
                self._simulated.create(new.ref.name, self.shape, Owner(new.ref, new.uid))

    def _max_surge(self) -> int:
        return count_of(self._strategy.max_surge, self.replicas)

    def _max_unavailable(self) -> int:
        stated = count_of(self._strategy.max_unavailable, self.replicas, rounds_up=False)
        return stated if self._max_surge() else max(stated, 1)

    def _shrink_to(self, replica_set: Workload, replicas: int, victims: Victims) -> None:
        cluster = self._simulated.cluster
        if len(cluster.active_pods(replica_set)) > replicas:
            for pod in victims(replica_set, replicas):
                self._simulated.delete(cluster.pods[pod.key])
        if replica_set.replicas > replicas:
            cluster.put(replace(replica_set, replicas=replicas))


def _revised(shape: PodShape, revision: str) -> PodShape:
    """A selector that names the old revision came from matchLabelKeys, and names the new one."""
    old = (shape.labels.get(HASH, ""),)

    def selector(stated: Selector | None) -> Selector | None:
        return stated and Selector.of(
            requirement._replace(values=(revision,))
            if (requirement.key, requirement.values) == (HASH, old)
            else requirement
            for requirement in stated.requirements
        )

    def term(stated: PodTerm) -> PodTerm:
        return stated._replace(selector=selector(stated.selector))

    def weighted(terms: tuple[WeightedTerm, ...]) -> tuple[WeightedTerm, ...]:
        return tuple(WeightedTerm(weight, term(stated)) for weight, stated in terms)

    return reshaped(
        shape,
        labels={**shape.labels, HASH: revision},
        spread=tuple(
            constraint._replace(selector=selector(constraint.selector))
            for constraint in shape.spread
        ),
        affinity=tuple(map(term, shape.affinity)),
        anti_affinity=tuple(map(term, shape.anti_affinity)),
        preferred_affinity=weighted(shape.preferred_affinity),
        preferred_anti_affinity=weighted(shape.preferred_anti_affinity),
    )
