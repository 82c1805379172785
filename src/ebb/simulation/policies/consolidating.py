"""ebb's controller with its consolidation loop: its own pacing and plans. Moves take no time."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ebb.capacity.loop_limits import LoopLimits
from ebb.capacity.pacer import Pacer
from ebb.capacity.replacement.buyer import SWAPS_IN_A_PASS, Buyer
from ebb.capacity.replacement.check import Replacement, next_turn, still_occupied, why_not_with
from ebb.capacity.replacement.chooser import may_pay
from ebb.capacity.replacement.ordering import HOLD_SECONDS, order_for
from ebb.model.markers import DRAINING_TAINT
from ebb.model.moves import MoveKind
from ebb.model.node_usage import must_move
from ebb.model.objects import Pod
from ebb.model.orders import Purpose, placeholder_of
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason, counted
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
from ebb.simulation.policies import ordering
from ebb.simulation.policies.steering import SCOPE, Admission
from ebb.simulation.scheduler import best_node, schedule
from ebb.simulation.setup import Setup


class _UnderWay(NamedTuple):
    """A swap that waits for its nodes."""

    planned: Replacement
    jobs: list[Ref]
    run: RunState
    since: float
    swaps_before: int


class Consolidating(Admission):
    """ebb in admission mode, with the soft taint and the consolidation loop."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup) -> None:
        super().__init__(simulated, setup, taints=True)
        loops = setup.loops
        self._interval, self._drains_in_a_pass = loops.interval_seconds, 1
        self._next_pass = simulated.now + self._interval
        if setup.is_coarse:
            # Demand holds for the whole step, so what pays now would still pay after the wait.
            self._drains_in_a_pass = math.ceil(setup.step / self._interval)
            self._interval, self._next_pass = max(setup.step, self._interval), simulated.now
            loops = replace(loops, removable_seconds=0, interval_seconds=self._interval / 4)
        self._pacer = Pacer(loops)
        self._evicted: dict[Ref, float] = {}
        self._drained: list[str] = []
        self._buyer = Buyer(loops, self._pacer)
        self._under_way: _UnderWay | None = None
        view = self._view()
        self._may_order = may_pay(view) and not view.autoscalers.is_fixed_size

    def react(self, arrivals: list[Pod]) -> None:
        simulated = self.simulated
        self._lift_taints()
        ordering.end_overdue(simulated)
        super().react(arrivals)
        if self._under_way:
            self._go_on(self._under_way)
        if self._under_way or simulated.now < self._next_pass:
            self.next_event = math.inf if self._under_way else self.next_event
            return
        self._next_pass, self.next_event = simulated.now + self._interval, math.inf
        view = self._view()
        due = self._pacer.due(view, names_blockers=False)
        if self._may_order:
            view = self._order_ahead(view)
            self._start_swap(view, due)
        if not self._under_way and self._drain_due(view, due):
            # Other passes would find what this one found, until demand changes.
            self.next_event = self._next_pass
        next_due = min(self._pacer.next_due, self._buyer.next_due)
        self.next_event = min(self.next_event, max(next_due, self._next_pass))

    def _drain_due(self, view: ClusterView, due: list[str]) -> bool:
        """Returns whether any drain began."""
        drains = 0
        while due and drains < self._drains_in_a_pass:
            batch = self._pacer.batch(view, due)
            if not batch.plan.remove:
                break
            self._drain(view.run, batch)
            drains += 1
            tried = {each.node for each in batch.plan.remove} | {
                each.node for each in batch.plan.keep
            }
            view, due = self._view(view.run), [name for name in due if name not in tried]
        return drains > 0

    def _order_ahead(self, view: ClusterView) -> ClusterView:
        simulated, ahead = self.simulated, self._buyer.ahead(view)
        for job in ahead.fulfilled:
            ordering.close(simulated, job)
        for job in ahead.let_go:
            ordering.release(simulated, job)
        for placeholder in ahead.order:
            order = order_for(placeholder, Purpose.RISE, view.now, HOLD_SECONDS)
            ordering.place(simulated, placeholder, order)
            self.writes += 3
        return self._view() if any(ahead) else view

    def _start_swap(self, view: ClusterView, drains: list[str], swaps_before: int = 0) -> None:
        if planned := self._buyer.swap(view, drains):
            seconds = self.setup.evictions.timeout_seconds
            jobs = [
                ordering.place(
                    self.simulated, each, order_for(each, Purpose.REPLACE, view.now, seconds)
                )
                for each in planned.swap.add
            ]
            self._under_way = _UnderWay(planned, jobs, view.run, view.now, swaps_before)
            self.writes += 3 * len(jobs)

    def _go_on(self, swap: _UnderWay) -> None:
        simulated, options = self.simulated, self._pacer.options
        cluster, view = simulated.cluster, self._view(swap.run)
        pods = [placeholder_of(cluster, job) for job in swap.jobs]
        if all(pods) and not all(pod and pod.node_name for pod in pods):
            return
        self._under_way, self.next_event = None, self._next_pass
        nodes = [cluster.nodes[pod.node_name] for pod in pods if pod and pod.node_name]
        came = [node for node in nodes if (node.created or 0) >= swap.since]
        swap = swap._replace(planned=swap.planned.delivered_as(nodes))
        is_done = (
            all(pods)
            and not why_not_with(view.of(cluster.frozen()), options, swap.planned, came)
            and self._drain_in_turns(swap)
        )
        self._buyer.note_bought((node.name for node in came), simulated.now)
        for job in swap.jobs:
            (ordering.close if is_done else ordering.release)(simulated, job)
        if is_done and swap.swaps_before + 1 < SWAPS_IN_A_PASS:
            self._start_swap(self._view(swap.run), [], swap.swaps_before + 1)
        if self.setup.is_coarse and not self._under_way:
            # The drains that waited for the swaps belong to this step too.
            view = self._view(swap.run)
            self._drain_due(view, self._pacer.due(view, names_blockers=False))

    def _drain_in_turns(self, swap: _UnderWay) -> bool:
        """Returns whether any node was emptied."""
        held, drained = list(swap.jobs), len(self._drained)
        run, at_once = swap.run, self.setup.loops.max_nodes
        ordering.release(self.simulated, held.pop(0))
        while still_occupied(self.simulated.cluster, swap.planned.swap.nodes):
            batch = next_turn(self._view(run), self._pacer.options, swap.planned, at_once)
            before = len(self._drained)
            if batch.plan.remove:
                self._drain(run, batch)
            if len(self._drained) == before:
                if not held:
                    break
                ordering.release(self.simulated, held.pop(0))
        return len(self._drained) > drained

    def loop_limits(self, view: ClusterView) -> LoopLimits:
        return self._pacer.limits(view)

    def _view(self, run: RunState | None = None) -> ClusterView:
        cluster, now = self.simulated.cluster, self.simulated.now
        since = now - self.setup.loops.cool_down_seconds
        cooling = {ref for ref, when in self._evicted.items() if when > since}
        return self.setup.view(cluster, now, run or RunState.of_loops(SCOPE, cooling))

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
        for node in (simulated.cluster.nodes[name] for name in remaining):
            delay = self.setup.tuning_of(node).delay_seconds
            seconds = taint_seconds_for(delay, self.setup.evictions.taint_seconds)
            taint = Taint(DRAINING_TAINT, str(math.ceil(simulated.now + seconds)), "NoSchedule")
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


def left_by_the_loop(view: ClusterView) -> Iterator[Reason]:
    """The workloads whose pods a plan would move, and which keep their nodes from the loop."""
    by_code: dict[str, list[tuple[Pod, Reason]]] = {}
    for _, pod in sorted(view.cluster.pods.items()):
        if not (pod.node_name and must_move(pod)):
            continue
        why = SCOPE.why_not_moved(view.cluster, pod, view.checks.pdbs)
        if why and why.code in (Code.STATEFUL, Code.FAILS_REQUESTS):
            by_code.setdefault(why.code, []).append((pod, why))
    for code, found in by_code.items():
        workloads = sorted({str(workload_of(view.cluster, pod)) for pod, _ in found})
        nodes = counted(len({pod.node_name for pod, _ in found}), "node")
        message = (
            f"ebb's loop would not move {counted(len(workloads), 'workload')}, on {nodes}, which "
            f"limits its saving. For example, {found[0][1].message}"
        )
        yield Reason(code, message, tuple(workloads))
