"""RFC 3339 times and Go durations, as seconds."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1)
_FIRST_SECOND = (datetime.min - _EPOCH).total_seconds()
_LAST_SECOND = (datetime.max.replace(microsecond=0) - _EPOCH).total_seconds()
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DAY = 86400
_PART = re.compile(r"([0-9]{1,19}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h|d)")
_DURATION = re.compile(rf"\+?(?:{_PART.pattern})+")


@lru_cache(maxsize=256)
def parse_time(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def format_time(seconds: float) -> str:
    """RFC 3339 has the years 1 to 9999. A time beyond them becomes the nearest that it has."""
    moment = _EPOCH + timedelta(seconds=min(max(seconds, _FIRST_SECOND), _LAST_SECOND))
    return moment.isoformat(timespec="seconds") + "Z"


def parse_duration(text: str, takes_days: bool = False) -> float | None:
    """A Go duration that is not negative, in seconds. Go has no days; ebb's own flags do."""
    if len(text) > 64 or not _DURATION.fullmatch(text) or ("d" in text and not takes_days):
        return None
    return sum(float(number) * _SECONDS.get(unit, _DAY) for number, unit in _PART.findall(text))


def format_micro_time(seconds: float) -> str:
    """As Leases and Events have it, with exactly six fractional digits."""
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(timespec="microseconds") + "Z"


def format_span(seconds: float) -> str:
    """In its two largest units, as 6d 23h, 1h 5m or 42s."""
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", _DAY), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"
