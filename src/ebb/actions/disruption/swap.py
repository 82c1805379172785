"""A swap of nodes: order the new ones, plan again on what came, and drain the old ones in turns."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial

from ebb.actions.disruption.consolidation import ConsolidationMethod
from ebb.actions.disruption.executor import Executor, Method
from ebb.actions.disruption.in_turn import InTurn
from ebb.actions.disruption.node_orders import NodeOrders
from ebb.actions.disruption.replacements import Eviction
from ebb.actions.disruption.result import Stopped
from ebb.actions.writers.placeholders import Placeholders
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.replacement import check
from ebb.capacity.replacement.check import Replacement
from ebb.kube.worker_threads import in_worker, yield_to_event_loop
from ebb.model.objects import Node
from ebb.moves.consolidation.options import PlanOptions


class SwapMethod(InTurn):
    """However it ends, no placeholder stays. The autoscaler removes a node that got no pod."""

    def __init__(
        self,
        options: PlanOptions,
        planned: Replacement,
        placeholders: Placeholders,
        at_once: int,
        is_loop: bool = False,
    ) -> None:
        super().__init__()
        self._options = options
        self._planned = planned
        self._orders = NodeOrders(placeholders)
        self._at_once = at_once
        self._is_loop = is_loop

    @property
    def ordered(self) -> int:
        return len(self._orders.orders)

    async def _turns(self, executor: Executor) -> AsyncGenerator[Method, None]:
        old = self._planned.swap.nodes
        try:
            await self._check(executor, self._planned.new_nodes, are_templates=True)
            await self._orders.place(executor, self._planned.swap.add)
            delivered, came = await self._orders.until_delivered(executor)
            self._planned = self._planned.delivered_as(delivered)
            await self._check(executor, came)
            executor.result.added += [node.name for node in came]
            async with aclosing(self._drains(executor)) as drains:
                async for drain in drains:
                    yield drain
        finally:
            await self._orders.end(keeps_record=not {*old} <= {*executor.result.emptied})

    async def _check(
        self, executor: Executor, new: Sequence[Node], are_templates: bool = False
    ) -> None:
        view = executor.view()
        if are_templates:
            daemons, like = DaemonPods(view.cluster), self._planned.swap.nodes[0]
            check.add_nodes(view.cluster, new, daemons, like)
        ask = partial(check.why_not_with, view, self._options, self._planned, new)
        if reason := await in_worker(ask):
            raise Stopped(*reason)

    async def _drains(self, executor: Executor) -> AsyncGenerator[Method, None]:
        """A node is held until its room is needed, or the autoscaler would take it as empty."""
        cluster, result, held = executor.cluster, executor.result, list(self._orders.orders)
        await self._orders.make_room(executor, held.pop(0))
        while left := check.still_occupied(cluster, self._planned.swap.nodes):
            await executor.waiter.until(
                "a turn in the NodePool's budget",
                lambda: check.nodes_at_once(executor.live_view(), left[0], self._at_once) > 0,
            )
            view, emptied = executor.view(busy=await executor.busy_on(left)), len(result.emptied)
            ask = partial(check.next_turn, view, self._options, self._planned, self._at_once)
            batch = await in_worker(partial(ask, yield_to_event_loop))
            del view, ask
            if batch.plan.remove:
                yield ConsolidationMethod(self._options, batch, self._is_loop, is_swap=True)
            if len(result.emptied) > emptied:
                continue
            if not held:
                result.given_up |= {kept.node: kept.reasons for kept in batch.plan.keep}
                break
            await self._orders.make_room(executor, held.pop(0))
        for name in result.emptied:
            result.given_up.pop(name, None)

    async def completed(self, executor: Executor, evictions: list[Eviction]) -> None:
        await super().completed(executor, evictions)
        await self._orders.stop_holding_used_nodes(executor)
