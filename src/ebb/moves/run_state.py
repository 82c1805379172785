"""What one run of ebb may do, and what it has learned that the cluster does not show."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Self

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.scope import Scope


@dataclass(frozen=True)
class RunState:
    """The defaults are those of a plan that a person is to see."""

    scope: Scope = field(default_factory=Scope)
    cooling: Set[Ref] = frozenset()
    """The workloads that lost a pod to ebb a short while ago."""
    is_under_way: bool = False
    """It has started, so it waits out an obstacle that will pass, such as a spent PDB."""
    may_surge: bool = True
    """False without the right to patch pods, so that every move is evict-first."""
    surge_refused: Set[Ref] = frozenset()
    """The workloads whose pods the API server has refused to detach."""
    failed: Mapping[Ref, Reason] = field(default_factory=dict)
    """The workloads whose replacement has failed in this run."""
    has_surges: bool = False
    """The run has detached pods that its view of the cluster leaves out."""
    nominates: bool = False
    """Replacements can be sent to their planned node."""
    crowded: Set[tuple[str, Ref]] | None = None
    """Only a run that replaces nodes has it. See `Layout.crowded`."""
    allows_downtime: bool = True
    """True for a plan that a person is to see. A run takes down only the `agreed_downtime`."""
    agreed_downtime: Set[Ref] = frozenset()
    busy: Mapping[str, int] = field(default_factory=dict)
    """By pod key. Where there is a choice, the least goes first. An idle or unasked pod has 0."""

    @classmethod
    def of_loops(cls, scope: Scope, cooling: Set[Ref] = frozenset()) -> Self:
        return cls(scope, cooling, allows_downtime=False)

    def may_take_down(self, workload: Ref) -> bool:
        return self.allows_downtime or workload in self.agreed_downtime

    def objection(self, cluster: Cluster, pod: Pod, pdbs: Pdbs) -> Reason | None:
        workload = workload_of(cluster, pod)
        if why := self.scope.why_not_moved(cluster, pod, pdbs) or self.failed.get(workload):
            return why
        if workload in self.cooling:
            message = f"{workload} lost a pod to ebb a short while ago"
            return Reason(Code.COOLING_DOWN, message, (str(pod.ref),))
        return None
