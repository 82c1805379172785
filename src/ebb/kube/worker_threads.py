"""Lets a worker thread stand aside while the event loop has work, since only one can run."""

import asyncio
import selectors
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

# So that a loop that is never idle slows a worker, and does not stop it.
_LONGEST_WAIT_SECONDS = 0.005

_loop_is_idle = threading.Event()
_loop_is_idle.set()


class _IdleReportingSelector(selectors.DefaultSelector):
    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        _loop_is_idle.set()
        try:
            return super().select(timeout)
        finally:
            _loop_is_idle.clear()


def new_event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(_IdleReportingSelector())


def yield_to_event_loop(*_: object) -> None:
    """For a worker to call often. It can stand in for a `Progress`."""
    if not _loop_is_idle.is_set():
        _loop_is_idle.wait(_LONGEST_WAIT_SECONDS)


T = TypeVar("T")


async def in_worker(work: Callable[[], T]) -> T:
    """In a thread that nothing waits for at exit, so that Ctrl-C never has to sit out a plan."""
    outcome: Future[T] = Future()
    # Once it runs, a cancellation leaves it alone.
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
