"""Times and numbers as spreadsheets spell them. The whole column decides what one cell means."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from dateutil import parser

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d),?")
_NUMBER = re.compile(r"[+-]?\d+(?:([.,])(\d+))?(?:[eE][+-]?\d+)?")
_SPACED = re.compile(r"(?<=\d)[\s'](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_ZONE_AND_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
# Numbers that can be a time: a spreadsheet's days, or Unix seconds or milliseconds.
_SECONDS_IN_UNIT = ((3e4, 8e4, 86400), (1e9, 1e10, 1), (1e12, 1e13, 0.001))
_A_LEAP_YEAR = datetime(2000, 1, 1)


class Cell(NamedTuple):
    """A cell's text, and its line in the file."""

    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.text[:60]!r}"


def is_number(text: str) -> bool:
    plain = _SPACED.sub("", text)
    return bool(_NUMBER.fullmatch(plain) or _GROUPED.fullmatch(plain))


def is_time(text: str) -> bool:
    """With a date. dateutil alone would also take `may` or `3rd`."""
    if sum(map(str.isdigit, text)) < 5 or len(text) > 60:
        return False
    try:
        return bool(times([Cell(0, text)], day_first=None))
    except ValueError:
        return False


def numbers(cells: Sequence[Cell]) -> list[float]:
    spelled = {_SPACED.sub("", cell.text): cell for cell in reversed(cells)}
    plain = (_NUMBER.fullmatch(text) for text in spelled if not _GROUPED.fullmatch(text))
    decimal_marks = {match[1] for match in plain if match and match[1]}
    values = {}
    for text, cell in sorted(spelled.items(), key=lambda spelling: spelling[1]):
        if grouped := _GROUPED.fullmatch(text):
            mark = grouped[1]
            if grouped[2] or text.count(mark) > 1 or (decimal_marks and mark not in decimal_marks):
                text = text.replace(mark, "")
            elif decimal_marks != {mark}:
                whole, fraction = text.replace(mark, ""), float(text.replace(",", "."))
                raise ValueError(
                    f"{cell} could be {whole} or {fraction:g}. "
                    "Save the counts as whole numbers, with no thousands separator"
                )
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"{cell} is not a count of replicas")
        values[_SPACED.sub("", cell.text)] = float(text.replace(",", "."))
    return [values[_SPACED.sub("", cell.text)] for cell in cells]


def times(cells: Sequence[Cell], day_first: bool | None) -> list[float]:
    """Seconds. It asks for the order of day and month only if their differences depend on it."""
    distinct = sorted({cell.text: cell for cell in reversed(cells)}.values())
    doubtful = [cell for cell in distinct if _DAY_AND_MONTH.match(cell.text)]
    orders = (True, False) if doubtful and day_first is None else (bool(day_first),)
    readings, errors = [], []
    for order in orders:
        clock, read = _Clock(order), {}
        try:
            for cell in distinct:
                read[cell.text] = clock.seconds(cell)
        except ValueError as error:
            errors.append((len(read), str(error)))
        else:
            first = min(read.values(), default=0)
            readings.append({text: moment - first for text, moment in read.items()})
    if not readings:
        raise ValueError(max(errors)[1])
    if readings[0] != readings[-1]:
        raise ValueError(
            f"{doubtful[0]} could have the day or the month first. "
            "Say which with --date-order day-first or month-first"
        )
    return [readings[0][cell.text] for cell in cells]


class _Clock:
    def __init__(self, day_first: bool) -> None:
        self._day_first = day_first
        self._unknown_zones: set[str] = set()

    def seconds(self, cell: Cell) -> float:
        text = cell.text
        if _NUMBER.fullmatch(text):
            value = float(text.replace(",", "."))
            if "e" in text.lower() and len(re.sub(r"\D", "", text.lower().partition("e")[0])) < 10:
                raise ValueError(f"{cell} has lost digits. Format the column as whole numbers")
            for least, most, unit in _SECONDS_IN_UNIT:
                if least <= value < most:
                    return round(value * unit)
            if not re.fullmatch(r"20\d{6}(\d{4}|\d{6})?", text):
                raise ValueError(f"{cell} is not a time. Write it as 2026-01-31 12:00")
        if date := _DAY_AND_MONTH.match(text):
            # dateutil would swap the two in just those cells where one order is impossible.
            day, month = (date[1], date[3]) if self._day_first else (date[3], date[1])
            text = f"{('20' + date[4])[-4:]}-{month:0>2}-{day:0>2}{text[date.end() :]}"
            if int(month) > 12:
                raise ValueError(f"{cell} has no month {month}")
        try:
            # dateutil reads GMT+1 as POSIX does, with the sign reversed.
            moment = parser.parse(
                _ZONE_AND_OFFSET.sub("", text), default=_A_LEAP_YEAR, tzinfos=self._zone
            )
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{cell} is not a time. Write it as 2026-01-31 12:00") from error
        if len(self._unknown_zones) > 1:
            zones = " and ".join(sorted(self._unknown_zones))
            raise ValueError(
                f"{cell}: the times are in {zones}. Write them in UTC, or with offsets"
            )
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def _zone(self, name: str | None, offset: int | None) -> tzinfo:
        if name and offset is None:
            self._unknown_zones.add(name)
        return timezone(timedelta(seconds=offset or 0))
