"""Rebalancing: one move at a time, each decided on what the last one left."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from ebb.actions.disruption.busy_pods import BusyPods
from ebb.actions.disruption.executor import STATUS_SECONDS, Executor
from ebb.actions.disruption.replacements import Eviction
from ebb.actions.disruption.result import Stopped
from ebb.kube.worker_threads import in_worker, yield_to_event_loop
from ebb.model.moves import MoveKind
from ebb.model.reasons import Code
from ebb.moves.commands import Command, Move
from ebb.moves.rebalance import RebalancePlan, plan_rebalance
from ebb.moves.view import ClusterView

_STATUS_TRIES = 4


async def plan_with_idle_pods(
    view: ClusterView, with_preferences: bool, most: int | None, busy: BusyPods | None
) -> RebalancePlan:
    """Only a plan shows whose pods are worth asking, so it plans again with their answers."""
    known: dict[str, int] = {}
    while True:
        view = view.with_run(replace(view.run, busy=known))
        plan = await in_worker(
            partial(plan_rebalance, view, with_preferences, most, yield_to_event_loop)
        )
        found = await busy.beside(repair.move.pod for repair in plan.evictions) if busy else {}
        if found.keys() <= known.keys():
            return plan
        known = found | known


class RebalanceMethod:
    """Moves pods until no move is sure to help, or `max_moves` have been made."""

    def __init__(self, with_preferences: bool, max_moves: int | None = None) -> None:
        self._with_preferences = with_preferences
        self._max_moves = max_moves
        self._tries_left = 0
        self.plan = RebalancePlan([], [])
        """The last that was made. At the end it says what is left."""

    async def commands(self, executor: Executor) -> AsyncGenerator[Command, None]:
        while len(executor.result.evictions) != self._max_moves:
            executor.waiter.check()
            self.plan = await plan_with_idle_pods(
                executor.view(), self._with_preferences, 1, executor.busy
            )
            codes = {reason.code for rule in self.plan.left for reason in rule.reasons}
            if self.plan.evictions:
                [repair] = self.plan.evictions
                yield Command([repair.move], repair.keep_off)
            elif {Code.BUDGET_SPENT, Code.TOO_FEW_AVAILABLE} & codes and self._tries_left:
                self._tries_left -= 1
                await asyncio.sleep(STATUS_SECONDS)
            else:
                return

    def is_still_wanted(self, executor: Executor, move: Move) -> bool:
        return executor.has_place(move)

    async def completed(self, executor: Executor, evictions: list[Eviction]) -> None:
        [repair], [eviction] = self.plan.evictions, evictions
        await executor.keep_off(())
        pod = eviction.pod
        to = eviction.replacement.node_name if eviction.replacement else "no node"
        verb = "Moving" if eviction.how is MoveKind.REPLACE_FIRST else "Moved"
        executor.say(f"{verb} {pod.key} from {pod.node_name} to {to}, for {repair.rule.message}")
        if to == pod.node_name or to in repair.keep_off:
            message = f"the scheduler put the replacement for {pod.key} on {to} after all"
            raise Stopped(Code.MISJUDGED, message, (str(pod.ref),))
        await executor.until_ready()
        await executor.until_terminated()
        self._tries_left = _STATUS_TRIES
