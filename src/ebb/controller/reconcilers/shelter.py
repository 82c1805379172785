"""The leader shelters half-empty nodes if asked to, and otherwise lifts what shelters it finds."""

import asyncio
import logging

from ebb.actions.writers.shelters import change_shelter
from ebb.capacity.shelter import ShelterChange, Shelters, carriers
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import EbbError
from ebb.model.objects import Pod
from ebb.model.times import format_time

log = logging.getLogger(__name__)

# Cluster Autoscaler waits for minutes before it drains a node, so there is no hurry.
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 1, 30
_REST_PER_WORK = 500


async def keep_shelters(context: ControllerContext) -> None:
    cache, options = context.cache, context.options
    shelters = Shelters(context.steers)
    foreseen: set[str] = set()
    while True:
        started = context.clock.cpu()
        changes: list[ShelterChange] = []
        if cache.current and options.shelters:
            changes = shelters.changes(options.config.view(cache.cluster, int(context.clock.now())))
        elif cache.current and not options.dry_run:
            changes = [(pod, None) for pod in carriers(cache.cluster.pods.values())]
        rest = (context.clock.cpu() - started) * _REST_PER_WORK
        if options.dry_run:
            before, foreseen = foreseen, {pod.node_name for pod, until in changes if until}
            if nodes := sorted(foreseen - before):
                log.info("dry run: would shelter", extra={"nodes": nodes[:50]})
            changes = []
        went_well = all([await _write(context, *change) for change in changes])
        if not went_well or not (options.shelters or changes):
            rest = _LONGEST_REST_SECONDS
        await asyncio.sleep(min(max(rest, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS))


async def _write(context: ControllerContext, pod: Pod, until: float | None) -> bool:
    """False if it failed."""
    await context.writer.rate.acquire()
    try:
        is_written = await change_shelter(context.client, pod, until)
    except EbbError as error:
        context.writer.results["error"] += 1
        log.warning("cannot change a shelter", extra={"cause": str(error)})
        return False
    context.writer.results["written"] += is_written
    if is_written and (node := context.cache.cluster.nodes.get(pod.node_name)):
        about = {"node": node.name, "pod": pod.key}
        log.info("lifted a shelter" if until is None else "sheltered a node", extra=about)
        if until is not None:
            note = (
                f"Scale-downs may yet empty this node, so {pod.key} keeps Cluster Autoscaler from "
                f"draining it. This shelter ends by {format_time(until)}."
            )
            context.events.emit(node, "Sheltered", note)
    return True
