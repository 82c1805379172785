"""A change that was admitted may still be rejected, so victims' marks expire."""

import asyncio
import logging

from ebb.actions.writers.deletion_costs import CostWriter, CostWrites
from ebb.controller.telemetry.metrics import Metrics
from ebb.kube.cache import Cache
from ebb.model.deletion_cost import victim_until

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1
_RETRY_SECONDS = 10


async def expire_marks(cache: Cache, writer: CostWriter, metrics: Metrics) -> None:
    victims = cache.cluster.victims
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        now = cache.clock.now()
        expired = [
            pod for pod in victims.values() if pod.active and (victim_until(pod) or 0) <= now
        ]
        if not expired or not cache.current:
            continue
        writes = CostWrites([(pod, None) for pod in expired])
        await writer.write(writes)
        if writes.written:
            metrics.expired_marks.inc(len(writes.written))
            log.info("removed unused marks", extra={"pods": [pod.key for pod in writes.written]})
        if writes.failures:
            log.warning("cannot remove unused marks", extra={"cause": str(writes.failures[0])})
            await asyncio.sleep(_RETRY_SECONDS)
