"""The work that only one replica may do, and the Lease that says which."""

import asyncio
import logging

from ebb.capacity.pacer import Pacer
from ebb.controller.reconcilers.disruption import DisruptionLoops, is_paused
from ebb.controller.reconcilers.ebbing import EbbingReconciler
from ebb.controller.reconcilers.expiry import expire_marks
from ebb.controller.reconcilers.leftover_taints import lift_leftovers
from ebb.controller.reconcilers.moves import MovesReconciler
from ebb.controller.reconcilers.nominations import clear_nominations
from ebb.controller.reconcilers.other_mode import remove_standing_costs, remove_webhooks
from ebb.controller.reconcilers.shelter import keep_shelters
from ebb.controller.reconcilers.standing import StandingReconciler
from ebb.controller.runtime.context import ControllerContext
from ebb.errors import ClusterError, EbbError
from ebb.kube.lease import LEADER_LEASE, Lease, LeaseLost
from ebb.kube.tasks import all_of

log = logging.getLogger(__name__)


class Leadership:
    """Campaigns for the leader's Lease, and runs the reconcilers while it is held."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        options = context.options
        # A dry run changes no pod or node, and must not keep a real one from leading.
        self._is_alone = options.dry_run or not options.elects_leader
        seconds = options.config.settings.lease_seconds
        self._lease = Lease(context.client, LEADER_LEASE, seconds, context.identity)
        self._standing = None if options.webhook else StandingReconciler(context)
        context.metrics.leader.set_function(lambda: self._is_alone or self._lease.is_held)
        context.metrics.paused.set_function(lambda: is_paused(context))

    async def apply(self) -> None:
        """Before ebb says that it is ready, so that a lone replica leads by then."""
        try:
            if not self._is_alone:
                await self._lease.try_to_take()
        except ClusterError as error:
            raise ClusterError(f"{error}. A lone replica can do with --no-leader-elect.") from error

    async def run(self) -> None:
        if self._is_alone:
            await self._lead()
        lease = self._lease
        while True:
            if lease.is_held:
                log.info("leading")
                try:
                    async with lease.held():
                        await self._lead()
                except LeaseLost as error:
                    log.warning("lost the lead", extra={"cause": str(error)})
            await asyncio.sleep(lease.retry_seconds)
            try:
                async with asyncio.timeout(2 * lease.retry_seconds + 1):
                    # A replica whose cache is stale could not do a leader's work.
                    if self._context.cache.current:
                        await lease.try_to_take()
            except (EbbError, TimeoutError) as error:
                log.debug("cannot ask for the Lease", extra={"cause": str(error)})

    async def _lead(self) -> None:
        context = self._context
        pacer = Pacer(context.options.config.settings.loops)
        duties = [EbbingReconciler(context, pacer).run(), keep_shelters(context)]
        if not context.options.dry_run:
            duties += [
                expire_marks(context.cache, context.writer, context.metrics),
                lift_leftovers(context),
                MovesReconciler(context).run(),
            ]
            duties.append(
                remove_webhooks(context) if self._standing else remove_standing_costs(context)
            )
            if context.options.nominates:
                duties.append(clear_nominations(context))
        if self._standing:
            duties.append(self._standing.run())
        if context.options.evicts:
            duties.append(DisruptionLoops(context, pacer).run())
        await all_of(duties)
