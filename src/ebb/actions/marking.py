"""Choosing and marking the victims of a scale-down that is about to be stored."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ebb.actions.cost_writer import Batch, CostWriter
from ebb.kube.cache import Cache
from ebb.manifests.config_file import Config
from ebb.model.costs import has_foreign_cost, own_mark
from ebb.model.objects import ClusterObject, Pod, Workload
from ebb.model.refs import Ref
from ebb.ordering.choice import Choice, Chooser
from ebb.ordering.neighbours import foreseen_victims
from ebb.ordering.pricing import price_victims

# A mark with less life than this might expire before the controller acts, so it is renewed.
_RENEW_SECONDS = 4


class Step(NamedTuple):
    replica_set: Workload
    chooser: Chooser
    choice: Choice
    batch: Batch


class Marking:
    def __init__(self, cache: Cache, writer: CostWriter, config: Config) -> None:
        self._cache = cache
        self._writer = writer
        self._settings, self._profiles = config
        self._reserved: dict[str, float] = {}
        self._settles_at: dict[Ref, float] = {}
        cache.listeners.append(self._note_cost_change)

    def choose(
        self, replica_set: Workload, replicas: int, neighbours: Sequence[Workload] = ()
    ) -> Step:
        """Chooses and reserves with no await between, so that two scale-downs see each other."""
        now, cluster = time.time(), self._cache.cluster
        self._reserved = {
            key: until
            for key, until in self._reserved.items()
            if until > now and key in cluster.pods
        }
        gone = set(self._reserved)
        gone |= foreseen_victims(cluster, replica_set, neighbours, now, self._profiles, gone)
        chooser = Chooser(cluster, replica_set, now, self._profiles, gone)
        choice = chooser.victims(replicas)
        victims = [victim.pod for victim in choice.victims]
        until = self.reserve(victims)
        still_good = now + min(_RENEW_SECONDS, self._settings.mark_seconds / 2)
        marks = ((pod.key, own_mark(pod)) for pod in victims)
        earlier = {key: mark for key, mark in marks if mark and (mark.until or 0) > still_good}
        changes = price_victims(chooser.pods, victims, earlier, until) if replicas else []
        return Step(replica_set, chooser, choice, Batch(changes))

    def reserve(self, pods: Iterable[Pod]) -> float:
        """Count these pods as gone for other choices, until the time returned."""
        until = math.ceil(time.time() + self._settings.mark_seconds)
        self._reserved.update((pod.key, until) for pod in pods)
        return until

    def release(self, step: Step) -> None:
        """From now on the marks speak, except for pods that can carry none."""
        for pod, _ in step.choice.victims:
            if not has_foreign_cost(pod):
                self._reserved.pop(pod.key, None)

    async def mark(self, step: Step) -> None:
        """Returns once ebb's own watch shows the writes."""
        try:
            await self._writer.write(step.batch)
            await self._cache.until(lambda: step.batch.shows_in(self._cache.cluster))
        finally:
            self.release(step)

    async def settle(self, replica_set: Workload) -> None:
        """The ReplicaSet controller has a cache of its own: give it time to see what ebb saw."""
        if (wait := self._settles_at.get(replica_set.ref, 0) - time.monotonic()) > 0:
            await asyncio.sleep(wait)

    def _note_cost_change(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not (isinstance(old, Pod) and isinstance(new, Pod) and new.owner):
            return
        if old.annotations != new.annotations:
            now = time.monotonic()
            if new.owner.ref not in self._settles_at:
                self._settles_at = {ref: at for ref, at in self._settles_at.items() if at > now}
            self._settles_at[new.owner.ref] = now + self._settings.settle_seconds
