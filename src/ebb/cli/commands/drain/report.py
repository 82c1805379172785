"""What `ebb drain` prints."""

from collections.abc import Iterator

from ebb.actions.disruption.result import DisruptionResult
from ebb.cli.commands.plan.report import move_data
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, message_lines, reasons_data
from ebb.cli.output.disruption import goes_down, outcome_data
from ebb.model.reasons import Reason, counted, listed
from ebb.moves.drain import DrainPlan, Stuck


def plan_lines(plan: DrainPlan) -> Iterator[str]:
    if plan.moves:
        rows = [
            (pod.key, pod.node_name, to or "-", how, message_lines(warnings))
            for pod, to, _, warnings, how in plan.moves
        ]
        yield columns(("MOVES", "FROM", "LIKELY TO", "HOW", "WARNINGS"), rows) + "\n"
    yield from _stuck_lines(plan.stuck)


def summary(plan: DrainPlan) -> str:
    down = sum(map(goes_down, plan.moves))
    return (
        f"{counted(len(plan.moves), 'pod')} can move, {down} of them with downtime, and "
        f"{len(plan.stuck)} cannot."
    )


def print_drain(
    form: str, plan: DrainPlan, result: DisruptionResult | None, warnings: list[Reason]
) -> None:
    """Without a result it was a dry run."""
    data = {
        "moves": [move_data(move) for move in plan.moves],
        "stuck": [
            {"pod": pod.key, "reasons": reasons_data(reasons)} for pod, reasons in plan.stuck
        ],
        **outcome_data(result, result is None),
        "emptied": sorted(result.emptied) if result else [],
    }
    emit(form, data, warnings, lambda: _for_people(plan, result))


def _for_people(plan: DrainPlan, result: DisruptionResult | None) -> Iterator[str]:
    if result is None:
        yield from plan_lines(plan)
        yield f"{summary(plan)} Nothing was changed."
        return
    yield from _stuck_lines(plan.stuck)
    names = f": {listed(sorted(result.emptied), 10)}" if result.emptied else ""
    moved, emptied = counted(len(result.evictions), "pod"), counted(len(result.emptied), "node")
    yield f"Moved {moved}, and emptied {emptied}{names}. The cordon stays until kubectl uncordon."


def _stuck_lines(stuck: list[Stuck]) -> Iterator[str]:
    if stuck:
        rows = [(pod.key, pod.node_name, message_lines(reasons)) for pod, reasons in stuck]
        yield columns(("STUCK", "ON", "WHY"), rows) + "\n"
