"""ebb's controller with its consolidation loop: its own pacing and plans. Moves take no time."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ebb.capacity.loop_limits import LoopLimits
from ebb.capacity.pacer import Pacer
from ebb.model.markers import DRAINING_TAINT
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod
from ebb.model.ownership import workload_of
from ebb.model.refs import Ref
from ebb.model.spec.rules import Taint
from ebb.moves.commands import Command, Move
from ebb.moves.consolidation.batch import DrainBatch, replan_drain
from ebb.moves.leftover_taints import (
    needed_back,
    overdue_taints,
    taint_seconds_for,
    without_taints,
)
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.policies.steering import SCOPE, Admission
from ebb.simulation.scheduler import best_node, schedule
from ebb.simulation.setup import Setup


class Consolidating(Admission):
    """ebb in admission mode, with the soft taint and the consolidation loop."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup) -> None:
        super().__init__(simulated, setup, taints=True)
        self._pacer = Pacer(setup.loops)
        self._next_pass = simulated.now + setup.loops.interval_seconds
        self._evicted: dict[Ref, float] = {}
        self._drained: list[str] = []

    def react(self, arrivals: list[Pod]) -> None:
        simulated, loops = self.simulated, self.setup.loops
        self._lift_taints()
        super().react(arrivals)
        if simulated.now < self._next_pass:
            return
        self._next_pass, self.next_event = simulated.now + loops.interval_seconds, math.inf
        view = self._view()
        if due := self._pacer.due(view, names_blockers=False):
            batch = self._pacer.batch(view, due)
            if batch.plan.remove:
                self._drain(view.run, batch)
                # Other passes would find what this one found, until demand changes.
                self.next_event = self._next_pass
        self.next_event = min(self.next_event, max(self._pacer.next_due, self._next_pass))

    def loop_limits(self, view: ClusterView) -> LoopLimits:
        return self._pacer.limits(view)

    def _view(self) -> ClusterView:
        cluster, now = self.simulated.cluster, self.simulated.now
        since = now - self.setup.loops.cool_down_seconds
        cooling = {ref for ref, when in self._evicted.items() if when > since}
        return self.setup.view(cluster, now, RunState.of_loops(SCOPE, cooling))

    def _drain(self, run: RunState, batch: DrainBatch) -> None:
        simulated = self.simulated
        remaining = [removal.node for removal in batch.plan.remove]
        commands: Sequence[Command] = batch.commands
        while commands:
            command, *commands = commands
            closed = [*remaining, *command.keep_off]
            self.writes += 2 * len(command.keep_off)
            if not all(self._move(move, closed) for move in command.moves):
                # The controller plans again after each move. Here it is needed only after a miss.
                view = self.setup.view(simulated.cluster, simulated.now, run)
                rest = replan_drain(view, self._pacer.options, batch, remaining, commands)
                remaining = [name for name in remaining if name not in rest.given_up]
                commands = rest.commands
        seconds = taint_seconds_for(self.setup.removal_delay, self.setup.evictions.taint_seconds)
        deadline = str(math.ceil(simulated.now + seconds))
        for node in (simulated.cluster.nodes[name] for name in remaining):
            taint = Taint(DRAINING_TAINT, deadline, "NoSchedule")
            simulated.put_node(replace(node, taints=(*node.taints, taint)))
        self._drained += remaining
        self.writes += 2 * len(batch.plan.remove)

    def _move(self, move: Move, closed: list[str]) -> bool:
        """The simulated scheduler places the replacement. Returns whether that is as planned."""
        simulated, surges = self.simulated, move.how is MoveKind.REPLACE_FIRST
        self._evicted[workload_of(simulated.cluster, move.pod)] = simulated.now
        self.writes += 4 if surges else 2
        new = simulated.replacement_for(move.pod)
        if not surges:
            simulated.delete(move.pod)
        node = new and best_node(simulated, new, closed)
        if new and node:
            simulated.bind(new, node)
        if surges:
            simulated.delete(move.pod)
        simulated.evictions += 1
        return (node or "") == move.to

    def _lift_taints(self) -> None:
        """A taint is lifted at its deadline, or when a Pending pod needs the node."""
        simulated = self.simulated
        cluster = simulated.cluster
        self._drained = [name for name in self._drained if name in cluster.nodes]
        while self._drained:
            nodes = [cluster.nodes[name] for name in self._drained]
            overdue = next((node for node in nodes if overdue_taints(node, simulated.now)), None)
            node = overdue or needed_back(cluster, nodes, simulated.pending, self.setup.schedulers)
            if node is None:
                return
            simulated.put_node(without_taints(node, DRAINING_TAINT))
            self._drained.remove(node.name)
            self.writes += 1
            schedule(simulated)
