"""Lets a worker thread stand aside while the event loop has work, since only one can run."""

import asyncio
import selectors
import threading

# So that a loop that is never idle slows a worker, and does not stop it.
_LONGEST_WAIT_SECONDS = 0.005

_loop_is_idle = threading.Event()
_loop_is_idle.set()


class _Telling(selectors.DefaultSelector):
    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        _loop_is_idle.set()
        try:
            return super().select(timeout)
        finally:
            _loop_is_idle.clear()


def loop_with_right_of_way() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(_Telling())


def give_way(*_: object) -> None:
    """For a worker to call often. It can stand in for a `Progress`."""
    if not _loop_is_idle.is_set():
        _loop_is_idle.wait(_LONGEST_WAIT_SECONDS)
