"""Findings as SARIF 2.1.0, which code review tools show beside the lines."""

from pathlib import Path
from urllib.parse import quote

from ebb import __version__
from ebb.advice.check.findings import Finding, Severity
from ebb.cli.output.console import print_data
from ebb.model.location import STDIN, Location
from ebb.model.reasons import Reason

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def print_sarif(findings: list[Finding], warnings: list[Reason], files: list[str]) -> None:
    """Review tools want a file for each result, so the cluster's findings name the first one."""
    first = Location(STDIN if files[0] == "-" else files[0], 1) if files else None
    rules = [
        {"id": code, "shortDescription": {"text": code.replace("-", " ").capitalize()}}
        for code in sorted({finding.code for finding in findings})
    ]
    notes = [{"level": "warning", "message": {"text": warning.message}} for warning in warnings]
    run = {
        "tool": {"driver": {"name": "ebb", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": [_result(finding, finding.location or first) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    print_data("json", {"$schema": schema, "version": "2.1.0", "runs": [run]})


def _result(finding: Finding, location: Location | None) -> dict[str, object]:
    text = f"{finding.workload}: {finding.message}"
    place: dict[str, object] = {
        "logicalLocations": [{"fullyQualifiedName": str(finding.workload), "kind": "resource"}]
    }
    if location:
        # A reviewer cannot open a pipe, and Helm does not say which line of a template made a line.
        if location.file == STDIN and location.template:
            text += f" (line {location.line} of Helm's output)"
            location = Location(location.template, 1)
        place["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(Path(location.file))},
            "region": {"startLine": location.line},
        }
    return {
        "ruleId": finding.code,
        "level": _LEVELS[finding.severity],
        "message": {"text": text},
        "locations": [place],
    }


def _uri(path: Path) -> str:
    """Relative to the working folder where it can be, which in CI is the repository's root."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix())
