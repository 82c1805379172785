"""Lifts the scheduling gates of replacements, and clears the nominations that were not used."""

import asyncio
import logging
from functools import partial

from ebb.actions.writers import nominations
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import EbbError
from ebb.model.markers import NOMINATION
from ebb.model.moves import nomination_of
from ebb.model.objects import Pod
from ebb.moves.surge.in_flight import stale_nominees

log = logging.getLogger(__name__)

_CHECK_SECONDS, _RETRY_SECONDS = 0.5, 5


async def release_gated(context: ControllerContext) -> None:
    """Every replica does this, so that a gate never waits for an election."""
    cache = context.cache

    def gated() -> list[Pod]:
        return [pod for pod in cache.cluster.pods_by_mark[NOMINATION].values() if pod.active]

    def has_changed(seen: list[Pod]) -> bool:
        return gated() != seen

    while True:
        await cache.until(lambda: bool(gated()))
        pods = gated()
        for pod in pods:
            mark = nomination_of(pod)
            node = None
            if context.options.nominates and mark and not mark.is_overdue(context.clock.now()):
                node = mark.node
            try:
                if await nominations.release(context.client, pod, node):
                    context.metrics.lifted_gates.labels("nominated" if node else "released").inc()
            except EbbError as error:
                log.warning("cannot lift a gate", extra={"pod": pod.key, "cause": str(error)})
        await cache.within(_RETRY_SECONDS, partial(has_changed, pods))


async def clear_nominations(context: ControllerContext) -> None:
    """Neither Karpenter nor Cluster Autoscaler launches a node for a pod that is nominated."""
    cache = context.cache
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        if not cache.current:
            continue
        for pod in stale_nominees(cache.cluster):
            try:
                await nominations.clear_nomination(context.client, pod)
            except EbbError as error:
                fields = {"pod": pod.key, "cause": str(error)}
                log.warning("cannot take back a nomination", extra=fields)
                await asyncio.sleep(_RETRY_SECONDS)
