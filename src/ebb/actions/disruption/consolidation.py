"""Consolidation: taint a batch of nodes, and move their pods off one at a time."""

import asyncio
import math
from collections.abc import AsyncGenerator
from functools import partial

from ebb.actions.disruption.executor import STATUS_SECONDS, Executor
from ebb.actions.disruption.replacements import Eviction
from ebb.actions.disruption.result import Stopped
from ebb.actions.disruption.taints import taint_removed
from ebb.kube.tasks import all_of
from ebb.kube.worker_threads import in_worker, yield_to_event_loop
from ebb.model.markers import DRAINING_TAINT, RemovalState
from ebb.model.moves import MoveKind
from ebb.model.node_removal import is_empty, removal_evidence
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.moves.commands import Command, Move
from ebb.moves.consolidation.batch import DrainBatch, RemainingDrain, replan_drain
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.leftover_taints import (
    NEEDED_BACK,
    needed_back,
    unschedulable_pods,
    without_taints,
)

# Playing the rest through before every move would be quadratic. It is done before each of the last
# few moves, and otherwise once the commands have shrunk to this share.
_FEW_COMMANDS, _LOOK_AHEAD_SHARE = 16, 0.75


class ConsolidationMethod:
    """Plans each command on the cluster as it is by then, and often plays the rest through too."""

    def __init__(
        self, options: PlanOptions, batch: DrainBatch, is_loop: bool = False, is_swap: bool = False
    ) -> None:
        """Only the loop stays to lift a hard taint, so a command leaves a soft one."""
        self._is_loop = is_loop
        self._is_swap = is_swap
        self._options = options
        self._batch = batch
        self._remaining = [removal.node for removal in batch.plan.remove]
        self._commands: list[Command] = []
        self._looked_ahead_at = math.inf
        """How many commands were left when the rest was last played through."""

    async def commands(self, executor: Executor) -> AsyncGenerator[Command, None]:
        cluster, remaining = executor.cluster, self._remaining
        await executor.taints.set(DRAINING_TAINT, remaining)
        executor.say(f"Tainted {listed(remaining)}")
        while True:
            await all_of(map(executor.read_again, remaining))
            if all(is_empty(cluster, cluster.nodes[name]) for name in self._still_ours(executor)):
                break
            while command := await self._next_command(executor):
                # A terminating partner would draw the replacement to where it will be alone.
                needs_partner = any(move.pod.shape.affinity for move in command.moves)
                if needs_partner and executor.terminating(remaining):
                    await executor.until_terminated(remaining)
                else:
                    yield command
            await executor.keep_off(())
            await self._until_ready(executor)
        if executor.deletes_nodes:
            await executor.until_terminated(remaining)
        emptied = list(self._still_ours(executor))
        # Before the old pods have stopped, which may take longer than the run may.
        await all_of(self._hand_over(executor, name) for name in emptied)
        if not self._is_loop:
            await self._see_old_pods_out(executor, emptied)

    async def _see_old_pods_out(self, executor: Executor, nodes: list[str]) -> None:
        try:
            await executor.until_terminated(nodes)
        except Stopped as stop:
            if stop.reason.code != Code.TIMEOUT:
                raise
            pods = listed([pod.key for pod in executor.terminating(nodes)])
            executor.say(f"Still stopping, and not waited for any longer: {pods}")
        await executor.taints.shorten_soft(nodes)

    def is_still_wanted(self, executor: Executor, move: Move) -> bool:
        return executor.has_place(move)

    async def completed(self, executor: Executor, evictions: list[Eviction]) -> None:
        left = counted(sum(len(command.moves) for command in self._commands[1:]), "pod")
        for eviction in evictions:
            pod, new = eviction.pod, eviction.replacement
            where = f"is on {new.node_name}" if new else "is not needed"
            verb = "Moving" if eviction.how is MoveKind.REPLACE_FIRST else "Evicted"
            executor.say(
                f"{verb} {pod.key} from {pod.node_name}; its replacement {where} ({left} to go)"
            )

    def _still_ours(self, executor: Executor) -> list[str]:
        """An autoscaler may take a node as soon as it is empty."""
        cluster, now = executor.cluster, executor.clock.now()
        for name in list(self._remaining):
            node = cluster.nodes.get(name)
            if node and not node.taint(DRAINING_TAINT):
                raise taint_removed(name)
            bare = node and without_taints(node, DRAINING_TAINT)
            if not bare or (
                is_empty(cluster, bare)
                and (bare.cordoned or removal_evidence(RemovalState.GOING, cluster, bare, now))
            ):
                self._remaining.remove(name)
                executor.taints.forget(DRAINING_TAINT, [name])
                executor.result.emptied.append(name)
        return self._remaining

    async def _next_command(self, executor: Executor) -> Command | None:
        await self._give_way(executor)
        await self._until_ready(executor, leaving=executor.settings.at_once - 1)
        rest = await self._replan(executor)
        if rest.given_up:
            # What is in flight may be all that is in the way.
            await self._until_ready(executor)
            await asyncio.sleep(STATUS_SECONDS)
            rest = await self._replan(executor)
        if rest.obstacles:
            raise Stopped(*rest.obstacles[0])
        for name, reasons in rest.given_up.items():
            self._give_up(executor, name, reasons)
        await executor.taints.set(DRAINING_TAINT, self._remaining)
        self._commands = rest.commands
        return self._commands[0] if self._commands else None

    async def _until_ready(self, executor: Executor, leaving: int = 0) -> None:
        await executor.until_ready(leaving, partial(self._give_way, executor))

    async def _give_way(self, executor: Executor) -> None:
        """An empty node waits for the rest of its batch, unless a Pending pod needs it."""
        cluster, schedulers = executor.cluster, executor.live_view().schedulers
        nodes = filter(None, map(cluster.nodes.get, self._remaining))
        empty = [node for node in nodes if is_empty(cluster, node)]
        if node := needed_back(cluster, empty, unschedulable_pods(cluster), schedulers):
            reason = Reason(Code.POD_ARRIVED, NEEDED_BACK, (str(node.ref),))
            self._give_up(executor, node.name, [reason])
            await executor.taints.set(DRAINING_TAINT, self._remaining)

    def _give_up(self, executor: Executor, name: str, reasons: list[Reason]) -> None:
        executor.say(f"Giving {name} up: {reasons[0].message}")
        executor.result.given_up[name] = reasons
        self._remaining.remove(name)

    async def _replan(self, executor: Executor) -> RemainingDrain:
        executor.waiter.check()
        await executor.until_collected(self._remaining)
        busy = await executor.busy_on(self._remaining)
        remaining = list(self._still_ours(executor))
        if not remaining:
            return RemainingDrain([], {}, [])
        view = executor.view(remaining, busy)
        nodes = view.cluster.pods_by_node
        earlier = [
            command
            for command in self._commands
            if all(move.pod.key in nodes[move.pod.node_name] for move in command.moves)
        ]
        # A workload that must wait holds up no other.
        is_held_up = executor.is_held_up()
        earlier.sort(key=lambda command: any(map(is_held_up, command.moves)))
        looks_ahead = len(earlier) <= max(_FEW_COMMANDS, _LOOK_AHEAD_SHARE * self._looked_ahead_at)
        plan_rest = partial(replan_drain, view, self._options, self._batch, remaining, earlier)
        rest = await in_worker(partial(plan_rest, yield_to_event_loop, looks_ahead))
        if rest.given_up:
            # The second look, before a node is given up, must be as thorough as this one.
            self._looked_ahead_at = math.inf
        elif looks_ahead:
            self._looked_ahead_at = len(rest.commands)
        return rest

    async def _hand_over(self, executor: Executor, name: str) -> None:
        if executor.deletes_nodes:
            await executor.delete_node(name)
        else:
            node = executor.cluster.nodes[name]
            await executor.taints.leave_on_emptied(
                node, is_soft=not self._is_loop, is_replaced=self._is_swap
            )
            executor.say(f"{name} is empty")
        executor.taints.forget(DRAINING_TAINT, [name])
        executor.result.emptied.append(name)
