"""The loop's placeholders: whether it may make any, and those that it makes for a rise."""

import logging
from functools import partial

from ebb.actions.disruption.recovery import end_abandoned_orders
from ebb.actions.writers.placeholders import Placeholders
from ebb.capacity.replacement.buyer import Buyer
from ebb.capacity.replacement.ordering import CANNOT_ORDER, HOLD_SECONDS, order_for, swap_jobs
from ebb.controller.runtime.context import ControllerContext
from ebb.kube.client import ApiError
from ebb.kube.lease import Lease
from ebb.kube.worker_threads import in_worker
from ebb.model.orders import Purpose
from ebb.moves.view import ClusterView

log = logging.getLogger(__name__)

_PASSES_BETWEEN_CHECKS = 10


class LoopOrders:
    """Call `may_order` at each pass, before anything else."""

    def __init__(self, context: ControllerContext, buyer: Buyer, lease: Lease) -> None:
        self._context = context
        self._buyer = buyer
        self._lease = lease
        self._passes = 0
        self._has_warned = False
        self.placeholders: Placeholders | None = None

    async def may_order(self, view: ClusterView) -> bool:
        """A dry run says what it would order, whatever its rights."""
        context = self._context
        if not view.autoscalers.is_known_to_add_nodes:
            return False
        if context.options.dry_run:
            return True
        if not self._passes % _PASSES_BETWEEN_CHECKS:
            self.placeholders = await Placeholders.if_allowed(context.client, context.cache)
        self._passes += 1
        if self.placeholders is None and not self._has_warned:
            self._has_warned = True
            log.warning(CANNOT_ORDER.message)
        return self.placeholders is not None

    async def tend(self, view: ClusterView) -> None:
        """A refused order is logged and no more, since drains can go on without it."""
        context, placeholders = self._context, self.placeholders
        ahead = await in_worker(partial(self._buyer.ahead, view))
        orders = [
            (each, order_for(each, Purpose.RISE, view.now, HOLD_SECONDS)) for each in ahead.order
        ]
        if placeholders is None:
            for _, order in orders:
                about = {"type": order.node_type, "zone": order.zone}
                log.info("dry run: would order a node for a rise", extra=about)
            return
        try:
            if swap_jobs(view.cluster) and await self._lease.try_to_take():
                async with self._lease.held():
                    await end_abandoned_orders(context.client, context.cache, log.info)
            for job in ahead.fulfilled:
                await placeholders.close(job)
            for job in ahead.let_go:
                log.info("letting an ordered node go", extra={"job": str(job)})
                await placeholders.release(job)
            for placeholder, order in orders:
                await placeholders.place(placeholder, order)
                context.metrics.nodes_ordered.labels(order.purpose).inc()
                about = {"type": order.node_type, "zone": order.zone}
                log.info("ordered a node for a rise", extra=about)
        except ApiError as error:
            log.warning("no node could be ordered", extra={"cause": str(error)})
