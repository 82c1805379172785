"""When memory is collected, and when it goes back to the system."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_SECONDS = 30
_M_ARENA_MAX = -8


@contextmanager
def collecting_once() -> Iterator[None]:
    """A large plan would set off a dozen full collections, and each halts the webhook."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        gc.collect(1)


async def trim_memory() -> None:
    """glibc keeps what is freed, so old buffers and plans would make ebb look ever larger."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        return
    # Only one thread runs at a time, so an arena for each would only hold memory.
    libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        libc.malloc_trim(0)
        await asyncio.sleep(_TRIM_SECONDS)
