"""Which workloads ebb may touch. Steering, the loops, the commands and `ebb status` all ask."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Self

from ebb.model.cluster import Cluster
from ebb.model.markers import ENABLED, MOVE, SYSTEM_NAMESPACE
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod, Workload
from ebb.model.ownership import has_opted_in_itself, opt_in, owner_note, pod_opt_in, workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.storage import Claim
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.eviction.serving import unguarded


@dataclass(frozen=True)
class Scope:
    """Says whether a workload is steered, and whether its pods may be moved.

    The defaults are those of a command, which a person runs: all that has not opted out.
    """

    all_workloads: bool = True
    left_out: frozenset[str] = frozenset()
    """kube-system and ebb's own namespace, so that ebb is never in the way of its own repair."""
    is_unattended: bool = False
    """Nobody agrees to each move, so none may fail requests, and stateful pods need a PDB."""
    namespace: str | None = None
    workloads: Set[Ref] | None = None
    """If given, only these may lose pods."""

    @classmethod
    def of_controller(cls, all_workloads: bool, own_namespaces: Iterable[str] = ()) -> Self:
        left_out = frozenset({SYSTEM_NAMESPACE, *own_namespaces})
        return cls(all_workloads, left_out, is_unattended=True)

    def steers(self, cluster: Cluster, workload: Workload) -> bool:
        return self._includes(workload.ref.namespace, opt_in(cluster, workload))

    def why_not_moved(self, cluster: Cluster, pod: Pod, pdbs: Pdbs) -> Reason | None:
        found = self._objection(cluster, pod, pdbs)
        return found and found._replace(objects=(str(pod.ref),))

    def _objection(self, cluster: Cluster, pod: Pod, pdbs: Pdbs) -> Reason | None:
        if self.workloads is not None and workload_of(cluster, pod) not in self.workloads:
            return Reason(Code.NOT_ASKED, f"{workload_of(cluster, pod)} was not asked about")
        if self.namespace not in (None, pod.namespace):
            return Reason(Code.OTHER_NAMESPACE, f"{pod.key} is in another namespace. Use -A")
        has_opted_in = pod_opt_in(cluster, pod)
        if has_opted_in is False:
            said = f'has opted out with {ENABLED}: "false". Remove that where it is set'
            return Reason(Code.OPTED_OUT, f"{pod.key} {said}")
        if not self._includes(pod.namespace, has_opted_in):
            said = f"has not opted in with {ENABLED}"
            if pod.namespace in self.left_out:
                said = f"is in {pod.namespace}, which the controller leaves alone"
            return Reason(Code.NOT_OPTED_IN, f"{pod.key} {said}")
        if not self.is_unattended:
            return None
        return _stateful_without_pdb(cluster, pod, pdbs) or _fails_requests(cluster, pod)

    def _includes(self, namespace: str, has_opted_in: bool | None) -> bool:
        if namespace in self.left_out:
            return False
        return self.all_workloads if has_opted_in is None else has_opted_in


def _stateful_without_pdb(cluster: Cluster, pod: Pod, pdbs: Pdbs) -> Reason | None:
    if not _is_stateful(cluster, pod):
        return None
    if pdbs.covering(pod.shape) or has_opted_in_itself(cluster, pod):
        return None
    workload = workload_of(cluster, pod)
    labelled = workload if workload in cluster.workloads else "its pods"
    message = (
        f"{pod.key} is stateful, and has no disruption budget. Give it one, or label "
        f"{labelled} {ENABLED}=true"
    )
    return Reason(Code.STATEFUL, message + owner_note(cluster, pod.ref))


def _fails_requests(cluster: Cluster, pod: Pod) -> Reason | None:
    """That is downtime, which only the workload's own choice of move accepts."""
    lacking = unguarded(cluster, pod)
    if lacking is None:
        return None
    message = f"a move of {pod.key} would fail requests. {lacking.fix}"
    if workload := cluster.workloads.get(workload_of(cluster, pod)):
        if workload.annotations.get(MOVE) in list(MoveKind):
            return None
        may_surge = workload.strategy and workload.strategy.max_surge not in (0, "0%")
        how = MoveKind.REPLACE_FIRST if may_surge else MoveKind.EVICT_FIRST
        message += f", or accept that by annotating {workload.ref} {MOVE}: {how}"
    return Reason(Code.FAILS_REQUESTS, message + owner_note(cluster, pod.ref))


def _is_stateful(cluster: Cluster, pod: Pod) -> bool:
    """A StatefulSet's or an operator's pod, or one with a disk of its own."""
    if pod.owner and not pod.owner.ref.traits.is_stateless:
        return True
    volumes = pod.shape.volumes
    claims = (cluster.find(Claim, name, pod.namespace) for name in volumes.claims)
    has_own_disk = any(not disk.shareable for disk in volumes.disks)
    return has_own_disk or any(claim is None or not claim.is_shared for claim in claims)
