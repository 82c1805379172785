"""The leader takes each move through its steps, unless a run that is alive does that itself."""

import asyncio
import logging

from ebb.actions.disruption.mover import Mover, by_replica_set
from ebb.actions.writers.pod_metadata import change_mark
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import EbbError
from ebb.kube.lease import DRAIN_LEASE, Lease
from ebb.kube.tasks import all_of
from ebb.model.markers import EVICTING, FAILED_MOVES, HOLD, SURGE
from ebb.model.moves import MoveKind, evicting_of, failed_moves_of, surge_of
from ebb.model.objects import Pod
from ebb.moves.surge.steps import Action, Situation

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25
_IDLE_SECONDS = 2
_LEASE_CHECK_SECONDS = 2
_RETRY_SECONDS = 5
_MARKS = (SURGE, HOLD, FAILED_MOVES, EVICTING)


class MovesReconciler:
    """Finishes and rolls back surges, keeps the deadlines of holds, and removes old marks."""

    def __init__(self, context: ControllerContext) -> None:
        settings = context.options.config.settings
        self._context = context
        self._mover = Mover(context.client, context.cache)
        self._situation = Situation(hold_seconds=settings.evictions.evacuation_seconds)
        self._lease = Lease(context.client, DRAIN_LEASE, settings.lease_seconds)
        self._next_look_at_lease = 0.0
        self._retry_at: dict[str, float] = {}

    async def run(self) -> None:
        cache = self._context.cache
        marked = cache.cluster.pods_by_mark
        while True:
            await cache.until(lambda: any(marked[mark] for mark in _MARKS))
            await cache.within(_IDLE_SECONDS, lambda: bool(marked[SURGE]))
            await asyncio.sleep(_CHECK_SECONDS)
            if not cache.current:
                self._lease.watch_afresh()
                continue
            pods = {pod.key: pod for mark in _MARKS for pod in marked[mark].values() if pod.active}
            of_runs = [pods.pop(key) for key in list(pods) if self._is_left_to_its_run(pods[key])]
            await self._advance_all(list(pods.values()))
            await self._take_over(of_runs)

    def _is_left_to_its_run(self, pod: Pod) -> bool:
        """A move that must end, as in a rollout, cannot wait until a dead run's Lease lapses."""
        surge = surge_of(pod)
        if surge is None or surge.is_evacuation:
            return False
        step = self._mover.decide(pod, self._situation)
        # If a step has a code, the run must see it, so the run takes that step itself.
        return not step.why or step.code is not None

    async def _take_over(self, pods: list[Pod]) -> None:
        now = self._context.clock.monotonic()
        if not pods or now < self._next_look_at_lease:
            return
        self._next_look_at_lease = now + _LEASE_CHECK_SECONDS
        try:
            if await self._lease.try_to_take():
                async with self._lease.held():
                    await self._advance_all(pods)
        except EbbError as error:
            self._lease.watch_afresh()
            log.warning("cannot take over a move", extra={"cause": str(error)})

    async def _advance_all(self, pods: list[Pod]) -> None:
        now = self._context.clock.monotonic()
        self._retry_at = {uid: at for uid, at in self._retry_at.items() if at > now}
        due = [pod for pod in pods if pod.uid not in self._retry_at]
        await all_of(map(self._advance_in_turn, by_replica_set(due)))

    async def _advance_in_turn(self, pods: list[Pod]) -> None:
        for pod in filter(None, map(self._mover.live, pods)):
            try:
                await self._advance(pod)
            except EbbError as error:
                fields = {"pod": pod.key, "cause": str(error)}
                log.warning("cannot go on with a move", extra=fields)
                self._retry_at[pod.uid] = self._context.clock.monotonic() + _RETRY_SECONDS
            # Most steps wait for nothing, and the webhook must have its turn.
            await asyncio.sleep(0)

    async def _advance(self, pod: Pod) -> None:
        context = self._context
        step = await self._mover.advance(pod, self._situation)
        if step.action is Action.UNDO:
            context.reporter.undone(pod, step.why)
        elif step.action is Action.FINISH:
            log.info("finished a move", extra={"pod": pod.key})
            note = f"ebb evicted {pod.name}: its replacement is available."
            if (surge := surge_of(pod)) and surge.is_evacuation:
                context.reporter.about_pod(pod, "Evacuated", note, once=True)
            else:
                context.metrics.moves.labels(MoveKind.REPLACE_FIRST).inc()
                context.reporter.about_pod(pod, "Evicted", note)
        else:
            for key, mark in ((FAILED_MOVES, failed_moves_of(pod)), (EVICTING, evicting_of(pod))):
                is_over = mark is None or mark.is_overdue(context.clock.now())
                if key in pod.annotations and is_over:
                    await change_mark(context.client, pod, key, None)
