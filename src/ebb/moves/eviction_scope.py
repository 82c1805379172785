"""Which pods one run of ebb is allowed to evict. The `EvictionChecks` applies it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Self

from ebb.model.cluster import Cluster
from ebb.model.markers import ENABLED
from ebb.model.objects import Pod
from ebb.model.ownership import pod_opt_in, workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.scope import Scope


@dataclass(frozen=True)
class EvictionScope:
    """Limits by namespace, opt-in, cool-down and workload, and how pods may be moved."""

    is_unattended: bool = False
    """A loop's. It keeps to the controller's `Scope`, and leaves a workload that is short."""
    needs_opt_in: bool = False
    left_out: frozenset[str] = frozenset()
    namespace: str | None = None
    cooling: Set[Ref] = frozenset()
    workloads: Set[Ref] | None = None
    """Only these may lose pods."""
    may_surge: bool = True
    """False without the right to patch pods, so that every move is evict-first."""
    surge_refused: Set[Ref] = frozenset()
    """The workloads whose loan the API server has refused."""
    failed: Mapping[Ref, Reason] = field(default_factory=dict)
    """The workloads whose replacement has failed in this run."""
    has_surges: bool = False
    """The run has lent pods that its view of the cluster leaves out."""
    nominates: bool = False
    """Replacements can be sent to their planned node."""
    allows_downtime: bool = True
    """True for a plan that a person is to see. A run takes down only the `agreed_downtime`."""
    agreed_downtime: Set[Ref] = frozenset()
    busy: Mapping[str, int] = field(default_factory=dict)
    """By pod key. Where there is a choice, the least goes first. An idle or unasked pod has 0."""

    @classmethod
    def of_loops(cls, scope: Scope, cooling: Set[Ref] = frozenset()) -> Self:
        return cls(
            is_unattended=True,
            needs_opt_in=not scope.all_workloads,
            left_out=scope.left_out,
            cooling=cooling,
            allows_downtime=False,
        )

    def may_take_down(self, workload: Ref) -> bool:
        return self.allows_downtime or workload in self.agreed_downtime

    def objection(self, cluster: Cluster, pod: Pod, pdbs: Pdbs) -> Reason | None:
        about = (str(pod.ref),)
        workload = workload_of(cluster, pod)
        if self.workloads is not None and workload not in self.workloads:
            return Reason(Code.NOT_ASKED, f"{workload} was not asked about", about)
        if self.namespace not in (None, pod.namespace):
            return Reason(Code.OTHER_NAMESPACE, f"{pod.key} is in another namespace. Use -A", about)
        if pod_opt_in(cluster, pod) is False:
            return Reason(Code.OPTED_OUT, f'{pod.key} has opted out with {ENABLED}: "false"', about)
        if self.is_unattended or self.needs_opt_in:
            scope = Scope(cluster, not self.needs_opt_in, self.left_out)
            if why := scope.why_not_moved(pod, pdbs):
                return why
        if workload in self.failed:
            return self.failed[workload]
        if workload in self.cooling:
            return Reason(
                Code.COOLING_DOWN, f"{workload} lost a pod to ebb a short while ago", about
            )
        return None
