"""What `ebb check` prints."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from ebb.advice.check.findings import PINS_NODE, Finding, Severity
from ebb.cli.output import screen
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit
from ebb.model.printable import printable
from ebb.model.reasons import Reason, counted, listed

_MAX_NOTES = 3
_LINES_FOR_A_MESSAGE = 5
_LINES_FOR_THE_REST = 3
_INDENT = " " * 9


def findings_data(findings: list[Finding]) -> list[dict[str, object]]:
    return [
        {
            "code": finding.code,
            "severity": finding.severity.value,
            "workload": str(finding.workload),
            "message": finding.message,
            "objects": list(finding.objects),
            **({} if finding.preventable is None else {"preventable": finding.preventable}),
            **(finding.location.data() if finding.location else {}),
        }
        for finding in findings
    ]


def print_findings(form: str, findings: list[Finding], scope: str, warnings: list[Reason]) -> None:
    if form == "table":
        screen.print_screen(partial(_one_screen, findings, scope), warnings)
    else:
        data = {"findings": findings_data(findings)}
        emit(form, data, warnings, lambda: _in_full(findings, scope))


def _in_full(findings: list[Finding], scope: str) -> Iterator[str]:
    if findings:
        rows = [
            (finding.severity, str(finding.workload), f"{finding.code}: {finding.message}")
            for finding in findings
        ]
        yield columns(("SEVERITY", "WORKLOAD", "FINDING"), rows) + "\n"
    yield summary(findings, scope)


def _one_screen(findings: list[Finding], scope: str, room: int) -> list[str]:
    end = screen.wrapped(summary(findings, scope))
    if any(finding.code == PINS_NODE for finding in findings):
        end.append("`ebb plan` ranks what keeps nodes by the money that lifting it saves.")
    shown: dict[int, list[str]] = {}
    room -= len(end) + _LINES_FOR_THE_REST
    notes = 0
    for index in _in_turn(findings):
        lines = _lines(findings[index])
        if findings[index].severity is Severity.INFO:
            notes += 1
        if len(lines) > room or notes > _MAX_NOTES:
            break
        shown[index] = lines
        room -= len(lines)
    lines = [line for index in sorted(shown) for line in shown[index]]
    rest = Counter(finding.code for index, finding in enumerate(findings) if index not in shown)
    if rest:
        kinds = listed([f"{count} {code}" for code, count in rest.items()])
        end[:0] = screen.wrapped(f"-o wide also shows {kinds}.", most=_LINES_FOR_THE_REST - 1)
    return [*lines, "", *end] if lines else end


def _in_turn(findings: list[Finding]) -> list[int]:
    """Within a severity the codes take turns, so that many of one do not hide the others."""
    seen: Counter[str] = Counter()
    ranks = {}
    for index in sorted(range(len(findings)), key=lambda index: -len(findings[index].objects)):
        finding = findings[index]
        seen[finding.code] += 1
        ranks[index] = finding.severity.rank, seen[finding.code]
    return sorted(ranks, key=ranks.__getitem__)


def _lines(finding: Finding) -> list[str]:
    start = f"{finding.severity:<{len(_INDENT)}}{finding.code}  "
    heading = start + screen.clipped(str(finding.workload), screen.width() - len(start))
    return [heading, *screen.wrapped(finding.message, _INDENT, _INDENT, _LINES_FOR_A_MESSAGE)]


def summary(findings: list[Finding], scope: str) -> str:
    counts = Counter(finding.severity for finding in findings)
    errors = counted(counts[Severity.ERROR], "error")
    warnings = counted(counts[Severity.WARNING], "warning")
    return f"{errors}, {warnings} and {counted(counts[Severity.INFO], 'note')} in {scope}."


def print_lint(form: str, findings: list[Finding], scope: str, warnings: list[Reason]) -> None:
    emit(form, {"findings": findings_data(findings)}, warnings, lambda: _lint(findings, scope))


def with_locations(findings: list[Finding]) -> list[Finding]:
    """Puts each location into its message, for a table that has no column for locations."""
    return [
        finding._replace(message=f"{finding.location}: {finding.message}")
        if finding.location
        else finding
        for finding in findings
    ]


def _lint(findings: list[Finding], scope: str) -> Iterator[str]:
    """Findings about manifests, one after another as a compiler prints them."""
    for finding in sorted(findings, key=lambda finding: finding.location or ()):
        where = f"{finding.location}: " if finding.location else ""
        yield printable(f"{where}{finding.severity}: {finding.code}")
        yield from screen.wrapped(f"{finding.workload}: {finding.message}", "  ", "  ")
        yield ""
    yield summary(findings, scope)
