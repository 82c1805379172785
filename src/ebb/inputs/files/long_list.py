"""Cuts a long, indented JSON List into runs of items, without a pass over all of it.

A JSON string holds no raw newline, so a line that closes an object at the items' own indentation
ends an item. Each run is still parsed in full, so an odd layout can fail, but never be misread.
"""

import mmap
import re
from collections.abc import Iterator
from typing import NamedTuple

Text = bytes | mmap.mmap

LONG = 4 << 20
_RUN = 256 << 10
_ENDS = 4096
_HUGE_PAGE = 2 << 20
_OPENING = re.compile(rb'\A\{(\r?\n)(?:( +)"[^\n{\[]*\n)*( +)"items": \[\r?\n(\3\3)\{')


class LongList(NamedTuple):
    """A large JSON List, and where its items begin and end."""

    text: Text
    first: int
    last: int
    boundary: bytes

    @property
    def envelope(self) -> bytes:
        """The List with no items."""
        return self.text[: self.first] + self.text[self.last :]

    def runs(self) -> Iterator[tuple[bytes, int]]:
        """Each run as a JSON array, with the position of its end."""
        start = self.first
        while start < self.last:
            found = self.text.find(self.boundary, start + _RUN, self.last)
            end = self.last if found < 0 else found + len(self.boundary) - 1
            yield b"".join((b"[", memoryview(self.text)[start:end], b"]")), end
            if isinstance(self.text, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                # A page fault maps its neighbours too, so some released pages have come back.
                page = max(0, start - start % _HUGE_PAGE - _HUGE_PAGE)
                self.text.madvise(mmap.MADV_DONTNEED, page, end - page)
            start = end + 1


def as_long_list(text: Text) -> LongList | None:
    opening = _OPENING.match(text[:_ENDS]) if len(text) >= LONG else None
    if opening is None:
        return None
    closing = b"\n" + opening[4] + b"}"
    last = text.rfind(closing + opening[1] + opening[3] + b"]", len(text) - _ENDS)
    if last < 0:
        return None
    return LongList(text, opening.end() - 1, last + len(closing), closing + b",")
