"""A history as CSV: a row for each workload and time, or a column for each workload."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ebb.inputs.files.history.cells import Cell, is_number, is_time, numbers, times
from ebb.inputs.files.history.headings import (
    TIME,
    count_column,
    first_word,
    label_columns,
    time_columns,
)
from ebb.inputs.files.history.names import KIND_BY_LABEL, named, named_by_labels
from ebb.model.refs import Ref

_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "undefined")
_MAX_TITLE_ROWS = 50

_Row = tuple[int, list[str]]


class Sample(NamedTuple):
    """One workload's replica count at one time."""

    where: str
    name: Ref
    at: float
    replicas: float


def table_samples(text: str, day_first: bool | None) -> tuple[list[Sample], dict[Ref, str]]:
    """Also the columns that hold text, each with its first. Raises ValueError with the line."""
    header, rows = _table(text)
    clock = time_columns(header)
    stamps = [Cell(line, " ".join(cells[column] for column in clock)) for line, cells in rows]
    moments = times(stamps, day_first)
    for column in (n for n, heading in enumerate(header) if heading == header[clock[0]]):
        for line, cells in rows:
            if cells[column] not in ("", cells[clock[0]]):
                raise ValueError(f"line {line} has two times. Export the series joined by time")
    filled = {
        column: [Cell(line, cells[column]) for line, cells in rows if _has_value(cells[column])]
        for column, heading in enumerate(header)
        if heading and first_word(heading) not in TIME
    }
    numeric = {
        column for column, cells in filled.items() if all(is_number(cell.text) for cell in cells)
    }
    labels = label_columns(header, numeric)
    found, with_text = [], {}
    if KIND_BY_LABEL.keys().isdisjoint(labels):
        names = {
            column: named(header[column]) for column in filled if column not in labels.values()
        }
        for column in sorted(names.keys() - numeric):
            first = next(cell for cell in filled[column] if not is_number(cell.text))
            with_text[names.pop(column)] = f"{first} is not a count of replicas"
    else:
        names = {count_column(header, numeric): Ref("", "", "")}
    for (line, cells), at in zip(rows, moments, strict=True):
        stated = {label: cells[column] for label, column in labels.items()}
        for column, heading in names.items():
            name = heading if heading.name else named_by_labels(stated)
            if name is None:
                raise ValueError(f"line {line} names no workload")
            if not name.namespace and "namespace" in stated:
                name = name._replace(namespace=stated["namespace"].lower())
            if _has_value(cells[column]):
                found.append((Cell(line, cells[column]), name, at))
    counts = zip(found, numbers([cell for cell, _, _ in found]), strict=True)
    return [Sample(f"line {cell.line}", name, at, n) for (cell, name, at), n in counts], with_text


def _has_value(text: str) -> bool:
    return text.lower() not in _NO_VALUE


def _table(text: str) -> tuple[list[str], list[_Row]]:
    early = {
        delimiter: list(islice(_rows(text, delimiter), _MAX_TITLE_ROWS)) for delimiter in ",;\t|"
    }
    for find in (_headed_time, _above_times):
        # The widest wins, as a title may start like a header.
        candidates = [
            (sum(map(bool, header)), line, delimiter, header, cells)
            for delimiter, rows in early.items()
            for (line, cells), header in find(rows)
        ]
        width, _, delimiter, header, written = max(candidates, default=(0, 0, "", [], []))
        if width >= 2:
            break
    else:
        raise ValueError(
            "no row is a header. A history has the columns time, workload and replicas, or time "
            "and one for each workload"
        )
    rows, clock, has_begun = [], time_columns(header)[0], False
    for line, cells in _rows(text, delimiter):
        if cells == written:
            has_begun = True
        elif not has_begun:
            if len(cells) > clock and is_time(cells[clock]) and any(map(is_number, cells)):
                raise ValueError(f"line {line} has counts above the header. Keep one table")
        elif not cells[0].startswith("#"):
            if any(cells[len(header) :]):
                raise ValueError(
                    f"line {line} has {len(cells)} cells, and the header has {len(header)}. "
                    f"Put quotes around a value that holds {delimiter!r}"
                )
            rows.append((line, cells + [""] * (len(header) - len(cells))))
    return header, rows


def _headed_time(rows: list[_Row]) -> Iterator[tuple[_Row, list[str]]]:
    """A note such as `time to scale` makes no header of a row that has a time."""
    for line, cells in rows:
        if time_columns(cells) and not any(map(is_time, cells)):
            yield (line, cells), cells


def _above_times(rows: list[_Row]) -> Iterator[tuple[_Row, list[str]]]:
    """The row above the first time, whatever it calls that column, and with our word for it."""
    for number, (_, cells) in enumerate(rows):
        if (column := next((n for n, cell in enumerate(cells) if is_time(cell)), None)) is not None:
            if number and column < len(header := list(rows[number - 1][1])):
                is_split = re.match(r"\d\d?:\d\d", "".join(cells[column + 1 : column + 2]))
                words = ["date", "time"] if is_split else ["time"]
                header[column : column + len(words)] = words
                yield rows[number - 1], header
            return


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Without the blank ones."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from error
