"""Keeps the record small. It shares the 1 MiB of a ConfigMap, which every replica watches."""

from itertools import islice

import msgspec

from ebb.report.comparison import baselines
from ebb.report.record import DAY_SECONDS, UNNAMED, DailyRecord, Day, Head, totals

KEPT_DAYS = 92
MOST_BYTES = 256 << 10
_MOST_ROWS = 130
_MOST_BASELINES = 3
_MOST_COUNTED, _MOST_STRETCHES, _MOST_SHORT, _MOST_KINDS = 1000, 50, 100, 10
_NAMES_IN_A_DAY = (1000, 200, 50, 10, 0)


def trim(record: DailyRecord, now: float) -> None:
    """Names go before any sum does, and a baseline never ages out."""
    _trim_head(record.head)
    _drop_old_days(record, now)
    for day in record.days:
        dearest = sorted(day.kinds.items(), key=lambda entry: -entry[1][1])
        day.kinds = dict(dearest[:_MOST_KINDS])
    excess = _size(record.head) + sum(map(_size, record.days)) - MOST_BYTES
    for most in _NAMES_IN_A_DAY:
        for day in record.days:
            if excess > 0:
                excess -= _size(day)
                _drop_names(day, most)
                excess += _size(day)


def _size(part: Head | Day) -> int:
    return len(msgspec.json.encode(part)) + 1


def _trim_head(head: Head) -> None:
    if len(head.counted) > _MOST_COUNTED:
        # The times are rounded down, so all of that second is closed.
        last = sorted(head.counted.values())[-_MOST_COUNTED - 1]
        head.counted = {key: at for key, at in head.counted.items() if at > last}
        head.forgotten_until = max(head.forgotten_until, last + 0.999)
    if len(head.covered) > _MOST_STRETCHES:
        # Older gaps can then no longer be filled.
        (_, end), *later = head.covered[-_MOST_STRETCHES:]
        head.covered = [(0, end), *later]
    head.short = dict(islice(head.short.items(), _MOST_SHORT))


def _drop_old_days(record: DailyRecord, now: float) -> None:
    pinned = {id(day) for days in baselines(record.days)[:_MOST_BASELINES] for day in days}
    oldest = now // DAY_SECONDS - KEPT_DAYS
    recent = [day for day in record.days if day.number >= oldest and id(day) not in pinned]
    kept = pinned | {id(day) for day in recent[len(pinned) - _MOST_ROWS :]}
    dropped = [day for day in record.days if id(day) not in kept]
    record.head.aged_out = totals(dropped, record.head.aged_out)
    record.head.kept_from = max([record.head.kept_from, *(day.last for day in dropped)])
    record.days = [day for day in record.days if id(day) in kept]


def _drop_names(day: Day, most: int) -> None:
    """The workloads that were short for longest keep theirs, and then those with most pods."""

    def weight(workload: str) -> tuple[float, int]:
        impacts = day.disruptions[workload].values()
        return sum(each.seconds for each in impacts), sum(each.pods for each in impacts)

    named = sorted(day.disruptions.keys() - {UNNAMED})
    for workload in sorted(named, key=weight, reverse=True)[most:]:
        for cause, impact in day.disruptions.pop(workload).items():
            day.impact(UNNAMED, cause).add(impact)
