"""Choosing and marking the victims of a scale-down that is about to be stored."""

import asyncio
import math
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from weakref import WeakSet

from ebb.actions.writers.deletion_costs import CostWriter, CostWrites
from ebb.inputs.files.config import Config
from ebb.kube.cache import Cache
from ebb.model.deletion_cost import has_foreign_cost, own_mark, victim_until
from ebb.model.objects import ClusterObject, Pod, Workload
from ebb.model.refs import Ref
from ebb.steering.chooser import Choice, VictimChooser
from ebb.steering.deletion_costs import victim_costs
from ebb.steering.facts import NO_FACTS, Facts
from ebb.steering.related_workloads import is_partly_marked, related_shapes

# A mark with less life than this might expire before the controller acts, so it is renewed.
_RENEW_SECONDS = 4
_OTHER_REPLICA_SECONDS, _LOOK_SECONDS = 0.5, 0.1


@dataclass(eq=False)
class MarkedScaleDown:
    """One scale-down's victims, and the writes that mark them."""

    replica_set: Workload
    chooser: VictimChooser
    choice: Choice
    writes: CostWrites
    facts: Facts
    fresh: set[str] = field(default_factory=set)
    """The pods that this step has marked. It may still remove those marks."""
    earlier: set[Ref] = field(default_factory=set)
    """ReplicaSets that another replica began to mark before this step's first mark showed."""
    has_shown: bool = False
    has_news: bool = False
    """True if one of the `earlier` ReplicaSets has got more marks since the choice."""


