"""A change that was admitted may still be rejected, so victims' marks expire."""

import asyncio
import logging

from ebb.actions.writers.deletion_costs import CostWrites
from ebb.controller.runtime.context import ControllerContext
from ebb.model.deletion_cost import victim_until

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1
_RETRY_SECONDS = 10


async def expire_marks(context: ControllerContext) -> None:
    cache, victims = context.cache, context.cache.cluster.victims
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        now = cache.clock.now()
        expired = [
            pod for pod in victims.values() if pod.active and (victim_until(pod) or 0) <= now
        ]
        if not expired or not cache.current:
            continue
        writes = CostWrites([(pod, None) for pod in expired])
        await context.writer.write(writes)
        if writes.written:
            context.metrics.expired_marks.inc(len(writes.written))
            log.info("removed unused marks", extra={"pods": [pod.key for pod in writes.written]})
        if writes.failures:
            log.warning("cannot remove unused marks", extra={"cause": str(writes.failures[0])})
            await asyncio.sleep(_RETRY_SECONDS)
