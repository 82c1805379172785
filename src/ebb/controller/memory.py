"""glibc keeps what is freed, so old buffers and plans would make ebb look ever larger."""

import asyncio
import ctypes
import sys

_TRIM_SECONDS = 30
_M_ARENA_MAX = -8


async def give_memory_back() -> None:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        return
    # Only one thread runs at a time, so an arena for each would only hold memory.
    libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        libc.malloc_trim(0)
        await asyncio.sleep(_TRIM_SECONDS)
