"""A budget's schedule, as Karpenter's parser (robfig/cron v3) reads it.

It differs from other crons. There is no weekday 7, and no L or #. A day must match both day fields
only if one of them is a plain star, so `*/2` counts as a list of days.
"""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_YEARS_SEARCHED = 5


class _Field(NamedTuple):
    values: list[int]
    is_star: bool


class Schedule:
    """In UTC. It raises ValueError for a text that Karpenter refuses."""

    def __init__(self, text: str) -> None:
        minute, hour, day, month, weekday = _DESCRIPTORS.get(text.strip(), text).split()
        self._minutes = _field(minute, 0, 59)
        self._hours = _field(hour, 0, 23)
        self._days = _field(day, 1, 31)
        self._months = _field(month, 1, 12, _MONTHS)
        self._weekdays = _field(weekday, 0, 6, _WEEKDAYS)

    def next_after(self, moment: float) -> float | None:
        """None if it never comes, as on 30 February."""
        day = datetime.fromtimestamp(moment, UTC).date()
        last_year = day.year + _YEARS_SEARCHED
        while day.year <= last_year:
            if self._is_on(day):
                hits = (
                    datetime.combine(day, time(hour, minute), UTC).timestamp()
                    for hour in self._hours.values
                    for minute in self._minutes.values
                )
                if later := [hit for hit in hits if hit > moment]:
                    return later[0]
            day += timedelta(days=1)
        return None

    def _is_on(self, day: date) -> bool:
        if day.month not in self._months.values:
            return False
        by_date = day.day in self._days.values
        by_weekday = day.isoweekday() % 7 in self._weekdays.values
        if self._days.is_star or self._weekdays.is_star:
            return by_date and by_weekday
        return by_date or by_weekday


def _field(text: str, least: int, most: int, names: tuple[str, ...] = ()) -> _Field:
    def value(word: str) -> int:
        return least + names.index(word.lower()) if word.lower() in names else _number(word)

    values: set[int] = set()
    is_star = False
    for item in filter(None, text.split(",")):
        span, has_step, stated_step = item.partition("/")
        low, has_end, high = span.partition("-")
        step = _number(stated_step) if has_step else 1
        if low in ("*", "?"):
            first, last = least, most
            is_star |= step == 1
        elif has_end:
            first, last = value(low), value(high)
        else:
            first, last = value(low), most if has_step else value(low)
        if not (least <= first <= last <= most and step):
            raise ValueError(f"{item!r} is out of range")
        values.update(range(first, last + 1, step))
    return _Field(sorted(values), is_star)


def _number(word: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", word):
        raise ValueError(f"{word!r} is no number")
    return int(word)
