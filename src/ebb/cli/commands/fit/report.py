"""What `ebb fit` prints."""

from collections import Counter
from collections.abc import Iterator

from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, message_lines, reasons_data
from ebb.model.printable import printable
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.scheduling.fit import NodeFit, Verdict

_ORDER = (Verdict.FITS, Verdict.UNKNOWN, Verdict.NO)


def print_fit(form: str, subject: str, results: list[NodeFit], warnings: list[Reason]) -> None:
    top = max((fit.score for fit in results if fit.score is not None), default=None)
    likely = [fit.node for fit in results if top is not None and fit.score == top]
    data = {
        "subject": subject,
        "nodes": [
            {
                "node": fit.node,
                "verdict": fit.verdict.value,
                "reasons": reasons_data(fit.reasons),
                "score": fit.score,
            }
            for fit in results
        ],
        "likely": likely,
    }
    gaps = dict.fromkeys(r for fit in results for r in fit.reasons if r.code == Code.MISSING_INPUT)
    emit(form, data, [*warnings, *gaps], lambda: _for_people(subject, results, likely))


def _for_people(subject: str, results: list[NodeFit], likely: list[str]) -> Iterator[str]:
    counts = Counter(result.verdict for result in results)
    summary = (
        f"{printable(subject)} fits on {counts[Verdict.FITS]} of {counted(len(results), 'node')}"
    )
    if counts[Verdict.UNKNOWN]:
        summary += f", and ebb cannot tell for {counts[Verdict.UNKNOWN]}"
    if likely:
        names = printable(listed(likely))
        summary += f".\nThe scheduler would pick {'one of ' if likely[1:] else ''}{names}"
    yield f"{summary}.\n"
    ordered = sorted(results, key=lambda fit: (_ORDER.index(fit.verdict), -(fit.score or 0)))
    rows = [
        (node, verdict, "" if score is None else str(score), message_lines(reasons))
        for node, verdict, reasons, score in ordered
    ]
    yield columns(("NODE", "VERDICT", "SCORE", "WHY"), rows)
