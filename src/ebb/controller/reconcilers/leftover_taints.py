"""The leader lifts the taints that are overdue, or that a killed run has left."""

import asyncio
import contextlib
import logging

from ebb.actions.disruption.recovery import remove_leftovers
from ebb.actions.disruption.taints import shorten_taints
from ebb.actions.writers.nodes import change_node
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import EbbError
from ebb.kube.client import ApiError
from ebb.kube.lease import DRAIN_LEASE, Lease
from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT
from ebb.model.node_removal import was_emptied
from ebb.model.objects import Node
from ebb.model.spec.rules import Taint
from ebb.moves.leftover_taints import leftovers

log = logging.getLogger(__name__)

_CHECK_SECONDS, _FORBIDDEN_SECONDS = 1, 300
_REST_PER_WORK = 200
_SOFTEN_SECONDS = 5


async def lift_leftovers(context: ControllerContext) -> None:
    try:
        await _keep_lifting(context)
    finally:
        await _soften(context)


def _emptied_by_loop(cluster: Cluster) -> list[tuple[Node, Taint]]:
    """Only the loop leaves a hard taint. A command leaves a soft one, with its own deadline."""
    return [
        (node, taint)
        for node in cluster.nodes.values()
        if (taint := node.taint(DRAINING_TAINT))
        and taint.effect == "NoSchedule"
        and was_emptied(cluster, node)
    ]


async def _soften(context: ControllerContext) -> None:
    """There may be no next leader, and a soft taint leaves no pod Pending."""
    with contextlib.suppress(EbbError, TimeoutError):
        async with asyncio.timeout(_SOFTEN_SECONDS):
            for node, taint in _emptied_by_loop(context.cache.cluster):
                # This holds even if the deadline has just changed and the cache does not show it.
                await change_node(context.client, node, {taint.key: taint.value}, is_soft=True)


async def _shorten(context: ControllerContext) -> None:
    """The loop does not wait for old pods to end, so its taints are shortened here.

    Without the loop, the chart does not allow ebb to write a hard taint.
    """
    cluster, settings = context.cache.cluster, context.options.config.settings
    if context.options.consolidates and context.cache.is_complete:
        nodes = [node for node, _ in _emptied_by_loop(cluster)]
        await shorten_taints(context.client, cluster, nodes, settings, is_soft=False)


async def _keep_lifting(context: ControllerContext) -> None:
    client, cache, schedulers = context.client, context.cache, context.options.config.schedulers
    lease = Lease(client, DRAIN_LEASE, context.options.config.settings.lease_seconds)
    while True:
        started = context.clock.cpu()
        found = []
        if cache.current:
            found = leftovers(cache.cluster, context.clock.now(), schedulers)
        else:
            lease.watch_afresh()
        # The search takes longer in a large cluster, so there it runs less often.
        cpu_seconds = context.clock.cpu() - started
        rest = max(_CHECK_SECONDS, min(cpu_seconds * _REST_PER_WORK, 10))
        try:
            if urgent := [leftover for leftover in found if leftover.is_urgent]:
                await remove_leftovers(client, cache, urgent, log.info)
            elif found and await lease.try_to_take():
                async with lease.held():
                    found = leftovers(cache.cluster, context.clock.now(), schedulers)
                    await remove_leftovers(client, cache, found, log.info)
            await _shorten(context)
        except EbbError as error:
            log.warning("cannot lift a leftover taint", extra={"cause": str(error)})
            if isinstance(error, ApiError) and error.status == 403:
                rest = _FORBIDDEN_SECONDS
        await asyncio.sleep(rest)
