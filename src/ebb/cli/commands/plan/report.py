"""What `ebb plan` prints."""

from collections.abc import Iterator
from functools import partial

from ebb.cli.commands.plan.blockers_report import PlanReport
from ebb.cli.commands.plan.nodes import fates, node_cells, node_data, node_headers
from ebb.cli.commands.plan.one_screen import move_lines, one_screen, opening_lines
from ebb.cli.commands.plan.provisioning_report import advice_data, sections, summary
from ebb.cli.output import screen
from ebb.cli.output.columns import aligned, at_most, columns
from ebb.cli.output.console import emit, reasons_data
from ebb.model.printable import printable
from ebb.moves.commands import Move
from ebb.moves.consolidation.plan import Keep, Plan, Removal
from ebb.moves.view import ClusterView

_MAX_REASONS = 4


def print_plan(form: str, report: PlanReport) -> None:
    savings = report.savings
    if form == "table":
        screen.print_screen(partial(one_screen, report), report.warnings)
    else:
        data = plan_data(savings.view, report.plan) | advice_data(savings.advice)
        data["later"] = [_removal_data(savings.view, removal) for removal in savings.later]
        emit(form, data | report.data(), report.warnings, lambda: _in_full(report))


def plan_data(view: ClusterView, plan: Plan) -> dict[str, object]:
    return {
        "remove": [_removal_data(view, removal) for removal in plan.remove],
        "keep": [
            {
                **node_data(view, node),
                "utilisation": round(used, 3),
                "reasons": reasons_data(reasons),
            }
            for node, used, reasons, *_ in plan.keep
        ],
    }


def _removal_data(view: ClusterView, removal: Removal) -> dict[str, object]:
    return {
        **node_data(view, removal.node),
        "utilisation": round(removal.utilisation, 3),
        "requires": ["node-deletion"] if removal.needs_deletion else [],
        "moves": [{**move_data(move), "step": move.step} for move in removal.moves],
    }


def move_data(move: Move) -> dict[str, object]:
    pod, to, warnings = move.pod.key, move.to or None, reasons_data(move.warnings)
    return {"pod": pod, "to": to, "how": move.how.value, "warnings": warnings}


def plan_tables(view: ClusterView, plan: Plan, most: int | None = _MAX_REASONS) -> Iterator[str]:
    """`most` limits the reasons for each node."""
    yield from _removal_table(view, "CAN GO", plan.remove)
    if plan.keep:
        rows = [
            (*node_cells(view, kept.node), f"{kept.utilisation:.0%}", _why(kept, most))
            for kept in plan.keep
        ]
        yield columns((*node_headers(view, "STAYS"), "REQUESTED", "WHY"), rows) + "\n"


def _removal_table(view: ClusterView, heading: str, removals: list[Removal]) -> Iterator[str]:
    rows = [
        (*node_cells(view, each.node), f"{each.utilisation:.0%}", _cell(move_lines(each)))
        for each in removals
    ]
    if rows:
        yield columns((*node_headers(view, heading), "REQUESTED", "MOVES"), rows) + "\n"


def _in_full(report: PlanReport) -> Iterator[str]:
    savings, view = report.savings, report.savings.view
    yield "\n".join(opening_lines(report)) + "\n"
    if outlook := report.outlook():
        yield outlook
    if rows := [*report.rows(), *report.other_rows()]:
        heading, *lines = aligned([report.headers, *(row for _, row in rows)])
        yield heading
        for line, (key, _) in zip(lines, rows, strict=True):
            fix = (
                f"      {printable(text)}" for text in (report.advice(key), *report.fix_lines(key))
            )
            yield "\n".join([line, *fix])
        yield ""
    for fate, removals in fates(savings).items():
        yield from _removal_table(view, fate.upper(), removals)
    yield from plan_tables(view, report.plan._replace(remove=[], keep=savings.keep), most=None)
    for section in sections(savings.advice):
        yield columns([header.upper() for header in section.headers], section.rows) + "\n"
    notes = printable(summary(savings.advice)), report.totals.note, "Nothing was changed."
    yield " ".join(filter(None, notes))


def _why(keep: Keep, most: int | None) -> str:
    lines = [reason.message for reason in keep.reasons]
    return _cell(at_most(lines, most, ", which -o yaml shows"))


def _cell(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))
