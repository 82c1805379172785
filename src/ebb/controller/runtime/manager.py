"""Starts the controller's parts in order, and stops them in reverse."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from ebb.controller.reconcilers.nominations import release_gated
from ebb.controller.reconcilers.prices import follow_prices
from ebb.controller.runtime.context import ControllerContext
from ebb.controller.runtime.leadership import Leadership
from ebb.controller.runtime.memory import trim_memory
from ebb.controller.runtime.options import ControllerOptions
from ebb.controller.runtime.servers import serve_metrics
from ebb.controller.telemetry.daily_recorder import DailyRecorder
from ebb.controller.telemetry.opt_in_warnings import watch_opt_ins
from ebb.controller.telemetry.recorder import StatusRecorder
from ebb.controller.webhook.admission import Admission
from ebb.controller.webhook.endpoint import Endpoint
from ebb.inputs.decoding.resources import (
    BUILT_IN,
    EVICTION,
    MUTATING_WEBHOOKS,
    NEEDED_TO_STEER,
    NODE,
    POD,
    POD_STATUS,
    STATE,
)
from ebb.kube.client import Client
from ebb.kube.state_namespace import find_state_namespace
from ebb.kube.tasks import in_background
from ebb.model.ownership import workload_ref
from ebb.model.reasons import Code
from ebb.moves.missing_input import missing_input_warnings

log = logging.getLogger(__name__)

# How long a plan in a worker thread may keep the webhook waiting, at each of its many turns.
_SWITCH_SECONDS = 0.0005


class Controller:
    """All of `ebb run`."""

    def __init__(self, client: Client, options: ControllerOptions) -> None:
        self.context = ControllerContext(client, options)
        self._admission = self._endpoint = None
        if options.webhook:
            self._admission = Admission(self.context)
            self._endpoint = Endpoint(self.context, options.webhook, self._admission)
        self._leadership = Leadership(self.context)
        self._started = False

    def why_unready(self, may_relist: bool = False) -> str | None:
        cache = self.context.cache
        if not self._started:
            return "starting or stopping"
        # Out of its Service, a replica could not hold evictions.
        must_stay = self._admission is not None and self._admission.is_holding_blindly
        if not ((cache.is_recent or must_stay) if may_relist else cache.current):
            return "the watch on the cluster is broken"
        if self._admission and not self._admission.is_prompt:
            return "answering too slowly"
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Enters once it is able to steer."""
        context, options = self.context, self.context.options
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            # Probes answer during a long first list.
            if options.metrics:
                await enter(serve_metrics(context.metrics, self.why_unready, options.metrics))
            await find_state_namespace(context.client)
            await self._check_permissions()
            started = context.clock.monotonic()
            await context.cache.sync()
            log.info("synced", extra={"seconds": round(context.clock.monotonic() - started, 3)})
            for warning in missing_input_warnings(context.cache.cluster):
                if options.reads_everything or warning.code == Code.MISSING_PERMISSION:
                    log.warning(warning.message)
            # The first list lives long, and need not be scanned at each collection.
            gc.freeze()
            sys.setswitchinterval(_SWITCH_SECONDS)
            watch_opt_ins(context)
            # Before the cache follows, so that it misses no change.
            days = DailyRecorder(context)
            await enter(
                in_background(
                    context.cache.follow(), context.events.run(), context.scale_downs.run()
                )
            )
            prices_are_known = asyncio.Event()
            await enter(in_background(trim_memory(), follow_prices(context, prices_are_known)))
            if not options.dry_run:
                await enter(in_background(release_gated(context)))
            await self._leadership.apply()
            await enter(in_background(self._leadership.run()))
            if not options.dry_run:
                await enter(StatusRecorder(context).recording())
            await enter(days.recording(prices_are_known))
            # Last, so that requests under way at the end still have the cache.
            if self._endpoint:
                await enter(self._endpoint.serving())
            self._started = True
            cluster = context.cache.cluster
            sizes = {"nodes": len(cluster.nodes), "pods": len(cluster.pods)}
            steered = (
                workload
                for workload in cluster.workloads.values()
                if workload.ref.traits.honours_deletion_costs
            )
            sizes["opted_in"] = len(set(map(workload_ref, filter(context.steers, steered))))
            log.info("ready", extra={"mode": options.mode, "dry_run": options.dry_run, **sizes})
            try:
                yield
            finally:
                self._started = False

    async def _check_permissions(self) -> None:
        """Else the lack would show only at the first scale-down."""
        options, client = self.context.options, self.context.client
        read = BUILT_IN if options.reads_everything else NEEDED_TO_STEER
        needs = [(verb, resource) for resource in read for verb in ("list", "watch")]
        if not options.dry_run:
            needs += [("get", POD), ("patch", POD)]
            if options.taints_ebbing or options.evicts:
                needs += [("get", NODE), ("patch", NODE)]
            if options.evicts:
                needs.append(("create", EVICTION))
            if options.nominates:
                needs += [("patch", POD_STATUS), ("update", MUTATING_WEBHOOKS)]
        await client.require(needs)
        if options.evicts:
            verbs = ("get",) if options.dry_run else ("get", "create", "patch")
            await client.require(
                [(verb, STATE) for verb in verbs], client.connection.state_namespace
            )
