"""The page of `ebb status --html`. It has no script, and needs no network."""

from pathlib import Path
from typing import NamedTuple

import jinja2

from ebb import __version__
from ebb.cli.commands.status import period_wording as wording
from ebb.cli.output.console import say
from ebb.errors import InputError
from ebb.report.record import DAY_SECONDS
from ebb.report.summary import Summary

_MOST_WORKLOADS = 100


class Bar(NamedTuple):
    """Beside a row of a table. `share` is of the longest bar."""

    share: float
    paint: str


def write_period_page(path: Path, summary: Summary) -> None:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(__package__, "."), jinja2.PackageLoader("ebb.cli.html", "assets")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("period_page.html").render(
        summary=summary,
        wording=wording,
        version=__version__,
        workloads=wording.workload_table(summary, _MOST_WORKLOADS),
        day_bars=_day_bars(summary),
        side_bars=_side_bars(summary),
    )
    try:
        path.write_text(text, encoding="utf-8", errors="xmlcharrefreplace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    say(f"Wrote {path}")


def _day_bars(summary: Summary) -> list[Bar]:
    """A day that was seen only in part is pale, so that its short bar is not read as a saving."""
    dearest = max((day.cost for day in summary.days), default=0)
    if not dearest or len(summary.by_currency()) > 1:
        return []
    bars = []
    for _, day in summary.by_date():
        if day is None:
            bars.append(Bar(0, ""))
            continue
        paint = "before" if day.is_dry_run else "after"
        is_whole = day.seconds > 0.99 * DAY_SECONDS
        bars.append(Bar(day.cost / dearest, paint if is_whole else f"{paint} partial"))
    return bars


def _side_bars(summary: Summary) -> list[Bar]:
    """Only for a fair comparison. Two bars would claim a saving by themselves."""
    if (saved := summary.comparison.saved) is None:
        return []
    longest = max(1, 1 - saved)
    return [Bar(1 / longest, "before"), Bar((1 - saved) / longest, "after")]
