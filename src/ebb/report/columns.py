"""Plain aligned columns, for lists that may run to a hundred thousand rows."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

_NARROWEST_TEXT = 40


def columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The last column is prose. It may have several lines, and on a terminal it wraps."""
    every = [headers, *rows]
    widths = [max(len(row[index]) for row in every) + 2 for index in range(len(headers) - 1)]
    indent = sum(widths)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    lines = []
    for *cells, prose in every:
        parts = prose.split("\n")
        if room >= _NARROWEST_TEXT:
            wrap = textwrap.TextWrapper(room, subsequent_indent="  ", break_on_hyphens=False).wrap
            parts = [
                line for part in parts for line in (wrap(part) if len(part) > room else [part])
            ]
        lines.append("".join(map(str.ljust, cells, widths)) + parts[0])
        lines += (" " * indent + part for part in parts[1:])
    return "\n".join(lines)
