"""Plain aligned columns, for lists that may run to a hundred thousand rows."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

from ebb.model.printable import printable, printable_lines

_NARROWEST_TEXT = 40


def columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The last column is prose. It may have several lines, and on a terminal it wraps.

    A caller that joins those lines makes each `printable` first, as `message_lines` does.
    """
    every = [[*map(printable, row[:-1]), printable_lines(row[-1])] for row in (headers, *rows)]
    widths = [max(len(row[index]) for row in every) + 2 for index in range(len(headers) - 1)]
    indent = sum(widths)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    # Where the other columns leave too little room, the prose goes below them.
    is_beside = width - indent >= _NARROWEST_TEXT
    margin = indent if is_beside else 4
    wrap = textwrap.TextWrapper(
        max(width - margin, 20),
        subsequent_indent="  ",
        break_on_hyphens=False,
        break_long_words=False,
    ).wrap
    lines = []
    for number, (*cells, prose) in enumerate(every):
        parts = [
            line
            for part in prose.split("\n")
            for line in (wrap(part) if len(part) > width - margin else [part])
        ]
        is_heading = number == 0
        beside = parts.pop(0) if is_beside or is_heading else ""
        lines.append("".join(map(str.ljust, cells, widths)) + beside)
        lines += (" " * margin + part for part in parts if part)
    return "\n".join(lines)


def at_most(lines: list[str], most: int | None, hint: str = "") -> list[str]:
    """One line more is shown too, since saying that it is left out would take as much room."""
    if most is None or len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"and {len(lines) - most} more{hint}"]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """One line for each row."""
    every = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*every, strict=True)]
    return ["".join(map(str.ljust, row, widths)).rstrip() for row in every]
