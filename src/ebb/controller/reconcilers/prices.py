"""Keeps the prices that the cluster's own metrics report."""

import asyncio
import logging

from ebb.actions.reported_prices import read_prices
from ebb.controller.runtime.context import ControllerContext

log = logging.getLogger(__name__)

_PASSES_BETWEEN_READS = 10


async def follow_prices(context: ControllerContext, are_known: asyncio.Event) -> None:
    """The user's file comes first, so with one it reads nothing."""
    config, were_reported = context.options.config, None
    while not config.node_types:
        are_reported = await read_prices(context.client, context.cache.cluster, through_proxy=False)
        if are_reported != were_reported:
            were_reported = are_reported
            log.info("metrics give prices" if are_reported else "no metrics give prices")
        are_known.set()
        await asyncio.sleep(_PASSES_BETWEEN_READS * config.settings.loops.interval_seconds)
    are_known.set()
