"""One number from a pod's reply, with bounds on the memory and the time that it can take."""

import math
import re

from prometheus_client.parser import text_string_to_metric_families

from ebb.model.pod_endpoints import Answer

MAX_REPLY_BYTES = 4 << 20
MAX_KEPT_BYTES = 64 << 10


class NoAnswer(Exception):
    """It carries none of the reply's text."""

    def __init__(self, why: Answer) -> None:
        self.why = why


class Reply:
    """Takes a body as it arrives. With a `metric`, it keeps only the lines of those series."""

    def __init__(
        self, metric: str | None, most: int = MAX_REPLY_BYTES, most_kept: int = MAX_KEPT_BYTES
    ) -> None:
        self.most, self._most_kept = most, most_kept
        self._series = metric and re.compile(rb"\n[ \t]*%b[ \t{].*" % re.escape(metric.encode()))
        self._size = 0
        self._kept = bytearray()
        self._last_line = b"\n"

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._series:
            text = self._last_line + chunk
            end = text.rindex(b"\n")
            self._kept += b"".join(self._series.findall(text, 0, end))
            self._last_line = text[end:]
        else:
            self._kept += chunk
        kept = max(len(self._kept), len(self._last_line))
        if self._size > self.most or kept > self._most_kept:
            raise NoAnswer(Answer.TOO_LARGE)

    def finish(self) -> bytes:
        if self._series:
            self.add(b"\n")
        return bytes(self._kept)


def parse_load(text: bytes, metric: str | None) -> float | None:
    """The sum of the series that a `Reply` has kept, or a bare number. None with no series."""
    if metric:
        families = text_string_to_metric_families(text.decode())
        values = [float(sample.value) for family in families for sample in family.samples]
    else:
        values = [float(text)]
    if not 0 <= (load := sum(values)) < math.inf:
        raise ValueError("no load")
    return load if values else None
