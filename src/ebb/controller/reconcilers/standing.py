"""Standing mode: keep a full order on each workload's pods, for clusters that allow no webhook."""

import asyncio
import logging
import math
from dataclasses import dataclass, field

from ebb.actions.writers.deletion_costs import CostWrites
from ebb.controller.reconcilers.standing_facts import StandingFacts
from ebb.controller.reconcilers.work_queue import WorkQueue
from ebb.controller.runtime.context import ControllerContext
from ebb.kube.tasks import in_background
from ebb.model.deletion_cost import own_mark
from ebb.model.objects import ClusterObject, Pod, Workload
from ebb.model.opt_outs import protected_for
from ebb.model.refs import Ref
from ebb.steering.chooser import Choice, Victim
from ebb.steering.deletion_costs import Changes
from ebb.steering.precedence import available_at
from ebb.steering.standing.costs import plan_standing

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_WATCH_SECONDS = 5


@dataclass
class _Kept:
    order: list[Victim] = field(default_factory=list)
    credit: float = 0


class StandingReconciler:
    """Keeps a deletion cost on every pod of each steered ReplicaSet."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._cluster = context.cache.cluster
        self._queue = WorkQueue(context.cache)
        self._kept: dict[Ref, _Kept] = {}
        self._facts = StandingFacts(context, lambda ref: self._queue.revisit(ref, 0))
        self._is_working = False
        context.metrics.standing_settled.set_function(
            lambda: self._queue.is_clean and not self._is_working
        )
        context.cache.listeners.append(self._note_scale_down)

    async def run(self) -> None:
        self._queue.start()
        try:
            async with in_background(self._facts.run()):
                await self._keep_up()
        finally:
            self._queue.stop()
            self._kept.clear()

    async def _keep_up(self) -> None:
        while True:
            self._is_working = False
            refs = await self._queue.next_batch()
            self._is_working = True
            if not self._context.cache.current:
                for ref in refs:
                    self._queue.revisit(ref, 1)
                continue
            had_work = False
            for ref in refs:
                if replica_set := self._cluster.workloads.get(ref):
                    try:
                        had_work |= await self._reconcile(replica_set)
                    except Exception:  # one workload's trouble must not stop the others
                        log.exception("cannot order", extra={"replica_set": str(ref)})
                    await asyncio.sleep(0)
            if had_work:
                self._context.metrics.standing_passes.inc()

    async def _reconcile(self, replica_set: Workload) -> bool:
        context, ref = self._context, replica_set.ref
        pods = self._cluster.active_pods(replica_set)
        if yield_seconds := context.conflicts.seconds_left(replica_set):
            self._queue.revisit(ref, yield_seconds)
        if yield_seconds or not pods or not context.steers(replica_set):
            self._kept.pop(ref, None)
            marks = ((pod, own_mark(pod)) for pod in pods)
            changes: Changes = [(pod, None) for pod, mark in marks if mark and not mark.until]
            await self._write(ref, changes)
            return bool(changes)
        # A scale-down is under way. When it ends, this ReplicaSet is queued again.
        if len(pods) > replica_set.replicas or self._has_victims(pods):
            return False

        now = self._context.clock.now()
        kept = self._kept.setdefault(ref, _Kept())
        with context.metrics.choice_seconds.time():
            chooser = context.options.config.choosers.create(
                self._cluster, replica_set, now, facts=self._facts.of(ref)
            )
            plan = plan_standing(chooser, replica_set, kept.credit, now)
        context.reporter.note_problems(replica_set, plan.choice.warnings)
        if plan.no_room:
            note = "Other people's pod deletion costs leave ebb no values between them to order by."
            context.reporter.warn_once(replica_set, "NoRoomForCosts", note)
        order = [pod.name for pod, _ in plan.choice.victims]
        old_order = [pod.name for pod, _ in kept.order]
        if context.options.dry_run and plan.changes and order != old_order:
            log.info("dry run: would order", extra={"replica_set": str(ref), "order": order})
        kept.order, kept.credit = plan.choice.victims, plan.credit
        waits = [available_at(pod, replica_set) - now for pod in pods]
        waits += (protected_for(pod.annotations, pod.started, now) for pod in pods)
        if waits := [seconds for seconds in waits if 0 < seconds < math.inf]:
            self._queue.revisit(ref, min(waits))
        await self._write(ref, plan.changes)
        return True

    def _has_victims(self, pods: list[Pod]) -> bool:
        return any(pod.key in self._cluster.victims for pod in pods)

    async def _write(self, ref: Ref, changes: Changes) -> None:
        if not changes or self._context.options.dry_run:
            return
        writes = CostWrites(changes)
        await self._context.writer.write(writes)
        log.debug("wrote costs", extra={"replica_set": str(ref), "pods": len(writes.written)})
        if writes.failures:
            fields = {"replica_set": str(ref), "cause": str(writes.failures[0])}
            log.warning("cannot write costs", extra=fields)
            self._queue.revisit(ref, _RETRY_SECONDS)
        # A pass over a cache without these writes would make them again.
        await self._context.cache.within(_WATCH_SECONDS, lambda: writes.shows_in(self._cluster))

    def _note_scale_down(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not isinstance(old, Workload):
            return
        if not isinstance(new, Workload):
            self._kept.pop(old.ref, None)
            return
        kept, pods = self._kept.get(new.ref), self._cluster.active_pods(new)
        if kept is None or not 0 < new.replicas < old.replicas:
            return
        if self._has_victims(pods):
            return  # `ebb scale` has made its own choice.
        context, ordered = self._context, [victim.pod for victim in kept.order]
        choice = Choice(kept.order[: max(0, len(ordered) - new.replicas)], [])
        if context.options.dry_run:
            context.reporter.would_steer(new, new.replicas, choice)
        elif choice.victims:
            context.scale_downs.expect(new, new.replicas, ordered, choice)
        elif len(pods) > new.replicas:
            context.reporter.missed(new, new.replicas, choice, [])
