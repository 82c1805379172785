"""Consolidating and rebalancing by themselves. They take turns, and share each cool-down."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from ebb.actions.disruption.busy_pods import BusyPods
from ebb.actions.disruption.consolidation import ConsolidationMethod
from ebb.actions.disruption.executor import Executor, Hooks, Method, view_to_act_on
from ebb.actions.disruption.rebalance import RebalanceMethod
from ebb.actions.disruption.result import DisruptionResult
from ebb.actions.disruption.swap import SwapMethod
from ebb.actions.writers import state
from ebb.capacity.held import HeldFor
from ebb.capacity.pacer import Pacer
from ebb.capacity.replacement.buyer import SWAPS_IN_A_PASS, Buyer
from ebb.controller.reconcilers.orders import LoopOrders
from ebb.controller.runtime.context import ControllerContext
from ebb.controller.runtime.memory import collecting_once
from ebb.controller.telemetry.drain_reasons import DrainReasons
from ebb.errors import EbbError
from ebb.kube.lease import DRAIN_LEASE, Lease
from ebb.kube.state_namespace import pause_namespaces
from ebb.kube.worker_threads import in_worker, yield_to_event_loop
from ebb.model.markers import PAUSED
from ebb.model.objects import Pod
from ebb.model.orders import Purpose
from ebb.model.ownership import has_pause_switch, workload_of
from ebb.model.reasons import Code, Reason, listed
from ebb.model.refs import Ref
from ebb.moves.rebalance import plan_rebalance
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView

log = logging.getLogger(__name__)

_LONGEST_BACK_OFF_SECONDS = 86400
_MAX_FORESEEN_EVICTIONS = 200
# The policy that refused a workload's surge may have changed since.
_SURGE_AGAIN_SECONDS = 3600


def is_paused(context: ControllerContext) -> bool:
    return has_pause_switch(context.cache.cluster, pause_namespaces(context.client))


class DisruptionLoops:
    """Runs consolidation and rebalancing at an interval, with back-off after a failure."""

    def __init__(self, context: ControllerContext, pacer: Pacer) -> None:
        self._context = context
        self._cluster = context.cache.cluster
        self._settings = settings = context.options.config.settings
        self._lease = Lease(context.client, DRAIN_LEASE, settings.lease_seconds)
        self._pacer = pacer
        self._buyer = Buyer(settings.loops, pacer)
        self._orders = LoopOrders(context, self._buyer, self._lease)
        self._reasons = DrainReasons(context.cache, context.events, context.metrics)
        self._broken: HeldFor[Ref] = HeldFor(settings.loops.broken_seconds)
        self._evicted: dict[Ref, float] = {}
        self._failures = 0
        self._surge_refused_until: dict[Ref, float] = {}

    async def run(self) -> None:
        try:
            await self._run_passes()
        finally:
            # This replica no longer leads, so its reasons would go stale.
            self._reasons.report({})

    async def _run_passes(self) -> None:
        context, loops = self._context, self._settings.loops
        passes = []
        if context.options.rebalances:
            passes.append(self._rebalance)
        if context.options.consolidates:
            passes.append(self._consolidate)
        was_paused = False
        while True:
            await asyncio.sleep(loops.interval_seconds)
            if is_paused(context) != was_paused:
                was_paused = not was_paused
                log.info("the loops are paused" if was_paused else "the loops have resumed")
            for one_pass in passes:
                if is_paused(context) or not context.cache.is_complete:
                    self._pacer.pause()
                    self._buyer.pause()
                    self._broken.clear()
                elif not await self._went_well(one_pass):
                    self._failures += 1
                    wait = loops.back_off_seconds * 2 ** min(self._failures - 1, 20)
                    wait = min(wait, _LONGEST_BACK_OFF_SECONDS)
                    log.warning("backing off", extra={"seconds": wait})
                    await asyncio.sleep(wait)

    async def _went_well(self, one_pass: Callable[[], Awaitable[DisruptionResult | None]]) -> bool:
        try:
            self._evicted = await state.last_evictions(self._context.client)
            result = await one_pass()
        except EbbError as error:
            log.warning("a loop failed", extra={"cause": str(error)})
            return False
        except Exception:  # steering must go on
            log.exception("a loop failed")
            return False
        if result and _result(result) == "done":
            self._failures = 0
        return result is None or _result(result) != "failed"

    async def _consolidate(self) -> DisruptionResult | None:
        view = self._view()
        due = await in_worker(partial(self._pacer.due, view))
        if may_order := await self._orders.may_order(view):
            await self._orders.tend(view)
        del view
        if may_order and (result := await self._swap(due)):
            return result
        if not due:
            self._reasons.report(self._pacer.reasons)
            return None
        return await self._drain(due)

    async def _swap(self, drains: list[str]) -> DisruptionResult | None:
        context, run, result = self._context, self._run_state(), None
        for turn in range(SWAPS_IN_A_PASS):
            with collecting_once():
                view = self._view().with_run(run)
                ask = partial(self._buyer.swap, view, [] if turn else drains, yield_to_event_loop)
                planned = await in_worker(ask)
                del ask, view
            if planned is None:
                break
            swap, placeholders = planned.swap, self._orders.placeholders
            types = [each.offering.type.name for each in swap.add]
            about = {"nodes": swap.nodes, "with": types, "saving": round(swap.saving, 4)}
            if placeholders is None:
                log.info("dry run: would replace", extra=about)
                break
            log.info("replacing", extra=about)
            at_once = self._settings.loops.max_nodes
            method = SwapMethod(self._pacer.options, planned, placeholders, at_once, is_loop=True)
            if (result := await self._act("consolidate", method, run)) is None:
                break
            self._buyer.note_bought(result.added, context.clock.now())
            context.metrics.nodes_ordered.labels(Purpose.REPLACE).inc(method.ordered)
            why = Reason(Code.DRAIN_PAYS, f"it is replaced by {listed(types)}, which costs less")
            self._reasons.report_drain(dict.fromkeys(swap.nodes, why), result)
            # An order that came to nothing has its own back-off, and must not hold up drains.
            if _result(result) != "done":
                return result if result.evictions or result.undone else None
        return result

    async def _drain(self, due: list[str]) -> DisruptionResult | None:
        context, pacer = self._context, self._pacer
        busy = await self._busy().on(due)
        view = self._view()
        due = [name for name in due if name in view.cluster.nodes]
        view = view.with_run(replace(view.run, busy=busy))
        # A drain must not give up a preference that rebalancing would then restore.
        is_strict = context.options.rebalances and self._settings.loops.preferences
        with collecting_once():
            batch = await in_worker(partial(pacer.batch, view, due, is_strict, yield_to_event_loop))
        del view
        self._reasons.report(pacer.reasons)
        if not (nodes := [removal.node for removal in batch.plan.remove if removal.moves]):
            return None
        why = {name: pacer.reasons[name] for name in nodes}
        if context.options.dry_run:
            reasons = [reason.message for reason in why.values()]
            log.info("dry run: would drain", extra={"nodes": nodes, "reasons": reasons})
            return None
        method = ConsolidationMethod(pacer.options, batch, is_loop=True)
        result = await self._act("consolidate", method, self._run_state())
        if result:
            self._reasons.report_drain(why, result)
        return result

    async def _rebalance(self) -> DisruptionResult | None:
        context, with_preferences = self._context, self._settings.loops.preferences
        most = _MAX_FORESEEN_EVICTIONS
        plan = await in_worker(
            partial(plan_rebalance, self._view(), with_preferences, most, yield_to_event_loop)
        )
        broken = (repair.workload for repair in plan.evictions)
        if not (due := self._broken.due(broken, context.clock.monotonic())):
            return None
        if context.options.dry_run:
            pods = [repair.move.pod.key for repair in plan.evictions if repair.workload in due]
            log.info("dry run: would evict", extra={"pods": pods})
            return None
        run = replace(self._run_state(), scope=replace(context.scope, workloads=due))
        method = RebalanceMethod(with_preferences, self._settings.evictions.at_once)
        return await self._act("rebalance", method, run)

    async def _act(self, loop: str, method: Method, run: RunState) -> DisruptionResult | None:
        context = self._context
        if not await self._lease.try_to_take():
            log.info("another ebb is evicting", extra={"holder": self._lease.holder})
            return None
        hooks = Hooks(log.info, self._start_cool_down, self._why_stop)
        config, busy = context.options.config, self._busy()
        executor = Executor(
            context.client, context.cache, config, hooks, run, busy=busy, is_loop=True
        )
        try:
            async with self._lease.held():
                await executor.run(method)
        finally:
            until = context.clock.monotonic() + _SURGE_AGAIN_SECONDS
            refused = {*executor.state.surge_refused} - {*run.surge_refused}
            self._surge_refused_until |= dict.fromkeys(refused, until)
            self._report_pods(loop, executor.result)
        return executor.result

    def _busy(self) -> BusyPods:
        context = self._context
        return BusyPods(context.gatherer, context.cache, context.options.config, log.info)

    def _view(self) -> ClusterView:
        config, now = self._context.options.config, self._context.clock.now()
        return view_to_act_on(config.view(self._cluster.frozen(), now, self._run_state()))

    def _run_state(self) -> RunState:
        context, now = self._context, self._context.clock.monotonic()
        self._surge_refused_until = {
            ref: until for ref, until in self._surge_refused_until.items() if until > now
        }
        return replace(
            RunState.of_loops(context.scope, frozenset(self._cooling())),
            surge_refused=frozenset(self._surge_refused_until),
            nominates=context.options.nominates,
        )

    def _cooling(self) -> dict[Ref, float]:
        since = self._context.clock.now() - self._settings.loops.cool_down_seconds
        return {ref: when for ref, when in self._evicted.items() if when > since}

    async def _start_cool_down(self, pod: Pod) -> None:
        """It is stored before the eviction, so that no crash can lose it."""
        self._evicted = self._cooling() | {
            workload_of(self._cluster, pod): self._context.clock.now()
        }
        await state.record_evictions(self._context.client, self._evicted)

    def _why_stop(self) -> Reason | None:
        return Reason(Code.PAUSED, f"{PAUSED} was set") if is_paused(self._context) else None

    def _report_pods(self, loop: str, result: DisruptionResult) -> None:
        context = self._context
        context.metrics.evictions.labels(loop).inc(len(result.evictions))
        context.metrics.loop_runs.labels(loop, _result(result)).inc()
        for eviction in result.evictions:
            context.metrics.moves.labels(eviction.how).inc()
        for pod, why in result.undone:
            context.reporter.undone(pod, why)
        if result.stopped:
            log.warning("stopped", extra={"loop": loop, "cause": result.stopped.message})
        for pod in (eviction.pod for eviction in result.evictions):
            note = f"ebb evicted {pod.name} from {pod.node_name} to {loop}."
            context.reporter.about_pod(pod, "Evicted", note)


def _result(result: DisruptionResult) -> str:
    if result.stopped and result.stopped.code == Code.PAUSED:
        return "paused"
    return "failed" if result.stopped or result.given_up else "done"
