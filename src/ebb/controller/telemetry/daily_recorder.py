"""Adds what this replica sees to the daily record. A failure here never stops other work."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice

from ebb.actions.writers import state
from ebb.controller.runtime.context import ControllerContext
from ebb.controller.telemetry.record import HEARTBEAT_SECONDS, Count, Record, record_in
from ebb.errors import EbbError
from ebb.kube.tasks import in_background
from ebb.kube.worker_threads import in_worker
from ebb.model.cluster import Cluster
from ebb.model.node_state import REPORTED_PRICES
from ebb.model.objects import ClusterObject
from ebb.report.bounds import trim
from ebb.report.fleet import fleet_of, list_digest
from ebb.report.merge import merge
from ebb.report.observer import SPAN_SECONDS, Event, Observer, Span
from ebb.report.record import DAYS_KEY, DailyRecord, Latest, daily_record_in
from ebb.report.units import units

log = logging.getLogger(__name__)

_LOOK_SECONDS, _WRITE_SECONDS, _RETRY_SECONDS = 0.5, 3, 10
_SHORTEST_INTERVAL_SECONDS = 5
# Pricing thousands of nodes may take no more than this share of the time.
_PRICING_SHARE = 0.05
_EVENTS_IN_A_WRITE = 5000
# After a longer gap, a workload may be short for some other reason.
_ADOPTS_WITHIN_SECONDS = 600


class DailyRecorder:
    """Make it once the cache has synced, and before the cache follows."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._observer = Observer(context.cache.cluster, self._now())
        self._price_list = list_digest(context.options.config.node_types)
        self._reported_prices: ClusterObject | None = None
        self._priced_until = -math.inf
        self._interval: float = _SHORTEST_INTERVAL_SECONDS
        self._written_state: object = None
        self._has_complained = False
        context.cache.listeners.append(self._note)

    @asynccontextmanager
    async def recording(self, prices_are_known: asyncio.Event) -> AsyncIterator[None]:
        try:
            async with in_background(self._observe(prices_are_known), self._keep_writing()):
                yield
        finally:
            await self._write(is_leaving=True)

    def _now(self) -> float:
        return round(self._context.clock.now(), 3)

    def _note(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        try:
            self._observer.note(old, new, self._now())
        except Exception as error:  # the cache must go on
            self._complain(error)

    async def _observe(self, prices_are_known: asyncio.Event) -> None:
        observer, cache = self._observer, self._context.cache
        await prices_are_known.wait()
        while True:
            try:
                await self._price_nodes()
                start = observer.span_start
                if start is None or not cache.current or self._now() >= start + SPAN_SECONDS:
                    observer.end_span(self._now(), goes_on=cache.current)
            except Exception as error:  # steering must go on
                self._complain(error)
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _price_nodes(self) -> None:
        context, observer = self._context, self._observer
        cluster, started = context.cache.cluster, context.clock.monotonic()
        reported = cluster.get(REPORTED_PRICES)
        has_changed = observer.nodes_have_changed or reported is not self._reported_prices
        if not has_changed or started < self._priced_until:
            return
        objects = [*cluster.nodes.values(), *filter(None, [reported])]
        config, now = context.options.config, self._now()
        observer.nodes_have_changed, self._reported_prices = False, reported
        observer.fleet = await in_worker(
            lambda: fleet_of(config.view(Cluster(objects), now), self._price_list)
        )
        self._priced_until = started + (context.clock.monotonic() - started) / _PRICING_SHARE

    async def _keep_writing(self) -> None:
        """News is written within a quarter of the interval, and the rest at the interval."""
        observer, clock = self._observer, self._context.clock
        written_at = -math.inf
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            has_news = observer.events or self._state() != self._written_state
            wait = self._interval / 4 if has_news else self._interval
            # A replica whose cache is stale knows nothing about the present.
            if observer.span_start is not None and clock.monotonic() >= written_at + wait:
                written_at = clock.monotonic()
                if not await self._write():
                    await asyncio.sleep(_RETRY_SECONDS)

    def _state(self) -> object:
        return self._observer.fleet, self._observer.shortages.still_open()

    async def _write(self, is_leaving: bool = False) -> bool:
        context, observer = self._context, self._observer
        if observer.span_start is not None and not observer.nodes_have_changed:
            observer.end_span(self._now())
        spans, events = list(observer.spans), list(islice(observer.events, _EVENTS_IN_A_WRITE))
        record = DailyRecord()

        def change(config_map: state.ConfigMap) -> str:
            nonlocal record
            record = daily_record_in(config_map, self._now())
            self._add_to(record, spans, events, record_in(config_map) or Record())
            return record.text()

        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                # `ebb cleanup` may have run already.
                await state.update(context.client, DAYS_KEY, change, creates=not is_leaving)
        except Exception as error:  # the next write has all of it again
            if not is_leaving:
                self._complain(error)
            return False
        while observer.spans and spans and observer.spans[0].end <= spans[-1].end:
            observer.spans.popleft()
        for _ in events:
            observer.events.popleft()
        self._has_complained = False
        context.metrics.daily.record = record
        # A young record is written more often, so that no report lags by more than 1%.
        observed = sum(day.seconds for day in record.days)
        self._interval = min(max(observed / 100, _SHORTEST_INTERVAL_SECONDS), HEARTBEAT_SECONDS)
        return True

    def _add_to(
        self, record: DailyRecord, spans: list[Span], events: list[Event], status: Record
    ) -> None:
        observer, head, now = self._observer, record.head, self._now()
        fleet, is_dry_run = observer.fleet, self._context.options.dry_run
        # Only a replica that is turned on has an entry there. Its time is no baseline.
        is_beside_real_run = is_dry_run and any(it.is_fresh(now) for it in status.replicas.values())
        if head.latest and now - head.latest.at < _ADOPTS_WITHIN_SECONDS:
            observer.shortages.adopt(head.short, now)
        self._written_state = self._state()
        if fleet is None or is_beside_real_run:
            return
        merge(record, spans, events, fleet.prices, is_dry_run)
        if head.earlier_evictions is None and not is_dry_run:
            counted = status.counts.get(Count.EVICTIONS, 0)
            head.earlier_evictions = max(counted - record.loop_evictions, 0)
        if observer.span_start is not None:
            requested = units(observer.requests.cpus, observer.requests.gibibytes)
            head.latest = Latest(now, fleet.nodes, fleet.cost, fleet.prices, requested)
            head.short = observer.shortages.still_open()
        trim(record, now)

    def _complain(self, error: Exception) -> None:
        if not self._has_complained:
            log.warning(
                "cannot keep the record for `ebb status --since`",
                extra={"cause": str(error) or "no answer in time"},
                exc_info=not isinstance(error, EbbError | TimeoutError),
            )
        self._has_complained = True
