"""Which kinds of move a pod allows. A move is never worse for a workload than its own rollout."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from ebb.model.availability import (
    Availability,
    availability_of,
    first_unavailable_member,
    is_available,
)
from ebb.model.cluster import Cluster
from ebb.model.deletion_cost import has_foreign_cost
from ebb.model.markers import MOVE
from ebb.model.moves import MoveKind, detached_pods
from ebb.model.objects import Pod
from ebb.model.ownership import owner_note
from ebb.model.policies import Pdb
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.storage import Claim
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.eviction.quotas import Quotas
from ebb.moves.eviction.serving import Unguarded, unguarded
from ebb.moves.run_state import RunState
from ebb.scheduling.spread import spread_groups

NO_KNOWN_WORKLOAD = "is not known to belong to a Deployment or a Rollout"
_ONE_NODE_DISKS = ("azureDisk", "cinder")


class Obstacle(NamedTuple):
    """What stands against one kind of move."""

    code: Code
    said: str
    """It follows the pod's name."""
    is_temporary: bool = False
    objects: tuple[str, ...] = ()


# It waits for a person, so a drain does not wait for it. An evictor is held until the deadline.
_PAUSED = Obstacle(Code.TOO_FEW_AVAILABLE, "is in a rollout that is paused")
_MID_ROLLOUT = Obstacle(
    Code.TOO_FEW_AVAILABLE, "cannot be spared during its rollout. Finish or undo that first", True
)


class MoveOptions(NamedTuple):
    """Whether there is room for a second copy is the planner's to find out."""

    against: Mapping[MoveKind, tuple[Obstacle, ...]]
    goes_down: bool
    """Evicting it first leaves its workload with no pod."""
    unguarded: Unguarded | None
    """Any move of it fails some requests."""

    def allowed(self, waits: bool = False) -> list[MoveKind]:
        """The better one first. A run that `waits` can outlast a temporary obstacle."""
        return [
            how
            for how, obstacles in self.against.items()
            if all(waits and obstacle.is_temporary for obstacle in obstacles)
        ]

    def warnings(self, how: MoveKind) -> tuple[Reason, ...]:
        if how is MoveKind.REPLACE_FIRST or not self.goes_down:
            return (self.unguarded.warning,) if self.unguarded else ()
        message = f"its workload is down until the replacement is Ready, as it {self.why_no_surge}"
        return (Reason(Code.GOES_DOWN, message),)

    @property
    def why_no_surge(self) -> str:
        obstacles = self.against[MoveKind.REPLACE_FIRST]
        return obstacles[0].said if obstacles else "has no place for a second copy"


