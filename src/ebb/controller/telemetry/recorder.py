"""Keeps one replica's part of the record up to date. A failure here never stops other work."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec.structs import replace
from prometheus_client.metrics import MetricWrapperBase

from ebb import __version__
from ebb.actions.writers import state
from ebb.controller.runtime.context import ControllerContext
from ebb.controller.telemetry.record import (
    HEARTBEAT_SECONDS,
    RECORD_KEY,
    Count,
    Record,
    ReplicaRecord,
    record_in,
    with_news,
)
from ebb.errors import EbbError
from ebb.kube.tasks import in_background

log = logging.getLogger(__name__)

_LOOK_SECONDS, _REST_SECONDS, _WRITE_SECONDS = 0.5, 2, 3
_FAILED_RESULTS = ("error", "deadline", "not-synced", "rate-limited")


class StatusRecorder:
    """Writes when it has news, and else once a minute to show that it lives."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._written = ReplicaRecord()
        self._has_complained = False

    @asynccontextmanager
    async def recording(self) -> AsyncIterator[None]:
        await self._write()
        try:
            async with in_background(self._keep_up()):
                yield
        finally:
            await self._write(is_leaving=True)

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            own, heard = self._own(), self._written.heard
            if replace(own, heard=heard) != self._written or own.heard > heard + HEARTBEAT_SECONDS:
                await asyncio.sleep(_REST_SECONDS * (1 if await self._write() else 5))

    async def _write(self, is_leaving: bool = False) -> bool:
        context, own = self._context, self._own()

        def change(config_map: state.ConfigMap) -> str:
            record = record_in(config_map) or Record()
            after = with_news(record, context.identity, own, self._written.counts, is_leaving)
            return msgspec.json.encode(after).decode()

        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                # `ebb cleanup` may have run already.
                await state.update(context.client, RECORD_KEY, change, creates=not is_leaving)
        except (EbbError, TimeoutError) as error:
            if not (self._has_complained or is_leaving):
                cause = str(error) or "no answer in time"
                log.warning("cannot record the counts for `ebb status`", extra={"cause": cause})
            self._has_complained = True
            return False
        self._written, self._has_complained = own, False
        return True

    def _own(self) -> ReplicaRecord:
        context, metrics = self._context, self._context.metrics
        counts = {
            Count.HITS: _total(metrics.hits),
            Count.MISSES: _total(metrics.misses),
            Count.FAILED_REVIEWS: _total(metrics.admissions, *_FAILED_RESULTS),
            Count.UNREVIEWED: _total(metrics.unreviewed),
            Count.NODES_EMPTIED: _total(metrics.emptied_by_scale_downs),
            Count.NODES_DRAINED: _total(metrics.nodes_emptied),
            Count.EVICTIONS: _total(metrics.evictions),
        }
        return ReplicaRecord(
            __version__,
            context.options.mode,
            context.options.flags,
            context.cache.is_recent,
            _total(metrics.yielded),
            {key.value: count for key, count in counts.items()},
            round(context.clock.now(), 3),
        )


def _total(metric: MetricWrapperBase, *results: str) -> int:
    samples = (sample for family in metric.collect() for sample in family.samples)
    return int(
        sum(sample.value for sample in samples if not results or sample.labels["result"] in results)
    )
