"""Adds what a replica saw to the record.

Every replica writes, since a dry run has no leader and any one may crash. The record knows which
time and which events it has already, so a second replica or a repeated write adds nothing twice.
"""

from collections.abc import Iterable, Iterator

from ebb.report.causes import NodeChange
from ebb.report.observer import Event, Span
from ebb.report.record import DAY_SECONDS, DailyRecord, Day, Impact, Prices

_Stretch = tuple[float, float]


def merge(
    record: DailyRecord,
    spans: Iterable[Span],
    events: Iterable[Event],
    prices: Prices,
    is_dry_run: bool,
) -> None:
    """`prices` are the replica's present ones."""
    head, turn = record.head, _turn(record, is_dry_run)
    days = {(day.number, day.turn, day.is_dry_run, day.prices): day for day in record.days}

    def day_at(at: float, prices: Prices) -> Day:
        key = int(at // DAY_SECONDS), turn, is_dry_run, prices
        return days.setdefault(key, Day(at, at, prices, is_dry_run, turn))

    for span in spans:
        for stretch in _uncovered(head.covered, span.start, span.end):
            for start, end in _by_day(*stretch):
                _add_span(day_at(start, span.fleet.prices), span, start, end)
        head.covered = _joined([*head.covered, (span.start, span.end)])
    for event in events:
        if event.key in head.counted or event.at <= head.forgotten_until:
            continue
        head.counted[event.key] = int(event.at)
        day = day_at(event.at, prices)
        if isinstance(event.what, NodeChange):
            day.nodes[event.what.value] = day.nodes.get(event.what, 0) + 1
        else:
            day.impact(event.workload, event.what.value).pods += 1
    record.days = sorted(days.values(), key=lambda day: day.first)


def _turn(record: DailyRecord, is_dry_run: bool) -> int:
    turn = max((day.turn for day in record.days), default=0)
    was_on = any(day.turn == turn and not day.is_dry_run for day in record.days)
    return turn + 1 if is_dry_run and was_on else turn


def _add_span(day: Day, span: Span, start: float, end: float) -> None:
    fleet, hours = span.fleet, (end - start) / 3600
    day.first, day.last = min(day.first, start), max(day.last, end)
    day.seconds += end - start
    day.node_hours += fleet.nodes * hours
    day.cost += fleet.cost * hours
    day.estimated_cost += fleet.estimated_cost * hours
    day.plain_cost += fleet.plain_cost * hours
    day.cpu_hours += span.cpus * hours
    day.gib_hours += span.gibibytes * hours
    for kind, (count, cost) in fleet.kinds.items():
        hours_before, cost_before = day.kinds.get(kind, (0, 0))
        day.kinds[kind] = hours_before + count * hours, cost_before + cost * hours
    for shortage in span.shortages:
        if (seconds := min(shortage.end, end) - max(shortage.start, start)) > 0:
            day.impact(shortage.workload, str(shortage.cause)).add(Impact(seconds=seconds))


def _uncovered(covered: list[_Stretch], start: float, end: float) -> Iterator[_Stretch]:
    for first, last in covered:
        if start < min(first, end):
            yield start, min(first, end)
        start = max(start, last)
    if start < end:
        yield start, end


def _by_day(start: float, end: float) -> Iterator[_Stretch]:
    while (midnight := (start // DAY_SECONDS + 1) * DAY_SECONDS) < end:
        yield start, midnight
        start = midnight
    yield start, end


def _joined(stretches: list[_Stretch]) -> list[_Stretch]:
    joined: list[_Stretch] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined
