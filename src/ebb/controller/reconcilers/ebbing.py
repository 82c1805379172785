"""The leader keeps the ebbing set up to date, publishes it, and taints its nodes if asked to."""

import asyncio
import logging
from functools import partial

from ebb.actions.writers.nodes import change_node
from ebb.actions.writers.state import publish
from ebb.capacity.ebbing import choose_ebbing
from ebb.capacity.pacer import Pacer
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import EbbError
from ebb.inputs.decoding.node_state import EBBING_KEY, ebbing_text
from ebb.kube.client import ApiError
from ebb.kube.worker_threads import in_worker, yield_to_event_loop
from ebb.model.markers import EBBING_TAINT, RemovalState
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import EbbingSet
from ebb.moves.run_state import RunState

log = logging.getLogger(__name__)

_SHORTEST_REST_SECONDS = 0.1
# It rests so long that it takes at most a twentieth of a core, however large and busy the cluster.
_REST_PER_WORK = 19
_LONGEST_REST_SECONDS = 60
_RETRY_SECONDS, _FORBIDDEN_SECONDS = 2, 300
_PODS_FOR_A_WORKER = 5000


class EbbingReconciler:
    """Keeps the ebbing set, its ConfigMap and its taints up to date."""

    def __init__(self, context: ControllerContext, pacer: Pacer) -> None:
        self._context = context
        self._pacer = pacer
        self._cluster = context.cache.cluster
        self._settings = context.options.config.settings
        self._published = self._cluster.ebbing
        self._retry_at: dict[str, float] = {}

    async def run(self) -> None:
        cache, cluster = self._context.cache, self._cluster
        while True:
            version, spent = cluster.version, 0.0
            if is_current := cache.current:
                spent = await self._update()
            await asyncio.sleep(max(_SHORTEST_REST_SECONDS, spent * _REST_PER_WORK))
            wait = self._longest_wait() if is_current else _RETRY_SECONDS
            await cache.within(wait, partial(self._has_changed_since, version))

    def _longest_wait(self) -> float:
        """The seconds until there may be work to do, even if the cluster does not change."""
        clock = self._context.clock
        waits = [_LONGEST_REST_SECONDS, *(at - clock.monotonic() for at in self._retry_at.values())]
        hold_ends = self._cluster.ebbing.given_back + self._settings.nodes.hold_seconds + 1
        if hold_ends > clock.now():
            waits.append(hold_ends - clock.now())
        if self._context.options.consolidates:
            # Any pass of the loop may find that it cannot drain a node.
            waits.append(self._settings.loops.interval_seconds)
        return min(waits)

    def _has_changed_since(self, version: int) -> bool:
        return self._cluster.version != version

    async def _update(self) -> float:
        """Returns the seconds that deciding took."""
        cluster, started = self._cluster, self._context.clock.monotonic()
        before, now = cluster.ebbing, int(self._context.clock.now())
        is_large = len(cluster.pods) >= _PODS_FOR_A_WORKER
        options, run = self._context.options, RunState.of_loops(self._context.scope)
        view = options.config.view(cluster.frozen() if is_large else cluster, now, run)
        loop = self._pacer.limits(view) if options.consolidates else None
        if is_large:
            after, tainted = await in_worker(
                partial(choose_ebbing, view, loop, yield_to_event_loop)
            )
        else:
            after, tainted = choose_ebbing(view, loop)
        spent = self._context.clock.monotonic() - started
        if after != before:
            # This replica uses the new set at once, even if it may not write the ConfigMap.
            self._context.cache.apply(after.ref, after)
            self._announce(before, after)
        for what, write in (
            ("taint ebbing nodes", partial(self._taint, tainted)),
            ("publish the ebbing set", partial(self._publish, after)),
        ):
            if options.dry_run or self._context.clock.monotonic() < self._retry_at.get(what, 0):
                continue
            self._retry_at.pop(what, None)
            try:
                await write()
            except EbbError as error:
                log.warning("cannot %s", what, extra={"cause": str(error)})
                is_forbidden = isinstance(error, ApiError) and error.status == 403
                wait = _FORBIDDEN_SECONDS if is_forbidden else _RETRY_SECONDS
                self._retry_at[what] = self._context.clock.monotonic() + wait
        return spent

    async def _publish(self, ebbing: EbbingSet) -> None:
        if ebbing != self._published:
            await publish(self._context.client, EBBING_KEY, ebbing_text(ebbing))
            self._published = ebbing

    async def _taint(self, names: set[str]) -> None:
        wanted = names if self._context.options.taints_ebbing else set()
        nodes = self._cluster.nodes.values()
        wrong = [node for node in nodes if (node.name in wanted) != bool(node.taint(EBBING_TAINT))]
        for node in sorted(wrong, key=lambda node: node.name in wanted):
            value = "" if node.name in wanted else None
            await change_node(self._context.client, node, {EBBING_TAINT: value})

    def _announce(self, before: EbbingSet, after: EbbingSet) -> None:
        nodes, events = self._cluster.nodes, self._context.events
        joined = sorted(after.nodes.keys() - before.nodes.keys())
        left = sorted(before.nodes.keys() - after.nodes.keys())
        fields = {"joined": joined[:50], "left": left[:50], "size": len(after.nodes)}
        log.info("the ebbing set changed", extra=fields)
        for node in filter(None, map(nodes.get, joined)):
            note = "The cluster can spare this node, so scale-downs take its pods first."
            events.emit(node, "Ebbing", note)
        for node in filter(None, map(nodes.get, left)):
            going = removal_evidence(
                RemovalState.GOING, self._cluster, node, self._context.clock.now()
            )
            why = going or "is needed again, or is no longer among the best to empty"
            events.emit(node, "NoLongerEbbing", f"This node {why}.")
