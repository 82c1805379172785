"""Results go to stdout, and all else to stderr. Names from the cluster are always plain text."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
import yaml
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from ebb.model.printable import printable, printable_json, printable_lines
from ebb.model.reasons import Reason

_PIPED_WIDTH = 200


def console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[Reason]) -> None:
    for warning in warnings:
        say(f"warning: {warning.message}")


def message_lines(reasons: Iterable[Reason]) -> str:
    return "\n".join(printable(reason.message) for reason in reasons)


class _Table(Table):
    def add_row(self, *cells: RenderableType | None, **options: Any) -> None:
        """Escapes before the columns are measured."""
        super().add_row(*map(_printable_cell, cells), **options)


def _printable_cell(cell: RenderableType | None) -> RenderableType | None:
    if isinstance(cell, Text) and printable(cell.plain) != cell.plain:
        return Text(printable(cell.plain), cell.style)
    return printable(cell) if isinstance(cell, str) else cell


def table(*headers: str, right: Iterable[str] = ()) -> Table:
    result = _Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        result.add_column(header, justify="right" if header in right else "left", overflow="fold")
    return result


def reasons_data(reasons: Iterable[Reason]) -> list[dict[str, Any]]:
    return [
        {"code": str(code), "message": message, "objects": list(objects)}
        for code, message, objects in reasons
    ]


def emit(
    form: str,
    data: Mapping[str, Any],
    warnings: Iterable[Reason],
    for_people: Callable[[], Iterable[RenderableType]],
) -> None:
    if form in ("table", "wide"):
        for part in for_people():
            text = printable_lines(part) if isinstance(part, str) else _drawn(part)
            print("\n".join(line.rstrip() for line in text.split("\n")), flush=True)
        for warning in warnings:
            line = Text.assemble(("warning: ", "yellow"), printable(warning.message))
            console(stderr=True).print(line, soft_wrap=True)
        return
    print_data(form, {**data, "warnings": reasons_data(warnings)})


def _drawn(part: RenderableType) -> str:
    out = console()
    with out.capture() as drawn:
        segments = out.render(part)
        out.print(Segments(Segment(printable_lines(text), style) for text, style, _ in segments))
    return drawn.get().removesuffix("\n")


def print_data(form: str, data: Mapping[str, Any]) -> None:
    if form == "json":
        print(msgspec.json.format(printable_json(msgspec.json.encode(data)), indent=2).decode())
    else:
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        yaml.dump(data, sys.stdout, Dumper=dumper, sort_keys=False, width=_PIPED_WIDTH)
