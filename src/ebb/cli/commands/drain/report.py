"""What `ebb drain` prints."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ebb.actions.disruption.result import DisruptionResult
from ebb.capacity.replacement.successor import type_name
from ebb.cli.commands.drain.one_screen import nodes_to_add, one_screen
from ebb.cli.commands.plan.report import move_data
from ebb.cli.output import screen
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, message_lines, reasons_data
from ebb.cli.output.disruption import goes_down, outcome_data
from ebb.model.cluster import Cluster
from ebb.model.printable import printable
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.moves.drain.plan import DrainPlan, Stuck
from ebb.moves.drain.request import DrainRequest, batches_of


class DrainReport(NamedTuple):
    """A plan, with the cluster that it was made for."""

    form: str
    cluster: Cluster
    request: DrainRequest
    plan: DrainPlan
    warnings: list[Reason]

    @property
    def summary(self) -> str:
        moves = self.plan.moves
        down = sum(map(goes_down, moves))
        failing = sum(why.code == Code.FAILS_REQUESTS for move in moves for why in move.warnings)
        harm = f"{down} of them with downtime"
        if failing:
            harm += f" and {failing} with failed requests"
        return f"{counted(len(moves), 'pod')} can move, {harm}, and {len(self.plan.stuck)} cannot."

    def lines_beforehand(self) -> Iterator[str]:
        if self._is_brief:
            yield from self._screen("", screen.LINES)
        else:
            yield from self._tables()

    def print_dry_run(self) -> None:
        ending = f"{printable(self.summary)} Nothing was changed."
        if self._is_brief:
            ending += " -o wide has every move."
            screen.print_screen(partial(self._screen, ending), self.warnings)
        else:
            data = self._data(None, list(self.request.nodes))
            emit(self.form, data, self.warnings, lambda: [*self._tables(), ending])

    def print_result(self, result: DisruptionResult, remaining: list[str]) -> None:
        lines = partial(self._done, result, remaining)
        emit(self.form, self._data(result, remaining), self.warnings + result.warnings, lines)

    @property
    def _is_brief(self) -> bool:
        return self.form == "table" and self.request.batch is not None

    def _screen(self, last_words: str, room: int) -> list[str]:
        return one_screen(self.cluster, self.request, self.plan, last_words, room)

    def _data(self, result: DisruptionResult | None, remaining: list[str]) -> dict[str, object]:
        plan = self.plan
        return {
            "batches": [list(names) for names in batches_of(self.cluster, self.request)],
            "add": [
                {"type": type_name(each.node), "zone": each.node.zone, "for": each.succeeds.name}
                for each in plan.add
            ],
            "moves": [move_data(move) for move in plan.moves],
            "stuck": [
                {"pod": pod.key, "reasons": reasons_data(reasons)} for pod, reasons in plan.stuck
            ],
            **outcome_data(result, result is None),
            "added": sorted(result.added) if result else [],
            "emptied": sorted(result.emptied) if result else [],
            "remaining": sorted(remaining),
        }

    def _tables(self) -> Iterator[str]:
        plan = self.plan
        if plan.moves:
            rows = [
                (pod.key, pod.node_name, to or "-", how, message_lines(warnings))
                for pod, to, _, warnings, how in plan.moves
            ]
            yield columns(("MOVES", "FROM", "LIKELY TO", "HOW", "WARNINGS"), rows) + "\n"
        yield from _stuck_lines(plan.stuck)
        if plan.add:
            yield printable(nodes_to_add(plan))

    def _done(self, result: DisruptionResult, remaining: list[str]) -> Iterator[str]:
        yield from _stuck_lines(self.plan.stuck)
        done = [f"Moved {counted(len(result.evictions), 'pod')}"]
        if result.added:
            done.append(f"added {counted(len(result.added), 'node')}")
        emptied = f"emptied {counted(len(result.emptied), 'node')}"
        if result.emptied:
            emptied += f": {listed(sorted(result.emptied), 10)}"
        is_untouched = {*self.plan.not_begun} == {*self.request.nodes} and not result.evictions
        cordon = "" if is_untouched else " The cordon stays until kubectl uncordon."
        yield f"{', '.join(done)}, and {emptied}.{cordon}"
        if remaining and self.request.batch is not None:
            yield f"Still to drain: {listed(sorted(remaining), 10)}. The same command goes on."


def _stuck_lines(stuck: list[Stuck]) -> Iterator[str]:
    if stuck:
        rows = [(pod.key, pod.node_name, message_lines(reasons)) for pod, reasons in stuck]
        yield columns(("STUCK", "ON", "WHY"), rows) + "\n"
