"""A swap of nodes: order the new ones, plan again on what came, and drain the old ones in turns."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial

from msgspec.structs import replace

from ebb.actions.disruption.consolidation import ConsolidationMethod
from ebb.actions.disruption.executor import Executor, Method
from ebb.actions.disruption.replacements import Eviction
from ebb.actions.disruption.result import Stopped
from ebb.actions.disruption.taints import UNDO_SECONDS
from ebb.actions.writers.placeholders import Placeholders
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.replacement import check
from ebb.capacity.replacement.check import Replacement
from ebb.capacity.replacement.menu import holder_of
from ebb.capacity.replacement.ordering import is_new, order_for
from ebb.errors import EbbError
from ebb.kube.client import ApiError
from ebb.kube.tasks import all_of
from ebb.kube.worker_threads import in_worker, yield_to_event_loop
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.node_kinds import is_starting, is_uninitialized
from ebb.model.node_state import NodeClaim
from ebb.model.objects import Node
from ebb.model.orders import Order, Purpose, placeholder_of
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.refs import Ref
from ebb.moves.commands import Command, Move
from ebb.moves.consolidation.options import PlanOptions

# The rest of a placeholder's time is for holding its node while the first pods move.
_SHARE_FOR_DELIVERY = 2 / 3


class InTurn:
    """Runs other methods, one after another. Each gets the whole of the run's timeout."""

    def __init__(self, methods: Sequence[Method] = ()) -> None:
        self._methods = methods
        self._current: Method | None = None

    async def commands(self, executor: Executor) -> AsyncGenerator[Command, None]:
        async with aclosing(self._turns(executor)) as turns:
            async for self._current in turns:
                executor.waiter.start_again()
                async with aclosing(self._current.commands(executor)) as commands:
                    async for command in commands:
                        yield command

    def is_still_wanted(self, executor: Executor, move: Move) -> bool:
        return self._current is not None and self._current.is_still_wanted(executor, move)

    async def completed(self, executor: Executor, evictions: list[Eviction]) -> None:
        if self._current:
            await self._current.completed(executor, evictions)

    async def _turns(self, executor: Executor) -> AsyncGenerator[Method, None]:
        for method in self._methods:
            yield method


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
        self._placeholders = placeholders
        self._at_once = at_once
        self._is_loop = is_loop
        self._orders: dict[Ref, Order] = {}
        self._holders: dict[Ref, str] = {}

    @property
    def ordered(self) -> int:
        return len(self._orders)

    async def _turns(self, executor: Executor) -> AsyncGenerator[Method, None]:
        old = self._planned.swap.nodes
        try:
            await self._check(executor, self._planned.new_nodes, are_templates=True)
            await self._order(executor)
            came = await self._until_delivered(executor)
            await self._check(executor, came)
            executor.result.added += [node.name for node in came]
            async with aclosing(self._drains(executor)) as drains:
                async for drain in drains:
                    yield drain
        finally:
            await self._end_orders(was_worth_it={*old} <= {*executor.result.emptied})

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

    async def _order(self, executor: Executor) -> None:
        now, seconds = executor.clock.now(), executor.settings.timeout_seconds
        for placeholder in self._planned.swap.add:
            order = order_for(placeholder, Purpose.REPLACE, now, seconds)
            try:
                self._orders[await self._placeholders.place(placeholder, order)] = order
            except ApiError as error:
                raise Stopped(Code.CANNOT_ORDER, f"no node could be ordered: {error}") from error
            executor.say(f"Ordered {order.node_type}" + f" in {order.zone}" * bool(order.zone))

    async def _until_delivered(self, executor: Executor) -> list[Node]:
        """The new nodes. One that was there already may have taken a placeholder instead."""
        delivery = _Delivery(executor, self._orders)
        await executor.waiter.until(counted(len(self._orders), "new node"), delivery.is_complete)
        self._planned = self._planned.delivered_as(delivery.nodes.values())
        came = [node for job, node in delivery.nodes.items() if is_new(node, self._orders[job])]
        if came:
            named = [f"{node.name} ({node.labels.get(INSTANCE_TYPE, 'no type')})" for node in came]
            executor.say(f"Got {listed(named)}")
        return came

    async def _drains(self, executor: Executor) -> AsyncGenerator[Method, None]:
        """A node is held until its room is needed, or the autoscaler would take it as empty."""
        cluster, result, held = executor.cluster, executor.result, list(self._orders)
        await self._release(executor, held.pop(0))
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
                yield ConsolidationMethod(self._options, batch, self._is_loop)
            if len(result.emptied) > emptied:
                continue
            if not held:
                result.given_up |= {kept.node: kept.reasons for kept in batch.plan.keep}
                break
            await self._release(executor, held.pop(0))
        for name in result.emptied:
            result.given_up.pop(name, None)

    async def _release(self, executor: Executor, job: Ref) -> None:
        """A placeholder that takes no room stays, since a pod may be slow to stop and come."""
        cluster = executor.cluster
        pod = placeholder_of(cluster, job)
        await self._placeholders.release(job)
        await executor.waiter.until("a placeholder to go", lambda: not cluster.pods_by_owner[job])
        if node := cluster.nodes.get(pod.node_name) if pod else None:
            now = executor.clock.now()
            order = replace(self._orders[job], until=now + executor.settings.timeout_seconds)
            self._holders[await self._placeholders.place(holder_of(node), order)] = node.name

    async def completed(self, executor: Executor, evictions: list[Eviction]) -> None:
        await super().completed(executor, evictions)
        for job, name in list(self._holders.items()):
            if check.still_occupied(executor.cluster, [name]):
                del self._holders[job]
                await self._placeholders.close(job)

    async def _end_orders(self, was_worth_it: bool) -> None:
        """If this fails too, each Job's deadline does it."""
        end = self._placeholders.close if was_worth_it else self._placeholders.release
        with suppress(EbbError, Stopped, TimeoutError):
            async with asyncio.timeout(UNDO_SECONDS):
                await all_of(
                    [*map(end, self._orders), *map(self._placeholders.close, self._holders)]
                )


