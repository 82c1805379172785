"""Whether the pods that Kubernetes deleted are the pods that ebb chose."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from ebb.controller.telemetry.metrics import Metrics
from ebb.controller.telemetry.reporter import Reporter
from ebb.kube.cache import Cache
from ebb.model.node_removal import is_empty
from ebb.model.objects import ClusterObject, Pod, Workload
from ebb.model.refs import Ref
from ebb.steering.chooser import Choice

_CHECK_SECONDS = 0.05


@dataclass
class _Expected:
    replica_set: Workload
    replicas: int
    population: set[str]
    choice: Choice
    deadline: float
    stored: bool


class ScaleDownTracker:
    """It judges by the state of the cache, since deletions arrive in any order."""

    def __init__(
        self, cache: Cache, reporter: Reporter, metrics: Metrics, timeout_seconds: float
    ) -> None:
        self._cache = cache
        self._cluster = cache.cluster
        self._clock = cache.clock
        self._reporter = reporter
        self._metrics = metrics
        self._timeout_seconds = timeout_seconds
        self._pending: dict[Ref, list[_Expected]] = {}
        self._has_work = asyncio.Event()
        cache.listeners += [self._note_replicas, self._note_last_pod]

    def expect(
        self, replica_set: Workload, replicas: int, pods: Iterable[Pod], choice: Choice
    ) -> None:
        steps = self._pending.setdefault(replica_set.ref, [])
        # A change that conflicted comes again, and is still one scale-down.
        steps[:] = [step for step in steps if step.stored or step.replicas != replicas]
        steps.append(
            _Expected(
                replica_set,
                replicas,
                population={pod.uid for pod in pods},
                choice=choice,
                deadline=self._clock.monotonic() + self._timeout_seconds,
                stored=replica_set.replicas <= replicas,
            )
        )
        self._has_work.set()

    async def run(self) -> None:
        while True:
            if not self._pending:
                self._has_work.clear()
                await self._has_work.wait()
            await asyncio.sleep(_CHECK_SECONDS)
            if not self._cache.current:
                # What was deleted shows only once the cache is back.
                for step in chain.from_iterable(self._pending.values()):
                    step.deadline = self._clock.monotonic() + self._timeout_seconds
                continue
            for ref, steps in list(self._pending.items()):
                self._judge(steps)
                if not steps:
                    del self._pending[ref]

    def _judge(self, steps: list[_Expected]) -> None:
        alive = {pod.uid for pod in self._cluster.active_pods(steps[-1].replica_set)}

        def is_done(step: _Expected) -> bool:
            return step.stored and len(step.population & alive) <= step.replicas

        # While a later step's deletions are arriving, an earlier one's may only look incomplete.
        all_done = all(is_done(step) for step in steps if step.stored)
        for step in list(steps):
            overdue = step.deadline < self._clock.monotonic()
            spared = [pod.name for pod, _ in step.choice.victims if pod.uid in alive]
            if is_done(step) and not spared:
                self._reporter.hit(step.replica_set, step.replicas, step.choice)
            elif is_done(step) and (all_done or overdue):
                self._reporter.missed(step.replica_set, step.replicas, step.choice, spared)
            elif overdue:
                self._metrics.unused.inc()
            else:
                continue
            steps.remove(step)

    def _note_last_pod(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not (isinstance(old, Pod) and old.owner and old.active):
            return
        steps = self._pending.get(old.owner.ref)
        if not steps or (isinstance(new, Pod) and new.active):
            return
        node = self._cluster.nodes.get(old.node_name)
        victims = (victim.pod.uid for step in steps for victim in step.choice.victims)
        if node and is_empty(self._cluster, node) and old.uid in victims:
            self._metrics.emptied_by_scale_downs.inc()

    def _note_replicas(self, _: ClusterObject | None, new: ClusterObject | None) -> None:
        if isinstance(new, Workload):
            for step in self._pending.get(new.ref, ()):
                step.stored |= new.replicas <= step.replicas
