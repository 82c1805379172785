"""The leader removes what an ebb in the other mode has left."""

import asyncio
import logging

from ebb.actions.writers import registration
from ebb.actions.writers.deletion_costs import CostWrites
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import EbbError
from ebb.inputs.decoding.resources import MUTATING_WEBHOOKS, WEBHOOKS
from ebb.kube.client import Forbidden
from ebb.model.deletion_cost import own_mark
from ebb.model.objects import Pod

log = logging.getLogger(__name__)

# The rest of `writesPerSecond` is left for scale-downs.
_SHARE_OF_WRITES = 0.25
_CHECK_SECONDS = 60


async def remove_standing_costs(context: ControllerContext) -> None:
    """Runs in admission mode, where nothing keeps standing costs up to date."""
    pods, settings = context.cache.cluster.pods, context.options.config.settings
    keys = [key for key, pod in pods.items() if _has_standing_cost(pod)]
    at_once = max(int(settings.writes_per_second * _SHARE_OF_WRITES), 1)
    while keys:
        batch, keys = keys[:at_once], keys[at_once:]
        live = filter(_has_standing_cost, filter(None, map(pods.get, batch)))
        writes = CostWrites([(pod, None) for pod in live])
        await context.writer.write(writes)
        if writes.failures:
            log.warning("cannot remove standing costs", extra={"cause": str(writes.failures[0])})
            keys += batch
        await asyncio.sleep(_CHECK_SECONDS if writes.failures else 1)


def _has_standing_cost(pod: Pod) -> bool:
    mark = own_mark(pod)
    return mark is not None and mark.until is None


async def remove_webhooks(context: ControllerContext) -> None:
    """Runs in standing mode. It repeats, since in an upgrade an old replica may register again."""
    while True:
        try:
            if await registration.remove_own(context.client, WEBHOOKS):
                log.info("removed the webhook that admission mode had registered")
            await registration.remove_own(context.client, MUTATING_WEBHOOKS)
        except Forbidden:
            return  # Roles that were written for standing mode alone do not allow it, and need not.
        except EbbError as error:
            log.debug("cannot remove an old webhook", extra={"cause": str(error)})
        await asyncio.sleep(_CHECK_SECONDS)
