"""PodDisruptionBudgets, as the Eviction API applies them."""

from collections.abc import Iterable
from itertools import filterfalse

from ebb.model.cluster import Cluster
from ebb.model.moves import maker_of, surge_of
from ebb.model.objects import Pod, PodShape
from ebb.model.ownership import operator_of, owner_note, workload_of
from ebb.model.policies import Pdb, PdbStatus, count_of
from ebb.model.refs import Ref
from ebb.model.spec.selectors import Selector
from ebb.model.whatif import WhatIf
from ebb.scheduling.selector_index import SelectorIndex


def _has_no_scale(pod: Pod) -> bool:
    """Without a scale subresource, the disruption controller cannot count its owner's replicas."""
    traits = (pod.owner or pod).ref.traits
    return traits.is_batch or traits.runs_on_every_node


def pdb_owner_note(cluster: Cluster, overlapping: Iterable[Pdb]) -> str:
    """What to add to the advice to keep only one of these PDBs."""
    owned = [pdb.ref for pdb in overlapping if pdb.provenance.owner]
    if len(owned) == 1:
        return f": {owned[0].name}, which {operator_of(cluster, owned[0])} owns"
    return owner_note(cluster, owned[-1]) if owned else ""


class Pdbs:
    """Finds the PDBs that cover a pod, and what each allows."""

    def __init__(self, cluster: Cluster, namespace: str | None = None) -> None:
        self._cluster = cluster
        self._by_ref = {pdb.ref: pdb for pdb in cluster.every(Pdb, namespace)}
        self._index = SelectorIndex((pdb.selector, pdb) for pdb in self._by_ref.values())
        # A cached method would be a reference cycle, which keeps the cluster's copy in memory.
        self._covering: dict[PodShape, list[Pdb]] = {}
        self._statuses: dict[Ref, PdbStatus] = {}

    def consulted(self, pod: Pod) -> list[Pdb]:
        """None for a pod that is still Pending, which may always be evicted."""
        return [] if pod.phase in ("", "Pending") else self.covering(pod.shape)

    def charged(self, pod: Pod) -> Ref | None:
        """The PDB that evicting the pod spends, if any."""
        pdbs = self.consulted(pod)
        if not pdbs:
            return None
        pdb = pdbs[0]
        if not pod.ready:
            status = self.status(pdb.ref)
            if pdb.always_allows_unhealthy or status.healthy >= status.desired > 0:
                return None
        return pdb.ref

    def covering(self, shape: PodShape) -> list[Pdb]:
        if shape not in self._covering:
            found = self._index.selecting(shape.labels)
            own = (pdb for pdb in found if pdb.ref.namespace == shape.namespace)
            self._covering[shape] = sorted(own, key=lambda pdb: pdb.ref)
        return self._covering[shape]

    def status(self, ref: Ref) -> PdbStatus:
        if ref not in self._statuses:
            self._statuses[ref] = self._status(ref)
        return self._statuses[ref]

    def _status(self, ref: Ref) -> PdbStatus:
        pdb = self._by_ref[ref]
        stated = pdb.status
        if pdb.selector is None:
            return stated or PdbStatus(0, 0, 0)
        if stated is None:
            return self._worked_out(pdb)
        if pdb.counts_replicas and stated.is_current and not stated.allowed:
            return self._corrected(pdb, stated) or stated
        return stated

    def _corrected(self, pdb: Pdb, stated: PdbStatus) -> PdbStatus | None:
        """None unless a move has upset the disruption controller's count."""
        pods = list(filter(self._is_counted_twice, self._pods_under(pdb)))
        own = self._worked_out(pdb) if pods else None
        if own is None or own.has_failed:
            return None
        if stated.has_failed:
            # It fails on a detached pod for as long as it cannot read the workload's scale.
            return own._replace(is_corrected=True) if any(map(surge_of, pods)) else None
        if own.desired >= stated.desired:
            return None
        # The stated count leaves out the pods whose eviction has just been admitted.
        healthy = min(own.healthy, stated.healthy)
        return PdbStatus(max(0, healthy - own.desired), healthy, own.desired, is_corrected=True)

    def once_synced(self, pdb: Pdb) -> PdbStatus:
        """If it selected only the pods whose owner has replicas."""
        return self._status_of(pdb, [*filterfalse(_has_no_scale, self._pods_under(pdb))])

    def _worked_out(self, pdb: Pdb) -> PdbStatus:
        """As the disruption controller would, if no pod were detached."""
        return self._status_of(pdb, self._pods_under(pdb))

    def _status_of(self, pdb: Pdb, pods: list[Pod]) -> PdbStatus:
        healthy, expected = sum(pod.ready for pod in pods), self._expected(pods)
        if pdb.max_unavailable is not None:
            desired = max(0, expected - count_of(pdb.max_unavailable, expected))
        else:
            desired = count_of(pdb.min_available or 0, expected)
        if pdb.counts_replicas and any(map(_has_no_scale, pods)):
            return PdbStatus(0, healthy, desired, has_failed=True)
        return PdbStatus(max(0, healthy - desired), healthy, desired)

    def expected(self, pdb: Pdb) -> int:
        """Its healthy pods at full strength."""
        return self._expected(self._pods_under(pdb))

    def _pods_under(self, pdb: Pdb) -> list[Pod]:
        shapes = self._cluster.shapes_matching(pdb.ref.namespace, pdb.selector or Selector())
        return list(WhatIf(self._cluster).pods_of(shapes))

    def _is_counted_twice(self, pod: Pod) -> bool:
        return workload_of(self._cluster, pod).traits.is_counted_twice

    def _expected(self, pods: Iterable[Pod]) -> int:
        replicas = {}
        for pod in pods:
            is_by_replica_set = self._is_counted_twice(pod)
            ref = maker_of(pod) if is_by_replica_set else workload_of(self._cluster, pod)
            counted = self._cluster.workloads.get(ref) or self._cluster.owner_of(pod)
            replicas[counted.ref if counted else pod.ref] = counted.replicas if counted else 1
        return sum(replicas.values())
