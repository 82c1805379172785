"""Running things together, so that the first failure comes out as itself and stops the rest."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_ITEMS_PER_TURN = 50


async def in_short_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """A review needs dozens of turns of the event loop, so no turn may be long."""
    for index, item in enumerate(items, 1):
        yield item
        if not index % _ITEMS_PER_TURN:
            await asyncio.sleep(0)


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    tasks = [asyncio.create_task(it) for it in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, Any]) -> AsyncIterator[None]:
    """The work lasts as long as the block."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(it) for it in work]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def in_worker(work: Callable[[], T]) -> T:
    """In a thread that nothing waits for at exit, so that Ctrl-C never has to sit out a plan."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = loop.create_future()

    def settle(setter: Callable[[Any], None], value: object) -> None:
        if not outcome.done():
            setter(value)

    def run() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            try:
                result = work()
            except Exception as error:
                loop.call_soon_threadsafe(settle, outcome.set_exception, error)
            else:
                loop.call_soon_threadsafe(settle, outcome.set_result, result)

    threading.Thread(target=run, daemon=True).start()
    return await outcome