class _Delivery:
    """Follows the placeholders until each is on a node that takes pods."""

    def __init__(self, executor: Executor, orders: dict[Ref, Order]) -> None:
        self._executor = executor
        self._orders = orders
        self._seen: set[Ref] = set()
        self.nodes: dict[Ref, Node] = {}

    def is_complete(self) -> bool:
        """Raises `Stopped` once it never will be."""
        cluster, now = self._executor.cluster, self._executor.clock.now()
        self.nodes = {}
        for job, order in self._orders.items():
            pod = placeholder_of(cluster, job)
            node = cluster.nodes.get(pod.node_name) if pod else None
            if (
                node
                and node.ready
                and not (is_starting(cluster, node, now) or is_uninitialized(node))
            ):
                self.nodes[job] = node
            elif why := self._why_hopeless(job, order, has_pod=pod is not None):
                said = f"the order for {order.node_type} came to nothing: {why}"
                raise Stopped(*Reason(Code.NODE_NOT_DELIVERED, said, (str(job),)))
        return len(self.nodes) == len(self._orders)

    def _why_hopeless(self, job: Ref, order: Order, has_pod: bool) -> str | None:
        executor = self._executor
        waited, short = executor.clock.now() - order.since, executor.settings.pending_seconds
        if has_pod:
            self._seen.add(job)
        elif job in self._seen:
            return "its placeholder is gone, as when other pods need the node"
        elif waited > short:
            return f"its placeholder was not created. The Events of {job} say why"
        # Karpenter writes a NodeClaim within seconds, if it can launch such a node at all.
        claims = [claim.created or 0 for claim in executor.cluster.every(NodeClaim)]
        if order.node_pool and claims and waited > short and max(claims) < order.since - 1:
            return (
                "Karpenter is launching nothing. It may have no such capacity or be at its limit, "
                "or the type may have less room than listed"
            )
        if waited > _SHARE_FOR_DELIVERY * (order.until - order.since):
            return f"no such node was Ready after {waited:.0f} s"
        return None
