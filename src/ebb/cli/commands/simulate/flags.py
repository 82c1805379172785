"""The flags that say what is simulated."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from ebb.errors import InputError
from ebb.model.times import parse_duration

_LONGEST_DAYS = 92


class Consolidate(StrEnum):
    """The values of --consolidate."""

    WHEN_EMPTY = "when-empty"
    WHEN_UNDERUSED = "when-underused"
    WHEN_POSSIBLE = "when-possible"


class Scoring(StrEnum):
    """The values of --scoring."""

    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"


class DateOrder(StrEnum):
    """The values of --date-order."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


Scenario = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Start from no cluster, but from a scenario file or from daily, spiky, bursts, "
        "decline, mostly-static, small-static, mixed-sizes, mixed-prices, hostname-spread, "
        "rollouts or karpenter.",
    ),
]
History = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Replica counts through time, as CSV or a Prometheus range-query result. "
        "Without it, each HPA swings daily between its bounds.",
    ),
]
Prometheus = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="Read the last week's replica counts, and node prices, from Prometheus, Thanos or "
        "Mimir.",
    ),
]
PrometheusToken = Annotated[Path | None, Option(metavar="FILE", help="Holds its bearer token.")]
PrometheusCa = Annotated[Path | None, Option(metavar="FILE", help="Its certificate's authority.")]
PrometheusTenant = Annotated[str | None, Option(metavar="ID", help="Sent as X-Scope-OrgID.")]
PrometheusSelector = Annotated[
    str | None,
    Option(metavar="LABELS", help="Picks your cluster among several, such as cluster=prod."),
]
Dates = Annotated[DateOrder | None, Option(help="How the history means 01/02/2026.")]
Policies = Annotated[
    list[str] | None,
    Option(
        "--policy",
        metavar="NAME",
        help="Compare this with stock, or `all`. Repeatable.  "
        "[default: ebb's best, such as ebb-consolidate with only empty nodes removed]",
    ),
]
Recommend = Annotated[
    bool,
    Option(
        "--recommend",
        help="Try the autoscaler's settings without and with ebb, and say which to use.",
    ),
]
Consolidation = Annotated[
    Consolidate | None,
    Option(
        help="When the node autoscaler removes a node.  "
        "[default: as each pool is set, or when-empty]"
    ),
]
Threshold = Annotated[
    str | None,
    Option(
        metavar="SHARE",
        help="A node is underused at this share or less.  [default: its own, or 50%]",
    ),
]
RemovalDelay = Annotated[
    str | None,
    Option(
        metavar="SPAN",
        help="The autoscaler's wait before that.  [default: each pool's own, or 10m]",
    ),
]
StartUp = Annotated[str, Option(metavar="SPAN", help="How long a new node takes to be Ready.")]
Score = Annotated[
    Scoring | None, Option(help="How the scheduler scores free room.  [default: LeastAllocated]")
]
Rollouts = Annotated[
    float, Option(min=0, max=288, help="Rolling updates of each Deployment, on average.")
]
Duration = Annotated[
    str | None,
    Option(
        metavar="SPAN",
        help="The time that is measured.  [default: 1d, the history's, or 7d from Prometheus]",
    ),
]
WarmUp = Annotated[
    str | None,
    Option(metavar="SPAN", help="The time before that.  [default: 1d, or 0 with a history]"),
]
Step = Annotated[
    str | None,
    Option(
        metavar="SPAN",
        help="How often replica counts change.  [default: 5m, or longer in a first answer]",
    ),
]
Seeds = Annotated[
    int | None,
    Option(
        min=1,
        max=100,
        help="Play the whole cluster in full, this many times.  "
        "[default: a quick first answer, or 3 if the cluster is tiny or a scenario]",
    ),
]
Seed = Annotated[int, Option(min=0, max=2**31, help="The first run's seed.")]
Jobs = Annotated[int | None, Option(min=1, help="Runs at once.  [default: one for each core]")]


def parse_span(text: str, flag: str, least: float = 0) -> float:
    """Returns the span in seconds."""
    seconds = 0 if text == "0" else parse_duration(text, takes_days=True)
    if seconds is None:
        raise InputError(f"{flag} takes a span such as 90s, 10m, 1h30m or 2d, not {text!r}")
    if not least <= seconds <= _LONGEST_DAYS * 86400:
        raise InputError(f"{flag} takes from {least:g}s to {_LONGEST_DAYS}d, not {text}")
    return seconds
