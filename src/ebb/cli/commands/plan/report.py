"""What `ebb plan` prints."""

from collections.abc import Iterator
from functools import partial

from ebb.capacity.provisioning.advice import Advice
from ebb.cli.commands.plan.blockers_report import PlanReport
from ebb.cli.commands.plan.one_screen import move_lines, one_screen
from ebb.cli.commands.plan.provisioning_report import advice_data, sections, summary
from ebb.cli.output import screen
from ebb.cli.output.columns import aligned, at_most, columns
from ebb.cli.output.console import emit, reasons_data
from ebb.model.printable import printable
from ebb.moves.commands import Move
from ebb.moves.consolidation.plan import Keep, Plan

_MAX_REASONS = 4


def print_plan(form: str, report: PlanReport, advice: Advice) -> None:
    warnings = report.plan.warnings + advice.warnings
    if form == "table":
        screen.print_screen(partial(one_screen, report, advice), warnings)
    else:
        data = plan_data(report.plan) | advice_data(advice) | report.data()
        emit(form, data, warnings, lambda: _in_full(report, advice))


def plan_data(plan: Plan) -> dict[str, object]:
    return {
        "remove": [
            {
                "node": removal.node,
                "utilisation": round(removal.utilisation, 3),
                "price": round(removal.price, 6),
                "requires": ["node-deletion"] if removal.needs_deletion else [],
                "moves": [{**move_data(move), "step": move.step} for move in removal.moves],
            }
            for removal in plan.remove
        ],
        "keep": [
            {"node": node, "utilisation": round(used, 3), "reasons": reasons_data(reasons)}
            for node, used, reasons, *_ in plan.keep
        ],
    }


def move_data(move: Move) -> dict[str, object]:
    pod, to, warnings = move.pod.key, move.to or None, reasons_data(move.warnings)
    return {"pod": pod, "to": to, "how": move.how.value, "warnings": warnings}


def plan_tables(plan: Plan, most: int | None = _MAX_REASONS) -> Iterator[str]:
    """`most` limits the reasons for each node."""
    if plan.remove:
        rows = [
            (removal.node, f"{removal.utilisation:.0%}", "\n".join(move_lines(removal)))
            for removal in plan.remove
        ]
        yield columns(("CAN GO", "REQUESTED", "MOVES"), rows) + "\n"
    if plan.keep:
        rows = [(kept.node, f"{kept.utilisation:.0%}", _why(kept, most)) for kept in plan.keep]
        yield columns(("STAYS", "REQUESTED", "WHY"), rows) + "\n"


def _in_full(report: PlanReport, advice: Advice) -> Iterator[str]:
    yield " ".join(filter(None, [report.verdict(), report.outlook()])) + "\n"
    if rows := [*report.rows(), *report.other_rows()]:
        heading, *lines = aligned([report.headers, *(row for _, row in rows)])
        yield heading
        for line, (key, _) in zip(lines, rows, strict=True):
            fix = (
                f"      {printable(text)}" for text in (report.advice(key), *report.fix_lines(key))
            )
            yield "\n".join([line, *fix])
        yield ""
    yield from plan_tables(report.plan, most=None)
    for section in sections(advice):
        yield columns([header.upper() for header in section.headers], section.rows) + "\n"
    yield " ".join(filter(None, [summary(advice), report.pricing.note, "Nothing was changed."]))


def _why(keep: Keep, most: int | None) -> str:
    lines = [reason.message for reason in keep.reasons]
    return "\n".join(at_most(lines, most, ", which -o yaml shows"))
