"""A drain of nodes that must go: cordon them, and move every pod that can be moved."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from functools import partial
from itertools import filterfalse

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
from ebb.moves.drain import DrainPlan, DrainRequest, Stuck, plan_drain, pods_to_move
from ebb.moves.view import ClusterView

_MAX_MISPLACED = 2


def _uncordoned(node: Node) -> Stopped:
    """Its pods' replacements could come back to it, and someone wants it to stay."""
    return Stopped(Code.TAINT_REMOVED, f"someone uncordoned {node.name}")


def _is_as_good(move: Move, expected: Move) -> bool:
    codes, foreseen = ({warning.code for warning in each.warnings} for each in (move, expected))
    is_same = move.pod.uid == expected.pod.uid and move.how is expected.how
    return is_same and bool(move.to) == bool(expected.to) and codes <= foreseen


class DrainMethod:
    """Follows its plan, and checks each move against the cluster as it is by then.

    It plans the rest again only when a move no longer holds. Each workload sets its own pace.
    """

    def __init__(self, request: DrainRequest) -> None:
        self._request = request
        self._nodes: list[Node] = []
        self._plan = DrainPlan([], [])
        self._planned_busy: Mapping[str, int] = {}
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
            if command := await self._next_command(executor):
                yield command
            elif was_idle:
                break
            else:
                await executor.keep_off(())
                await executor.until_ready(leaving=max(executor.in_flight - 1, 0))
        await executor.keep_off(())
        await executor.until_terminated()
        nodes = still_there(cluster, self._nodes)
        executor.result.emptied += (node.name for node in nodes if is_empty(cluster, node))

    def is_still_wanted(self, executor: Executor, move: Move) -> bool:
        """The plan has just weighed the pod's blockers against --force."""
        return executor.may_start()(move)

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

    async def _next_command(self, executor: Executor) -> Command | None:
        view, request = await self._look(executor)
        pods = {
            pod.uid: pod
            for pod in pods_to_move(view.cluster, request)
            if pod.key not in self._returned
        }
        planned = [move for move in self._plan.moves if move.pod.uid in pods]
        busy = view.run.busy
        is_as_busy = all(
            busy.get(pod.key) == self._planned_busy.get(pod.key) for pod in pods.values()
        )
        if planned and is_as_busy:
            free = next(filterfalse(executor.is_held_up(), planned), None)
            expected = free or planned[0]
            # While all the others wait, a pod that was stuck may have found a place.
            stuck = (
                [] if free else [pods[pod.uid] for pod, _ in self._plan.stuck if pod.uid in pods]
            )
            few = await in_worker(
                partial(plan_drain, view, request, [pods[expected.pod.uid], *stuck])
            )
            if len(few.commands) == 1 and _is_as_good(few.moves[0], expected):
                return few.commands[0]

        later = {move.pod.key for move in filter(executor.is_held_up(), planned)}
        self._plan = await in_worker(partial(plan_drain, view, request, pods.values(), later))
        self._planned_busy = busy
        # The last plan's moves may not have been waiting yet.
        moves = self._plan.moves
        waiting = {move.pod.key for move in filterfalse(executor.may_start(), moves)}
        if moves and moves[0].pod.key in waiting - later and len(waiting) < len(moves):
            return await self._next_command(executor)
        return next(iter(self._plan.commands), None)

    async def _look(self, executor: Executor) -> tuple[ClusterView, DrainRequest]:
        """The cluster as it is now, and the request for the nodes that are still there."""
        executor.waiter.check()
        await executor.until_collected(self._request.nodes)
        for key, count in executor.surges.misplaced.items():
            if count >= _MAX_MISPLACED and (pod := executor.cluster.pods.get(key)):
                message = f"the replacement for {key} keeps landing where it should not"
                self._leave(pod, f"{message}. Run the controller with --land")
        busy = await executor.busy_on(self._request.nodes)
        nodes = still_there(executor.cluster, self._nodes)
        for node in nodes:
            if not node.cordoned:
                raise _uncordoned(node)
        names = tuple(node.name for node in nodes)
        view = executor.view(names, busy)
        view = view.with_run(replace(view.run, is_under_way=True))
        return view, replace(self._request, nodes=names)

    def _leave(self, pod: Pod, message: str) -> None:
        self._returned[pod.key] = Stuck(
            pod, [Reason(Code.UNSAFE_LANDING, message, (str(pod.ref),))]
        )