class Marking:
    """Chooses and marks victims for scale-downs, which may overlap."""

    def __init__(self, cache: Cache, writer: CostWriter, config: Config) -> None:
        self._cache = cache
        self._clock = cache.clock
        self._writer = writer
        self._settings, self._choosers = config.settings, config.choosers
        self._reserved: dict[str, float] = {}
        self._settles_at: dict[Ref, float] = {}
        self._marked_elsewhere: dict[Ref, float] = {}
        self._steps: WeakSet[MarkedScaleDown] = WeakSet()
        cache.listeners.append(self._note_cost_change)

    def choose(
        self,
        replica_set: Workload,
        replicas: int,
        neighbours: Sequence[Workload] = (),
        facts: Facts = NO_FACTS,
    ) -> MarkedScaleDown:
        """Chooses and reserves with no await between, so that two scale-downs see each other."""
        chooser = self._chooser(replica_set, neighbours, frozenset(), facts)
        choice = chooser.victims(replicas)
        step = MarkedScaleDown(
            replica_set, chooser, choice, self._cost_writes(chooser, choice, replicas, set()), facts
        )
        step.earlier = {
            ref for ref, at in self._marked_elsewhere.items() if at > self._clock.monotonic()
        }
        self._steps.add(step)
        return step

    def reserve(self, pods: Iterable[Pod]) -> float:
        """Count these pods as gone for other choices, until the time returned."""
        until = math.ceil(self._clock.now() + self._settings.mark_seconds)
        self._reserved.update((pod.key, until) for pod in pods)
        return until

    def release(self, step: MarkedScaleDown) -> None:
        """Ends the reservations, except for pods whose foreign cost leaves no room for a mark."""
        for pod, _ in step.choice.victims:
            if not has_foreign_cost(pod):
                self._reserved.pop(pod.key, None)

    async def mark(self, step: MarkedScaleDown, insists: bool = True) -> None:
        """Waits until ebb's watch shows the writes. Unless it `insists`, a broken watch ends it."""
        is_unseen = False
        try:
            step.fresh |= {pod.key for pod, mark in step.writes.changes if mark}
            await self._writer.write(step.writes)
            cache = self._cache
            while not await cache.within(
                _LOOK_SECONDS, lambda: step.writes.shows_in(cache.cluster)
            ):
                if not (cache.current or insists):
                    # Kubernetes probably sees the marks, but ebb's watch will not recover in time.
                    settled = self._clock.monotonic() + self._settings.settle_seconds
                    self._settles_at[step.replica_set.ref] = settled
                    is_unseen = True
                    return
        finally:
            # Until the cache shows the marks, only the reservation tells other choices of them.
            if not is_unseen:
                self.release(step)

    async def settle(self, replica_set: Workload) -> None:
        """The ReplicaSet controller has a cache of its own: give it time to see what ebb saw."""
        if (wait := self._settles_at.get(replica_set.ref, 0) - self._clock.monotonic()) > 0:
            await asyncio.sleep(wait)

    async def reselect_on_conflict(
        self, step: MarkedScaleDown, replicas: int, neighbours: Sequence[Workload]
    ) -> bool:
        """Call it after `mark`. True if earlier marks made it put a new choice in `step`.

        All watches show marks in the same order, so only the later of two replicas chooses again.
        """
        cluster = self._cache.cluster
        if overtaken := step.writes.overtaken:
            await self._cache.until(
                lambda: all(cluster.pods.get(pod.key) != pod for pod in overtaken)
            )
            step.fresh -= {pod.key for pod in overtaken}
        else:
            await self.settle(step.replica_set)
            others_marking = self._related(step)
            await self._cache.within(
                _OTHER_REPLICA_SECONDS,
                lambda: not any(is_partly_marked(cluster, workload) for workload in others_marking),
            )
            if not (others_marking and step.has_news):
                return False
        step.has_news = False
        chooser = self._chooser(step.replica_set, neighbours, step.fresh, step.facts)
        choice = chooser.victims(replicas)
        present = {pod.key for pod in chooser.pods}
        chosen = [victim for victim in step.choice.victims if victim.pod.key in present]
        if not overtaken and chooser.penalties(choice.victims) >= chooser.penalties(chosen):
            return False
        step.chooser, step.choice = chooser, choice
        step.writes = self._cost_writes(chooser, choice, replicas, step.fresh)
        return True

    def _chooser(
        self,
        replica_set: Workload,
        neighbours: Sequence[Workload],
        undecided: Set[str],
        facts: Facts,
    ) -> VictimChooser:
        now, cluster = self._clock.now(), self._cache.cluster
        self._reserved = {
            key: until
            for key, until in self._reserved.items()
            if until > now and key in cluster.pods
        }
        reserved = set(self._reserved)
        return self._choosers.create(
            cluster, replica_set, now, reserved, undecided, neighbours, facts
        )

    def _cost_writes(
        self, chooser: VictimChooser, choice: Choice, replicas: int, fresh: set[str]
    ) -> CostWrites:
        victims = [victim.pod for victim in choice.victims]
        until = self.reserve(victims)
        still_good = self._clock.now() + min(_RENEW_SECONDS, self._settings.mark_seconds / 2)
        marks = ((pod.key, own_mark(pod)) for pod in victims)
        earlier = {key: mark for key, mark in marks if mark and (mark.until or 0) > still_good}
        changes = victim_costs(chooser.pods, victims, earlier, until) if replicas else []
        spared = fresh - {pod.key for pod in victims} - {pod.key for pod, _ in changes}
        return CostWrites([(pod, None) for pod in chooser.pods if pod.key in spared] + changes)

    def _related(self, step: MarkedScaleDown) -> list[Workload]:
        cluster = self._cache.cluster
        others = filter(None, map(cluster.workloads.get, step.earlier - {step.replica_set.ref}))
        own = {pod.shape for pod in step.chooser.pods} if step.earlier else ()
        shapes = {other for shape in own for other in related_shapes(cluster, shape)}
        return [
            other
            for other in others
            if any(pod.shape in shapes for pod in cluster.pods_by_owner[other.ref].values())
        ]

    def _note_cost_change(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not (isinstance(old, Pod) and isinstance(new, Pod) and new.owner):
            return
        if old.annotations == new.annotations:
            return
        now, ref = self._clock.monotonic(), new.owner.ref
        if ref not in self._settles_at:
            self._settles_at = {key: at for key, at in self._settles_at.items() if at > now}
            self._marked_elsewhere = {
                key: at for key, at in self._marked_elsewhere.items() if at > now
            }
        self._settles_at[ref] = now + self._settings.settle_seconds
        if victim_until(new) is None:
            return
        is_ours = new.key in self._reserved
        if not is_ours:
            self._marked_elsewhere[ref] = now + _OTHER_REPLICA_SECONDS
        for step in self._steps:
            if is_ours:
                step.has_shown |= new.key in step.fresh
            elif not step.has_shown or ref in step.earlier:
                step.earlier.add(ref)
                step.has_news = True
