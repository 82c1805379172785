"""What `kubectl cluster-info dump` prints besides its lists of objects."""

import re

from ebb.errors import InputError

# The oldest versions name a pod here, and later ones a container of a pod.
_START_LINE = re.compile(rb"==== START logs for ([^\n\"]{1,1000}) ====\r?\n")
_LAST_LINE = re.compile(rb"(?<![^\n])Cluster info dumped to [^\n]*\s*\Z")


def without_logs(data: bytes, name: str) -> bytes:
    """Their line breaks stay, so that an error's line number is still right."""
    parts, position = [], 0
    for start in _START_LINE.finditer(data):
        # Unless it begins a line, it is quoted by a log or by an object.
        if start.start() < position or data[start.start() - 1 : start.start()] not in b"\n":
            continue
        # kubectl adds no line break to a log that lacks its last one.
        marker = b"==== END logs for " + start[1] + b" ===="
        if (end := data.find(marker, start.end())) < 0:
            line = data.count(b"\n", 0, start.start()) + 1
            raise InputError(f"{name}: line {line}: this log has no end, so the dump is cut short")
        parts += [data[position : start.start()], b"\n" * data.count(b"\n", start.start(), end)]
        position = end + len(marker)
    last_line = _LAST_LINE.search(data, max(position, len(data) - 4096))
    return b"".join([*parts, data[position : last_line.start() if last_line else None]])
