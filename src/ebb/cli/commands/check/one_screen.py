"""What `ebb check` prints about a cluster by default: each kind of finding once, on one screen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ebb.advice.check.findings import Finding
from ebb.cli.output import screen
from ebb.cli.output.columns import aligned
from ebb.model.reasons import counted, listed

_INDENT = " " * 9
_MOST_NAMES = 12


class _Layout(NamedTuple):
    lines_for_a_message: int
    lines_for_names: int
    rows_of_costs: int


_LAYOUTS = _Layout(6, 3, 8), _Layout(3, 2, 6), _Layout(2, 1, 4), _Layout(0, 1, 3), _Layout(0, 0, 1)


def by_kind(findings: Sequence[Finding]) -> list[list[Finding]]:
    """A group stands where its first finding does."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.severity, finding.code), []).append(finding)
    return list(groups.values())


def one_screen(findings: Sequence[Finding], summary: str, room: int) -> list[str]:
    """Uses the fullest layout that fits, so that no kind of finding is left out."""
    groups, end = by_kind(findings), screen.wrapped(summary)
    if cost := next((finding.cost for finding in findings if finding.cost), None):
        end.append("`ebb plan` has the fix for each step. A step counts on the earlier ones.")
        end += screen.wrapped(cost.saving.pricing.note)
    for layout in _LAYOUTS:
        hint = ["-o wide has every finding in full."]
        if len(groups) == len(findings) and layout is _LAYOUTS[0]:
            hint = []
        lines = [line for group in groups for line in _group(group, layout)]
        lines += ["", *hint] if groups else []
        if len(lines) + len(end) <= room:
            break
    return [*lines, *end]


def _group(group: list[Finding], layout: _Layout) -> Iterator[str]:
    first = group[0]
    start = f"{first.severity:<{len(_INDENT)}}{first.code}  "
    workloads = list(dict.fromkeys(str(finding.workload) for finding in group))
    subject = workloads[0] if len(workloads) == 1 else counted(len(workloads), "workload")
    yield start + screen.clipped(subject, screen.width() - len(start))
    if first.cost:
        yield from _costs(group, layout.rows_of_costs)
        if len(group) > 1:
            return
    elif len(workloads) > 1 and layout.lines_for_names:
        yield from _names(workloads, layout.lines_for_names)
    if layout.lines_for_a_message:
        example = f"For example, {first.workload.name}: " if len(group) > 1 else ""
        text = example + first.message
        yield from screen.wrapped(text, _INDENT, _INDENT, layout.lines_for_a_message)


def _names(workloads: list[str], most_lines: int) -> list[str]:
    names = [screen.clipped(name, screen.width() // 2) for name in workloads]
    for most in range(_MOST_NAMES, 0, -1):
        lines = screen.wrapped(listed(names, most), _INDENT, _INDENT)
        if len(lines) <= most_lines:
            break
    return lines[:most_lines]


def _costs(group: list[Finding], most: int) -> Iterator[str]:
    """A step's saving stands once, so that nobody adds it up twice."""
    rows, steps = [], set()
    for finding in group[:most]:
        money, step = "", ""
        if cost := finding.cost:
            money = f"{cost.saving.number} {cost.saving.pricing.currency} a month"
            step = f"step {cost.step}" if cost.step else "alone"
            if cost.step and cost.step in steps:
                money = "with the above"
            steps.add(cost.step)
        rows.append((money, step, finding.cause))
    lines = aligned(rows)
    width = max(map(len, lines)) + 2
    room = max(screen.width() - len(_INDENT) - width, 20)
    for line, finding in zip(lines, group, strict=False):
        yield _INDENT + line.ljust(width) + screen.clipped(str(finding.workload), room)
    if rest := len(group[most:]):
        yield f"{_INDENT}and {rest} more"