class MoveRules:
    """Answers for one cluster at one moment."""

    def __init__(
        self, cluster: Cluster, now: float, run: RunState, pdbs: Pdbs, quotas: Quotas
    ) -> None:
        self._cluster = cluster
        self._now = now
        self._run = run
        self._pdbs = pdbs
        self._quotas = quotas
        self._detached = detached_pods(cluster)
        self._options: dict[object, MoveOptions] = {}
        self._workloads: dict[object, Availability] = {}

        self._waits_at: dict[Ref, int | None] = {}

    def availability(self, pod: Pod) -> Availability:
        like = pod.owner or pod.key
        if like not in self._workloads:
            self._workloads[like] = availability_of(self._cluster, pod, self._now)
        return self._workloads[like]

    def options(self, pod: Pod) -> MoveOptions:
        is_counted = is_available(self._cluster, pod, self._now)
        like = pod.shape, pod.origin or pod.key, pod.phase, pod.ready, is_counted
        if (options := self._options.get(like)) is None:
            workload = self.availability(pod)
            is_served = pod.owner is not None and not workload.ref.traits.is_batch
            goes_down = is_served and pod.ready and workload.desired == 1
            against = {
                MoveKind.REPLACE_FIRST: tuple(islice(self._against_replacing(pod, workload), 1)),
                MoveKind.EVICT_FIRST: tuple(
                    self._against_evicting(pod, workload, is_counted, goes_down)
                ),
            }
            can_surge_later = all(
                each.is_temporary or each is _PAUSED for each in against[MoveKind.REPLACE_FIRST]
            )
            is_needed = goes_down or (pod.ready and workload.floor >= workload.desired > 0)
            if is_needed and workload.is_rolling_out and can_surge_later:
                waiting = _MID_ROLLOUT._replace(is_temporary=not workload.is_paused)
                against[MoveKind.EVICT_FIRST] = (waiting, *against[MoveKind.EVICT_FIRST])
            for obstacle in self._against_any_move(pod, workload):
                against = {how: _with(obstacles, obstacle) for how, obstacles in against.items()}
            options = MoveOptions(against, goes_down, unguarded(self._cluster, pod))
            self._options[like] = options
        return options

    def _against_any_move(self, pod: Pod, workload: Availability) -> Iterator[Obstacle]:
        if self._counts_a_detached_pod(pod):
            said = "must wait for a detached pod, which the scheduler still counts in its spread"
            yield Obstacle(Code.BEING_MOVED, said, True)
        if pod.owner is None or workload.ref.traits.is_batch:
            return
        counts = f"{workload.available} of {workload.desired} pods available"
        if pod.ready and workload.failed and workload.available <= workload.floor:
            failed = workload.failed[0]
            said = (
                f"is needed: its workload has {counts}, and the recent pod {failed.name} has "
                f"failed on {failed.node_name}. Fix that pod first"
            )
            yield Obstacle(Code.REPLACEMENT_FAILED, said, False, (str(failed.ref),))
        elif (pod.ready and workload.starting and workload.available < workload.floor) or (
            self._run.scope.is_unattended and workload.available < workload.desired
        ):
            said = f"belongs to a workload that has only {counts}. Wait for the others"
            yield Obstacle(Code.TOO_FEW_AVAILABLE, said, True)

    def _counts_a_detached_pod(self, pod: Pod) -> bool:
        return bool(self._detached) and any(
            spread.hard and spread.selects(detached.shape)
            for spread in spread_groups(pod.shape)
            for detached in self._detached
        )

    def _against_replacing(self, pod: Pod, workload: Availability) -> Iterator[Obstacle]:
        """The lasting ones come first."""
        cluster, cannot = self._cluster, partial(Obstacle, Code.CANNOT_SURGE)
        top = cluster.workloads.get(workload.ref)
        if top is None or top.strategy is None:
            is_unknown = workload.ref.traits.can_surge or workload.ref.kind in ("ReplicaSet", "Pod")
            yield cannot(NO_KNOWN_WORKLOAD if is_unknown else f"belongs to a {workload.ref.kind}")
        if workload.asks_for == MoveKind.EVICT_FIRST:
            yield cannot(f"is annotated {MOVE}: {MoveKind.EVICT_FIRST}")
        if not workload.max_surge:
            yield cannot("has a rollout strategy that allows no surge")
        if not pod.ready:
            yield cannot("is not Ready")
        for name in pod.shape.volumes.claims:
            claim = cluster.find(Claim, name, pod.namespace)
            if claim is None or not claim.is_shared:
                yield cannot(f"has the claim {name}, which only one node can mount")
        if not all(
            disk.shareable and disk.kind not in _ONE_NODE_DISKS for disk in pod.shape.volumes.disks
        ):
            yield cannot("has a disk that only one node can mount")
        if not self._run.may_surge:
            yield cannot("cannot be detached without the right to patch pods")
        if workload.ref in self._run.surge_refused:
            yield cannot("cannot be detached, since the API server has refused that")
        pdbs = self._pdbs.consulted(pod)
        # Such a PDB refuses the old pod's eviction, so its ReplicaSet must pick it by its cost.
        ends_by_cost = workload.ref.traits.is_counted_twice and any(
            pdb.counts_replicas for pdb in pdbs
        )
        if ends_by_cost and has_foreign_cost(pod):
            yield cannot("has a deletion cost of its own, under a budget with no fixed minimum")
        for pdb in pdbs:
            yield from self._pdb_against_replacing(pdb, workload)
        if workload.is_rolling_out and workload.is_paused:
            yield _PAUSED
        if self._quotas.refusal(pod, beside_it=True):
            # The copies that are running now give their share back.
            is_held = any(
                other.namespace == pod.namespace for other in cluster.terminating.values()
            )
            yield cannot("has no quota for a second copy", is_held or self._run.has_surges)
        if workload.is_rolling_out:
            yield cannot("is being rolled out", True)
        if len(workload.detached) >= workload.max_surge:
            yield cannot("has as many second copies as its maxSurge allows", True)
        if ends_by_cost and workload.detached:
            yield cannot("has a second copy, and its budget lets its pods move one at a time", True)

    def _pdb_against_replacing(self, pdb: Pdb, workload: Availability) -> Iterator[Obstacle]:
        status, name = self._pdbs.status(pdb.ref), pdb.ref.name
        says_never = pdb.max_unavailable in (0, "0%") or pdb.min_available == "100%"
        if status.has_failed:
            yield _sync_failed(self._cluster, pdb.ref)
        elif says_never and workload.asks_for != MoveKind.REPLACE_FIRST:
            said = (
                f"has a budget, {name}, that says never. To move it all the same, annotate its "
                f"workload {MOVE}: {MoveKind.REPLACE_FIRST}"
            )
            said += owner_note(self._cluster, workload.ref)
            yield Obstacle(Code.CANNOT_SURGE, said)
        elif not status.is_current or (status.allowed < 1 and status.healthy != status.desired):
            is_hopeless = status.desired > self._pdbs.expected(pdb)
            said = f"would not satisfy the budget {name} with one pod more"
            yield Obstacle(Code.CANNOT_SURGE, said, not is_hopeless)

    def _against_evicting(
        self, pod: Pod, workload: Availability, is_counted: bool, goes_down: bool
    ) -> Iterator[Obstacle]:
        if ref := self._pdbs.charged(pod):
            status, [pdb, *_] = self._pdbs.status(ref), self._pdbs.consulted(pod)
            if status.has_failed:
                yield _sync_failed(self._cluster, ref)
            elif not status.is_current:
                said = f"is under the budget {ref.name}, whose status is out of date. Ask again"
                yield Obstacle(Code.BUDGET_SPENT, said, True, (str(ref),))
            elif status.allowed < 1:
                fix = "Add replicas or relax it" if pod.ready else "Set its policy to AlwaysAllow"
                said = (
                    f"is under the budget {ref.name}, which allows no disruption "
                    f"({status.healthy} healthy, {status.desired} needed). {fix}"
                )
                said += owner_note(self._cluster, ref)
                may_recover = status.desired < self._pdbs.expected(pdb)
                yield Obstacle(Code.BUDGET_SPENT, said, may_recover, (str(ref),))
        yield from self._against_recreating(pod)
        fix = f"To accept that, annotate its workload {MOVE}: {MoveKind.EVICT_FIRST}"
        if not pod.ready:
            return
        fix += owner_note(self._cluster, workload.ref)
        if workload.asks_for == MoveKind.REPLACE_FIRST and workload.max_surge:
            yield Obstacle(Code.ROLLOUT_FORBIDS, f"is annotated {MOVE}: {MoveKind.REPLACE_FIRST}")
        elif workload.floor >= workload.desired > 0:
            said = (
                f"may not go first: its rollout strategy keeps all {workload.desired} pods "
                f"available. {fix}"
            )
            yield Obstacle(Code.ROLLOUT_FORBIDS, said)
        elif workload.available - is_counted < workload.floor:
            said = (
                f"is needed: its workload has {workload.available} available, and a move must "
                f"leave {workload.floor}. Wait for the others"
            )
            yield Obstacle(Code.TOO_FEW_AVAILABLE, said, True)
        elif is_counted and workload.rollout_takes_surplus:
            said = "is needed while its workload is being rolled out. Wait for the rollout"
            yield Obstacle(Code.TOO_FEW_AVAILABLE, said, True)
        elif goes_down and not (
            self._run.may_take_down(workload.ref) or workload.asks_for == MoveKind.EVICT_FIRST
        ):
            yield Obstacle(Code.GOES_DOWN, f"is its workload's only pod, and would go down. {fix}")

    def _against_recreating(self, pod: Pod) -> Iterator[Obstacle]:
        owner = self._cluster.owner_of(pod)
        if owner is None or owner.members is None:
            return
        if owner.ref not in self._waits_at:
            self._waits_at[owner.ref] = first_unavailable_member(self._cluster, owner, self._now)
        waits_at, ordinal = self._waits_at[owner.ref], owner.ordinal_of(pod)
        if waits_at is not None and ordinal is not None and waits_at < ordinal:
            said = (
                f"would not be made again until {owner.ref.name}-{waits_at} is available, since "
                "its StatefulSet is OrderedReady. Wait for that pod, or fix it"
            )
            yield Obstacle(Code.ORDERED_READY, said, True)


def _sync_failed(cluster: Cluster, pdb: Ref) -> Obstacle:
    said = (
        f"is under the budget {pdb.name}, which allows no disruption while it is SyncFailed. "
        "Have it select only pods whose owner has replicas, or give it a number as minAvailable"
    )
    return Obstacle(Code.BUDGET_SYNC_FAILED, said + owner_note(cluster, pdb), False, (str(pdb),))


def _with(obstacles: tuple[Obstacle, ...], other: Obstacle) -> tuple[Obstacle, ...]:
    """Only the first is shown, and a failed pod is the cause of the others."""
    return (other, *obstacles) if other.code == Code.REPLACEMENT_FAILED else (*obstacles, other)
