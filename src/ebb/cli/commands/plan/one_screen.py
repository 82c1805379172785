"""What `ebb plan` prints by default: one screen, with the most costly blockers and their fixes."""

from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from ebb.advice.blockers.grouping import Key
from ebb.capacity.provisioning.advice import Advice
from ebb.cli.commands.plan import provisioning_report
from ebb.cli.commands.plan.blockers_report import PlanReport, Row
from ebb.cli.commands.plan.nodes import described, fates, leaving_table
from ebb.cli.output import screen
from ebb.cli.output.columns import aligned
from ebb.model.printable import printable
from ebb.model.reasons import counted
from ebb.moves.consolidation.plan import Removal

_LINES_FOR_ADVICE = 4
_LINES_FOR_A_NODE = 8
_FEW_NODES = 2
_FIXES_WANTED = 3
_WIDEST_NAME = 44


class _Layout(NamedTuple):
    rows: int
    causes: int
    lines_for_a_cause: int
    nodes: int


_LAYOUTS = _Layout(8, 4, 3, 5), _Layout(8, 4, 1, 3), _Layout(5, 3, 1, 3), _Layout(3, 2, 1, 2)


def one_screen(report: PlanReport, room: int) -> list[str]:
    """Uses the fullest layout that still leaves lines for the first fixes."""
    plan, totals, rows = report.plan, report.totals, list(report.rows())
    if totals.why_partial:
        return [*screen.wrapped(totals.cost_now), *screen.wrapped(totals.why_partial)]
    is_few = len(plan.remove) + len(plan.keep) <= _FEW_NODES
    opening = list(opening_lines(report))
    notes = f"{totals.note} Nothing was changed. -o wide has every blocker, fix, node and move."
    end = [*_provisioning(report.savings.advice), "", *screen.wrapped(notes)]
    for layout in _LAYOUTS:
        nodes = _each_node(report) if is_few else _leaving(report, layout.nodes)
        start = [*opening, *nodes]
        table = list(_table(report, rows, layout.rows))
        staying = [] if is_few else list(_remainders(report, layout))
        left = room - len(start) - len(table) - len(staying) - len(end)
        fixes = _fixes(report, rows[: layout.rows], left - 1)
        if left >= 0 and len(fixes) >= min(len(rows), _FIXES_WANTED):
            break
    gap = [""] if fixes else []
    return [*start, *table, *gap, *chain(*fixes), *staying, *end]


def move_lines(removal: Removal) -> list[str]:
    lines = ["(its pods stay Pending until the Node is deleted)"] if removal.needs_deletion else []
    for pod, to, _, warnings, how in removal.moves:
        said = [f"{pod.key} to {to or 'no node'}, {how}", *(reason.message for reason in warnings)]
        lines.append("; ".join(said))
    return lines or ["none"]


def opening_lines(report: PlanReport) -> Iterator[str]:
    totals = report.totals
    for sentence in (totals.cost_now, totals.why_partial, totals.saving):
        yield from screen.wrapped(sentence)
    parts = totals.parts(len(report.going()))
    digits = max(len(amount) for amount, _ in parts)
    for amount, text in parts:
        yield from screen.wrapped(text, f"  {amount:>{digits}}  ", " " * (digits + 4))


def _leaving(report: PlanReport, most: int) -> list[str]:
    headers, *rows = leaving_table(report.savings)
    if not rows:
        return []
    shown = rows if len(rows) <= most + 1 else rows[:most]
    cells = [[screen.clipped(cell, _WIDEST_NAME) for cell in row] for row in (headers, *shown)]
    lines = ["", *(screen.clipped(line, screen.width()) for line in aligned(cells))]
    return lines if shown is rows else [*lines, f"and {counted(len(rows) - most, 'more node')}"]


def _each_node(report: PlanReport) -> Iterator[str]:
    savings, view = report.savings, report.savings.view
    going, said = report.going(), {}
    yield ""
    for kept in savings.keep:
        fate = "is going" if kept.node in going else "stays"
        said[f"{described(view, kept.node)} {fate}:"] = [why.message for why in kept.reasons]
    for fate, removals in fates(savings).items():
        for removal in removals:
            moves = move_lines(removal) if removal.moves else ["no pod moves"]
            said[f"{described(view, removal.node)} {fate}:"] = moves
    for heading, texts in said.items():
        lines = [line for text in texts[:20] for line in screen.wrapped(text, "  ", "    ")]
        most = _LINES_FOR_A_NODE // len(said) + 1
        yield screen.clipped(heading, screen.width())
        yield from lines if len(lines) <= most else [*lines[: most - 1], "  ..."]


def _table(report: PlanReport, rows: Sequence[tuple[Key, Row]], most: int) -> Iterator[str]:
    if not rows:
        return
    heading, *lines = aligned([report.headers, *(row for _, row in rows[:most])])
    start = heading.index(report.headers.workload)
    yield from ("", *screen.wrapped(report.outlook()), heading)
    for line in lines:
        yield line[:start] + screen.clipped(line[start:], max(screen.width() - start, 20))
    if joined := len(list(takewhile(lambda pair: pair[1].step == "+", rows[most:]))):
        yield f"+     and {counted(joined, 'more blocker')}"
    if steps := sum(row.step != "+" for _, row in rows[most:]):
        yield f"and {counted(steps, 'more step')}"


def _fixes(report: PlanReport, rows: Sequence[tuple[Key, Row]], room: int) -> list[list[str]]:
    """The first fixes get their advice. Then each in turn gets its YAML, if there is room."""
    indent = " " * 3
    advice = []
    for key, row in rows:
        who = f"{key.subject.name}: " if key.subject else ""
        text = who + report.advice(key)
        advice.append(screen.wrapped(text, f"{row.step:<3}", indent, _LINES_FOR_ADVICE))
    fixes = []
    for index, (key, _) in enumerate(rows):
        lines = advice[index]
        if len(lines) > room:
            break
        edit = [indent + printable(line) for line in report.fix_lines(key)]
        kept_for_others = sum(len(later) + 1 for later in advice[index + 1 : _FIXES_WANTED])
        has_room = len(lines) + len(edit) + kept_for_others <= room
        if has_room and all(len(line) <= screen.COLUMNS for line in edit):
            lines += edit
        elif edit and len(lines) < room:
            lines.append(f"{indent}-o wide shows the change.")
        room -= len(lines)
        fixes.append(lines)
    return fixes


def _remainders(report: PlanReport, layout: _Layout) -> Iterator[str]:
    remainders = report.remainders()
    if not remainders:
        return
    shown, others = remainders[: layout.causes], remainders[layout.causes :]
    yield from ("", *screen.wrapped(report.staying()))
    digits, letters = len(str(shown[0].nodes)), max(len(each.cause) for each in shown)
    for nodes, cause, detail in shown:
        start = f"  {nodes:>{digits}}  {cause:<{letters}}  "
        yield from screen.wrapped(detail, start, " " * len(start), layout.lines_for_a_cause)
    if others:
        causes = ", ".join(remainder.cause for remainder in others)
        yield from screen.wrapped(f"and others for {causes}", "  ", most=1)


def _provisioning(advice: Advice) -> list[str]:
    lines = screen.wrapped(provisioning_report.summary(advice), most=3)
    if unplaced := advice.provisioning.unplaced:
        pod, reasons = unplaced[0]
        why = f": {reasons[0].message}" if reasons else ""
        said = f"No new node would help {counted(len(unplaced), 'pod')}, such as {pod.key}{why}"
        lines += screen.wrapped(said, most=2)
    return ["", *lines] if lines else []
