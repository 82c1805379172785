"""Starts the controller's parts in order, and stops them in reverse."""

import asyncio
import contextlib
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ebb.actions import registration
from ebb.controller.admission import Admission
from ebb.controller.expiry import expire_marks
from ebb.controller.notices import tell_of_idle_opt_in
from ebb.controller.options import Options, Webhook
from ebb.controller.parts import Parts
from ebb.controller.servers import serve_metrics, serve_webhook
from ebb.controller.standing import Standing
from ebb.errors import EbbError
from ebb.kube.client import Client
from ebb.kube.tasks import in_background
from ebb.kube.tls import self_signed
from ebb.manifests.resources import NEEDED_TO_STEER, POD
from ebb.model.ownership import workload_ref

log = logging.getLogger(__name__)

# The API server learns of a registration through a watch of its own.
_REGISTRATION_SETTLE_SECONDS = 0.25
_REGISTRATION_CHECK_SECONDS = 30
_UNREGISTER_SECONDS = 3


class Controller:
    def __init__(self, client: Client, options: Options) -> None:
        self._client = client
        self._options = options
        self.parts = Parts.assemble(client, options)
        self._admission = Admission(self.parts) if options.webhook else None
        self._started = False

    def why_unready(self) -> str | None:
        if not self._started:
            return "starting or stopping"
        if not self.parts.cache.current:
            return "the watch on the cluster is broken"
        if self._admission and not self._admission.is_prompt:
            return "answering too slowly"
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Enters once it is able to steer."""
        parts, options = self.parts, self._options
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            # Probes answer during a long first list.
            if options.metrics:
                await enter(serve_metrics(parts.metrics, self.why_unready, options.metrics))
            await self._check_permissions()
            await parts.cache.sync()
            # The first list lives long, and need not be scanned at each collection.
            gc.freeze()
            self._watch_opt_ins()
            loops = [parts.cache.follow(), parts.events.run(), parts.outcomes.run()]
            if not options.dry_run:
                loops.append(expire_marks(parts.cache, parts.writer, parts.metrics))
            if not options.webhook:
                loops.append(Standing(parts).run())
            await enter(in_background(*loops))
            # Last, so that requests under way at the end still have the cache.
            if options.webhook and self._admission:
                await enter(self._admitting(options.webhook, self._admission))
            self._started = True
            cluster = parts.cache.cluster
            sizes = {"nodes": len(cluster.nodes), "pods": len(cluster.pods)}
            steered = (it for it in cluster.workloads.values() if it.ref.kind == "ReplicaSet")
            sizes["opted_in"] = len(set(map(workload_ref, filter(parts.scope.includes, steered))))
            log.info("ready", extra={"mode": options.mode, "dry_run": options.dry_run, **sizes})
            try:
                yield
            finally:
                self._started = False

    async def _check_permissions(self) -> None:
        """Else the lack would show only at the first scale-down."""
        needs = [(verb, it) for it in NEEDED_TO_STEER for verb in ("list", "watch")]
        if not self._options.dry_run:
            needs += [("get", POD), ("patch", POD)]
        await self._client.require(needs)

    def _watch_opt_ins(self) -> None:
        scope, reporter = self.parts.scope, self.parts.reporter
        # A namespace's turn covers its workloads.
        for namespace in scope.cluster.namespaces.values():
            tell_of_idle_opt_in(scope, reporter, namespace)
        self.parts.cache.listeners.append(lambda _, new: tell_of_idle_opt_in(scope, reporter, new))

    @asynccontextmanager
    async def _admitting(self, webhook: Webhook, admission: Admission) -> AsyncIterator[None]:
        pair = self_signed([webhook.address.host])
        left_out = self.parts.scope.left_out
        wanted = registration.configuration(webhook.address, pair.certificate, left_out)
        async with serve_webhook(admission, webhook.listen, pair):
            try:
                await registration.register(self._client, wanted)
                await asyncio.sleep(_REGISTRATION_SETTLE_SECONDS)
                admission.unreviewed.start()
                async with in_background(self._stay_registered(wanted)):
                    yield
            finally:
                await self._unregister(wanted)

    async def _stay_registered(self, wanted: dict[str, Any]) -> None:
        while True:
            await asyncio.sleep(_REGISTRATION_CHECK_SECONDS)
            try:
                if await registration.find(self._client) is None:
                    await registration.register(self._client, wanted)
                    log.warning("the webhook's registration was gone, and is back")
            except EbbError as error:
                log.warning("cannot check the webhook's registration", extra={"cause": str(error)})

    async def _unregister(self, wanted: dict[str, Any]) -> None:
        """Left behind it would fail open, but could still cost each scale-down a timeout."""

        def authorities(configuration: dict[str, Any]) -> list[str | None]:
            return [it["clientConfig"].get("caBundle") for it in configuration.get("webhooks", [])]

        with contextlib.suppress(EbbError, TimeoutError):
            async with asyncio.timeout(_UNREGISTER_SECONDS):
                present = await registration.find(self._client)
                if present and authorities(present) == authorities(wanted):
                    await registration.unregister(self._client, present)
