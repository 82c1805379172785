"""Output that fits one screen, whatever the size of the cluster. `-o wide` has the rest."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable

from ebb.cli.output.console import say
from ebb.model.printable import printable
from ebb.model.reasons import Reason, counted

LINES, COLUMNS = 40, 100
_NARROWEST = 60
_MAX_WARNINGS = 3


def width() -> int:
    terminal = shutil.get_terminal_size().columns if sys.stdout.isatty() else COLUMNS
    return max(_NARROWEST, min(terminal, COLUMNS))


def wrapped(text: str, first: str = "", rest: str = "", most: int | None = None) -> list[str]:
    """`first` is the prefix of the first line, and `rest` is the prefix of the others."""
    return textwrap.wrap(
        printable(text),
        width(),
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        max_lines=most,
        placeholder=" ...",
    )


def clipped(text: str, most: int) -> str:
    """Both ends stay, since names often differ only in their last characters."""
    text, half = printable(text), (most - 3) // 2
    return text if len(text) <= most else f"{text[: most - 3 - half]}...{text[-half:]}"


def brief_warnings(warnings: Iterable[Reason]) -> list[str]:
    """One warning of each code comes first, so that many of one code do not hide the others."""
    by_code: dict[str, list[Reason]] = {}
    for warning in warnings:
        by_code.setdefault(warning.code, []).append(warning)
    ranked = [(place, warning) for alike in by_code.values() for place, warning in enumerate(alike)]
    every = [warning for _, warning in sorted(ranked, key=lambda pair: pair[0])]
    lines = [
        line
        for warning in every[:_MAX_WARNINGS]
        for line in wrapped(warning.message, "warning: ", "  ", 2)
    ]
    if more := len(every[_MAX_WARNINGS:]):
        lines.append(f"warning: -o wide shows {counted(more, 'more warning')}")
    return lines


def print_screen(lines_within: Callable[[int], Iterable[str]], warnings: Iterable[Reason]) -> None:
    """`lines_within` is told how many lines the warnings leave."""
    said = brief_warnings(warnings)
    print("\n".join(line.rstrip() for line in lines_within(LINES - len(said))), flush=True)
    for line in said:
        say(line)
