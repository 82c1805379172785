"""What `ebb check` prints."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from ebb.advice.check.findings import Finding, Severity
from ebb.cli.commands.check.one_screen import by_kind, one_screen
from ebb.cli.output import screen
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit
from ebb.model.printable import printable
from ebb.model.reasons import Reason, counted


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
            **(_cost_data(finding) if finding.cause else {}),
        }
        for finding in findings
    ]


def _cost_data(finding: Finding) -> dict[str, object]:
    cost = finding.cost
    return {
        "cause": str(finding.cause),
        "step": cost.step if cost else None,
        "saving": cost.saving.data() if cost else None,
        "alone": cost.alone.data() if cost and cost.alone else None,
    }


def print_findings(form: str, findings: list[Finding], scope: str, warnings: list[Reason]) -> None:
    if form == "table":
        screen.print_screen(partial(one_screen, findings, summary(findings, scope)), warnings)
    else:
        data = {"findings": findings_data(findings)}
        emit(form, data, warnings, lambda: _in_full(findings, scope))


def _in_full(findings: list[Finding], scope: str) -> Iterator[str]:
    if findings:
        rows = [
            (
                finding.severity,
                str(finding.workload),
                printable(f"{finding.code}: {finding.message}"),
            )
            for finding in findings
        ]
        yield columns(("SEVERITY", "WORKLOAD", "FINDING"), rows) + "\n"
    yield summary(findings, scope)


def summary(findings: list[Finding], scope: str) -> str:
    counts = Counter(finding.severity for finding in findings)
    errors = counted(counts[Severity.ERROR], "error")
    warnings = counted(counts[Severity.WARNING], "warning")
    notes = counted(counts[Severity.INFO], "note")
    return f"{errors}, {warnings} and {notes} in {printable(scope)}."


def print_lint(form: str, findings: list[Finding], scope: str, warnings: list[Reason]) -> None:
    data = {"findings": findings_data(findings)}
    emit(form, data, warnings, lambda: _lint(findings, scope, is_wide=form == "wide"))


def with_locations(findings: list[Finding]) -> list[Finding]:
    """Puts each location into its message, for a table that has no column for locations."""
    return [
        finding._replace(message=f"{finding.location}: {finding.message}")
        if finding.location
        else finding
        for finding in findings
    ]


def _lint(findings: list[Finding], scope: str, is_wide: bool) -> Iterator[str]:
    """Findings about manifests, each at its line as a compiler prints it."""
    in_order = sorted(findings, key=lambda finding: (finding.severity.rank, finding.location or ()))
    groups = [[finding] for finding in in_order] if is_wide else by_kind(in_order)
    for first, *others in groups:
        yield printable(f"{_where(first)}{first.severity}: {first.code}")
        yield from screen.wrapped(f"{first.workload}: {first.message}", "  ", "  ")
        if others:
            yield f"  {len(others)} more of this kind, which -o wide explains:"
        for other in others:
            yield printable(f"  {_where(other)}{other.workload}")
        yield ""
    yield summary(findings, scope)


def _where(finding: Finding) -> str:
    return f"{finding.location}: " if finding.location else ""
