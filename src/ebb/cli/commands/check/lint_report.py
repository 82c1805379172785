"""Findings about manifests, one after another as a compiler prints them."""

from collections.abc import Iterator

from ebb.advice.check.findings import Finding
from ebb.cli.commands.check.findings_report import findings_data, summary
from ebb.cli.output.console import emit
from ebb.cli.output.screen import wrapped
from ebb.model.printable import printable
from ebb.model.reasons import Reason


def print_lint(form: str, findings: list[Finding], scope: str, warnings: list[Reason]) -> None:
    emit(form, {"findings": findings_data(findings)}, warnings, lambda: _lines(findings, scope))


def with_locations(findings: list[Finding]) -> list[Finding]:
    """Puts each location into its message, for a table that has no column for locations."""
    return [
        finding._replace(message=f"{finding.location}: {finding.message}")
        if finding.location
        else finding
        for finding in findings
    ]


def _lines(findings: list[Finding], scope: str) -> Iterator[str]:
    for finding in sorted(findings, key=lambda finding: finding.location or ()):
        where = f"{finding.location}: " if finding.location else ""
        yield printable(f"{where}{finding.severity}: {finding.code}")
        yield from wrapped(f"{finding.workload}: {finding.message}", "  ", "  ")
        yield ""
    yield summary(findings, scope)
