"""Why ebb decided what it did."""

from typing import NamedTuple


class Reason(NamedTuple):
    """A reason or a warning. Codes are stable; messages are not."""

    code: str
    message: str
    objects: tuple[str, ...] = ()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int = 5) -> str:
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"
