"""A drain of nodes that must go: cordon them, and move every pod that can be moved."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from ebb.actions.disruption.executor import Executor
from ebb.actions.disruption.replacements import Eviction
from ebb.actions.disruption.result import Stopped
from ebb.actions.disruption.taints import still_there
from ebb.actions.writers.nodes import cordon, read_node
from ebb.kube.tasks import all_of
from ebb.kube.worker_threads import in_worker
from ebb.model.moves import MoveKind
from ebb.model.node_removal import is_empty
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code, Reason, listed
from ebb.moves.commands import Command, Move
from ebb.moves.drain import DrainPlan, DrainRequest, Stuck, plan_drain
from ebb.moves.eviction.checks import EvictionChecks

_MAX_MISPLACED = 2


def _uncordoned(node: Node) -> Stopped:
    """Its pods' replacements could come back to it, and someone wants it to stay."""
    return Stopped(Code.TAINT_REMOVED, f"someone uncordoned {node.name}")


class DrainMethod:
    """Plans afresh before each command. Each workload sets its own pace."""

    def __init__(self, request: DrainRequest) -> None:
        self._request = request
        self._nodes: list[Node] = []
        self._plan = DrainPlan([], [])
        self._returned: dict[str, Stuck] = {}

    @property
    def stuck(self) -> list[Stuck]:
        return [*self._plan.stuck, *self._returned.values()]

    async def commands(self, executor: Executor) -> AsyncGenerator[Command, None]:
        cluster, names = executor.cluster, self._request.nodes
        self._nodes = [cluster.nodes[name] for name in names]
        await self._cordon(executor)
        await all_of(map(executor.read_again, names))
        executor.say(f"Cordoned {listed(list(names))}")
        while True:
            was_idle = not executor.in_flight
            await self._replan(executor)
            if self._plan.commands:
                yield self._plan.commands[0]
            elif was_idle:
                break
            else:
                await executor.keep_off(())
                await executor.until_ready(leaving=max(executor.in_flight - 1, 0))
        await executor.keep_off(())
        await executor.until_terminated()
        nodes = still_there(cluster, self._nodes)
        executor.result.emptied += (node.name for node in nodes if is_empty(cluster, node))

    def is_still_wanted(self, executor: Executor, gate: EvictionChecks, move: Move) -> bool:
        """The plan has just weighed the gate's blockers against --force."""
        return move.how in gate.moves.options(move.pod).allowed()

    async def completed(self, executor: Executor, evictions: list[Eviction]) -> None:
        [eviction] = evictions
        pod, new = eviction.pod, eviction.replacement
        verb = "Moving" if eviction.how is MoveKind.REPLACE_FIRST else "Evicted"
        where = f"; its replacement is on {new.node_name}" if new and new.node_name else ""
        executor.say(f"{verb} {pod.key} from {pod.node_name}{where}")
        if new and new.node_name in self._request.nodes:
            self._leave(new, f"{new.key} tolerates the cordon, and came back")

    async def _cordon(self, executor: Executor) -> None:
        client, nodes = executor.client, self._nodes
        await all_of(cordon(client, node) for node in nodes if not node.cordoned)

        def shows() -> bool:
            return all(node.cordoned for node in still_there(executor.cluster, nodes))

        async def look_again() -> None:
            for node in nodes:
                live = await read_node(client, node)
                if live and not live["spec"].get("unschedulable"):
                    raise _uncordoned(node)

        await executor.waiter.until("the cordon to show", shows, look_again)

    async def _replan(self, executor: Executor) -> None:
        executor.waiter.check()
        await executor.until_collected(self._request.nodes)
        for key, count in executor.surges.misplaced.items():
            if count >= _MAX_MISPLACED and (pod := executor.cluster.pods.get(key)):
                message = f"the replacement for {key} keeps landing where it should not"
                self._leave(pod, f"{message}. Run the controller with --land")
        scope = await executor.scope_on(self._request.nodes)
        nodes = still_there(executor.cluster, self._nodes)
        for node in nodes:
            if not node.cordoned:
                raise _uncordoned(node)
        names = tuple(node.name for node in nodes)
        request = replace(self._request, nodes=names, scope=scope)
        view, now = executor.view(names), executor.clock.now()
        later = executor.held_up(self._plan.moves)
        self._plan = await in_worker(
            partial(plan_drain, view, now, request, True, later, set(self._returned))
        )
        # The last plan's moves may not have been waiting yet.
        waiting = executor.must_wait(self._plan.moves)
        moves = self._plan.moves
        if moves and moves[0].pod.key in waiting - later and len(waiting) < len(moves):
            await self._replan(executor)

    def _leave(self, pod: Pod, message: str) -> None:
        self._returned[pod.key] = Stuck(
            pod, [Reason(Code.UNSAFE_LANDING, message, (str(pod.ref),))]
        )
