"""Objects that say something about other objects' pods."""

from typing import NamedTuple

from ebb.model.provenance import Provenance
from ebb.model.refs import Ref, SupportingObject
from ebb.model.spec.resources import Amounts, Resources
from ebb.model.spec.selectors import Requirement, Selector


class PdbStatus(NamedTuple):
    """How many disruptions a PDB allows now, and why."""

    allowed: int
    healthy: int
    desired: int
    is_current: bool = True

    has_failed: bool = False
    """SyncFailed: its controller cannot count its pods, and holds it at 0."""
    is_corrected: bool = False
    """The Eviction API has stricter figures, which are wrong while a Rollout's pod is detached."""


class Pdb(SupportingObject, frozen=True):
    """A PodDisruptionBudget. One that someone wrote in a file may have no status."""

    kind = "PodDisruptionBudget"
    selector: Selector | None
    min_available: int | str | None
    max_unavailable: int | str | None
    always_allows_unhealthy: bool
    status: PdbStatus | None
    provenance: Provenance = Provenance()

    @property
    def counts_replicas(self) -> bool:
        """It goes by what its pods' owners want, and not by a fixed number."""
        return self.max_unavailable is not None or isinstance(self.min_available, str)


class Service(SupportingObject, frozen=True):
    """It sends requests to pods, and the scheduler's default spread constraints select by it."""

    kind = "Service"
    selector: Selector | None
    target_ports: tuple[int | str, ...] = ()
    """Those that serve requests."""


class Hpa(SupportingObject, frozen=True):
    """A HorizontalPodAutoscaler."""

    kind = "HorizontalPodAutoscaler"
    target: Ref
    min_replicas: int
    max_replicas: int | None = None
    provenance: Provenance = Provenance()


class Recommendation(NamedTuple):
    """What a VerticalPodAutoscaler gives one container of a new pod."""

    container: str
    requests: Amounts
    scales_limits: bool
    """A limit keeps its ratio to the request. Otherwise it stays, and caps the request."""


class VerticalAutoscaler(SupportingObject, frozen=True):
    """A VerticalPodAutoscaler."""

    kind = "VerticalPodAutoscaler"
    target: Ref
    recommendations: tuple[Recommendation, ...]


class DefaultRequests(SupportingObject, frozen=True):
    """What a LimitRange gives each new container that does not ask for it."""

    kind = "LimitRange"
    requests: Amounts


class JobRetries(NamedTuple):
    """What evicting one of a Job's pods costs the Job."""

    action: str
    """The failure policy's: Ignore, Count, FailIndex or FailJob."""
    left: int
    """The counted failures that it survives, over all its pods."""
    per_index: int | None = None


class Quota(SupportingObject, frozen=True):
    """A ResourceQuota. Amounts are in the scheduler's units."""

    kind = "ResourceQuota"
    hard: Resources
    used: Resources | None
    """None if a file states no status."""
    scopes: tuple[Requirement, ...]
    provenance: Provenance = Provenance()


class DeviceClass(SupportingObject, frozen=True):
    """A class of DRA devices, which may stand behind an extended resource."""

    kind = "DeviceClass"
    extended_resource: str


class RolloutStrategy(NamedTuple):
    """A rollout's limits, as counts or percentages. Recreate is no surge, all unavailable."""

    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    is_paused: bool = False
    is_updating: bool = False
    """An Argo Rollout says so, even at a step where its new revision has no pod yet."""
    restart_at: float | None = None
    """From then on, an Argo Rollout evicts its older pods. None once it has done so."""
    routes_by_revision: bool = False
    """An Argo Rollout that gives each ReplicaSet its own traffic, as blue-green does."""

    def lets_an_old_pod_go_first(self, replicas: int) -> bool:
        """maxUnavailable rounds down and maxSurge up. If both are then 0, one pod may go."""
        if self.routes_by_revision:
            return False
        unavailable = count_of(self.max_unavailable, replicas, rounds_up=False)
        return unavailable > 0 or not count_of(self.max_surge, replicas)

    def is_restarting(self, now: float) -> bool:
        return self.restart_at is not None and self.restart_at <= now


class TemplateSource(NamedTuple):
    """An Argo Rollout's `workloadRef`."""

    ref: Ref
    scales_it_down: bool
    """Argo takes that workload to 0 replicas, whatever its manifest says."""


class MemberRules(NamedTuple):
    """How a StatefulSet makes a member again."""

    is_ordered: bool
    first_ordinal: int
    partition: int
    current_revision: str
    update_revision: str


def count_of(stated: int | str, out_of: int, rounds_up: bool = True) -> int:
    """From a count, or a percentage such as "25%"."""
    if isinstance(stated, int):
        return stated
    hundredths = int(stated[:-1]) * out_of
    return -(-hundredths // 100) if rounds_up else hundredths // 100
