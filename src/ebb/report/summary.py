"""The figures of one period. The table, the JSON, the page and the metrics all show these."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ebb.model.reasons import Code, Reason, counted
from ebb.model.times import format_span, format_time
from ebb.model.workload_kinds import traits_of
from ebb.report.comparison import Comparison, compare
from ebb.report.record import DAY_SECONDS, UNNAMED, DailyRecord, Day, Impact, Latest, sum_of

WEEK_SECONDS = 7 * DAY_SECONDS
CURRENT_SECONDS = 150
"""A running controller writes at least once a minute."""


class WorkloadImpact(NamedTuple):
    """What happened to one workload."""

    name: str
    total: Impact
    by_cause: dict[str, Impact]

    @property
    def can_be_short(self) -> bool:
        """Only a kind with a replica count says how many pods it wants."""
        return self.name == UNNAMED or traits_of(self.name.partition("/")[0]).has_replicas


@dataclass
class Summary:
    """Each sum covers the observed time between `start` and `end`, and no other."""

    latest: Latest | None
    is_current: bool
    start: float
    end: float
    begins_early: bool
    """It begins before the time that was asked for, since a day cannot be split."""
    days: list[Day]
    comparison: Comparison
    nodes: Counter[str]
    causes: dict[str, Impact]
    workloads: list[WorkloadImpact]
    """The one that was short for longest comes first."""
    warnings: list[Reason]

    @property
    def observed_seconds(self) -> float:
        return sum(day.seconds for day in self.days)

    @property
    def total(self) -> Impact:
        return sum_of(self.causes.values())

    def by_currency(self) -> dict[str, list[Day]]:
        found = defaultdict(list)
        for day in self.days:
            found[day.prices.currency].append(day)
        return found

    def by_date(self) -> Iterator[tuple[int, Day | None]]:
        """With the day's number. None stands for a day of which nothing was observed."""
        previous = int(self.start // DAY_SECONDS) - 1
        for day in self.days:
            for number in range(previous + 1, day.number):
                yield number, None
            yield day.number, day
            previous = day.number


def summarise(record: DailyRecord, now: float, seconds: float) -> Summary:
    """The period takes in the whole of the day in which it begins."""
    head = record.head
    midnight = (now - seconds) // DAY_SECONDS * DAY_SECONDS
    asked_from = max(midnight, head.kept_from)
    days = [day for day in record.days if day.first >= asked_from]
    # A gap at the start counts as one only if the record had begun by then.
    start = days[0].first if days and days[0] is record.days[0] else asked_from
    nodes: Counter[str] = Counter()
    causes: defaultdict[str, Impact] = defaultdict(Impact)
    by_workload: defaultdict[str, defaultdict[str, Impact]] = defaultdict(
        lambda: defaultdict(Impact)
    )
    for day in days:
        nodes.update(day.nodes)
        for workload, by_cause in day.disruptions.items():
            for cause, impact in by_cause.items():
                causes[cause].add(impact)
                by_workload[workload][cause].add(impact)
    workloads = [
        WorkloadImpact(name, sum_of(by_cause.values()), _most_pods_first(by_cause))
        for name, by_cause in by_workload.items()
    ]
    workloads.sort(key=lambda it: (it.name == UNNAMED, -it.total.seconds, -it.total.pods, it.name))
    summary = Summary(
        head.latest,
        bool(head.latest and now - head.latest.at < CURRENT_SECONDS),
        start,
        max((day.last for day in days), default=start),
        start < now - seconds,
        days,
        compare(record.days, days),
        nodes,
        _most_pods_first(causes),
        workloads,
        [],
    )
    summary.warnings += _warnings(record, summary, now - seconds)
    return summary


def _most_pods_first(by_cause: Mapping[str, Impact]) -> dict[str, Impact]:
    return dict(sorted(by_cause.items(), key=lambda entry: (-entry[1].pods, entry[0])))


def _warnings(record: DailyRecord, summary: Summary, asked_from: float) -> Iterator[Reason]:
    if record.head.damaged_at and record.head.damaged_at >= min(summary.start, asked_from):
        when = format_time(record.head.damaged_at)
        message = f"a part of the record could not be read at {when}, and is missing from it"
        yield Reason(Code.RECORD_DAMAGED, message)
    if summary.latest and not summary.is_current:
        message = f"no controller has added to the record since {format_time(summary.latest.at)}"
        yield Reason(Code.NOT_RUNNING, message)
    if not summary.days:
        message = (
            "nothing was recorded in this period. `ebb run` keeps the record, also as a dry run"
        )
        yield Reason(Code.NO_RECORD, message)
        return
    length = summary.end - summary.start
    if summary.start > asked_from:
        message = f"the record reaches back only to {format_time(summary.start)}"
        yield Reason(Code.RECORD_SHORTER, f"{message}, so this covers {format_span(length)}")
    if (missing := length - summary.observed_seconds) >= 1:
        message = f"{format_span(missing)} of this period was not observed, and is in no figure"
        yield Reason(Code.NOT_OBSERVED, message)
    if summary.workloads and (last := summary.workloads[-1]).name == UNNAMED:
        message = (
            f"the record had no room to name the workloads of {counted(last.total.pods, 'pod')}. "
            "The totals have them, but a named workload's figures may be too low"
        )
        yield Reason(Code.NAMES_LEFT_OUT, message)
