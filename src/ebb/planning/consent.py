"""Which pods ebb has leave to evict, beyond what pins them for everyone."""

from collections.abc import Set
from dataclasses import dataclass

from ebb.model.cluster import Cluster
from ebb.model.markers import ENABLED
from ebb.model.objects import Pod
from ebb.model.ownership import pod_opt_in, workload_of
from ebb.model.reasons import Reason
from ebb.model.refs import Ref


@dataclass(frozen=True)
class Consent:
    needs_opt_in: bool = False
    namespace: str | None = None
    cooling: Set[Ref] = frozenset()

    def objection(self, cluster: Cluster, pod: Pod) -> Reason | None:
        said, about = pod_opt_in(cluster, pod), (str(pod.ref),)
        if self.namespace not in (None, pod.namespace):
            return Reason("other-namespace", f"{pod.key} is in another namespace. Use -A", about)
        if said is False:
            return Reason("opted-out", f'{pod.key} has opted out with {ENABLED}: "false"', about)
        if self.needs_opt_in and not said:
            return Reason("not-opted-in", f"{pod.key} has not opted in with {ENABLED}", about)
        if (workload := workload_of(cluster, pod)) in self.cooling:
            return Reason("cooling-down", f"{workload} lost a pod to ebb a short while ago", about)
        return None
