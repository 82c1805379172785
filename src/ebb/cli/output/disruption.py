"""What the commands that evict say of their work."""

from collections.abc import Iterable
from typing import Any

from ebb.actions.disruption.result import DisruptionResult
from ebb.cli.output.console import reasons_data, say
from ebb.model.printable import printable_lines
from ebb.model.reasons import Code
from ebb.moves.commands import Move


def outcome_data(result: DisruptionResult | None, dry_run: bool) -> dict[str, Any]:
    result = result or DisruptionResult()
    return {
        "dryRun": dry_run,
        "evicted": [
            {
                "pod": eviction.pod.key,
                "node": eviction.pod.node_name,
                "how": eviction.how.value,
                "replacement": eviction.replacement.key if eviction.replacement else None,
                "to": (eviction.replacement.node_name or None) if eviction.replacement else None,
            }
            for eviction in result.evictions
        ],
        "undone": [{"pod": pod.key, "why": why} for pod, why in result.undone],
        "stopped": reasons_data([result.stopped])[0] if result.stopped else None,
    }


def goes_down(move: Move) -> bool:
    return any(warning.code == Code.GOES_DOWN for warning in move.warnings)


def show_beforehand(form: str, lines: Iterable[str]) -> None:
    """Shows the plan before the question. With JSON or YAML on stdout, it goes to stderr."""
    for line in lines:
        if form in ("table", "wide"):
            print(printable_lines(line), flush=True)
        else:
            for part in line.split("\n"):
                say(part)
