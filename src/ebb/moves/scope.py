"""Which workloads the controller may touch. Steering, the loops and `ebb status` all ask here."""

from dataclasses import dataclass

from ebb.model.cluster import Cluster
from ebb.model.markers import ENABLED, SYSTEM_NAMESPACE
from ebb.model.objects import Pod, Workload
from ebb.model.ownership import has_opted_in_itself, opt_in, pod_opt_in, workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.storage import Claim
from ebb.moves.eviction.pdbs import Pdbs

_STATELESS_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "CloneSet", "Job")


@dataclass(frozen=True)
class Scope:
    """Says whether a workload is steered, and whether the loops may move its pods."""

    cluster: Cluster
    all_workloads: bool
    left_out: frozenset[str] = frozenset({SYSTEM_NAMESPACE})
    """kube-system and ebb's own namespace, so that ebb is never in the way of its own repair."""

    def includes(self, workload: Workload) -> bool:
        return self._includes(workload.ref.namespace, opt_in(self.cluster, workload))

    def why_not_moved(self, pod: Pod, pdbs: Pdbs) -> Reason | None:
        cluster, about = self.cluster, (str(pod.ref),)
        if not self._includes(pod.namespace, pod_opt_in(cluster, pod)):
            said = f"has not opted in with {ENABLED}"
            if pod.namespace in self.left_out:
                said = f"is in {pod.namespace}, which the controller leaves alone"
            return Reason(Code.NOT_OPTED_IN, f"{pod.key} {said}", about)
        if self._is_stateful(pod) and not (
            pdbs.covering(pod.shape) or has_opted_in_itself(cluster, pod)
        ):
            workload = workload_of(cluster, pod)
            labelled = workload if workload in cluster.workloads else "its pods"
            message = (
                f"{pod.key} is stateful, and has no disruption budget. Give it one, or label "
                f"{labelled} {ENABLED}=true"
            )
            return Reason(Code.STATEFUL, message, about)
        return None

    def _includes(self, namespace: str, said: bool | None) -> bool:
        if namespace in self.left_out:
            return False
        return self.all_workloads if said is None else said

    def _is_stateful(self, pod: Pod) -> bool:
        """A StatefulSet's or an operator's pod, or one with a disk of its own."""
        if pod.owner and pod.owner.ref.kind not in _STATELESS_KINDS:
            return True
        volumes = pod.shape.volumes
        claims = (self.cluster.find(Claim, name, pod.namespace) for name in volumes.claims)
        has_own_disk = any(not disk.shareable for disk in volumes.disks)
        return has_own_disk or any(claim is None or not claim.is_shared for claim in claims)
