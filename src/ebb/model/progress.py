"""How long work says where it is, without knowing of terminals."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""What is being done, how much of it is done, and how much there is (0 if unknown)."""


def no_progress(doing: str, done: int, total: int) -> None:
    """For callers that show none."""
