"""Running things together, so that the first failure comes out as itself and stops the rest."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_ITEMS_PER_TURN = 50
_ANSWER_SECONDS = 5


async def in_batches(items: Iterable[T]) -> AsyncIterator[T]:
    """A review needs dozens of turns of the event loop, so no turn may be long."""
    for index, item in enumerate(items, 1):
        yield item
        if not index % _ITEMS_PER_TURN:
            await asyncio.sleep(0)


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        if not tasks:
            return []
        # Unlike `gather` it cancels none, and a second cancellation would cut a clean-up short.
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in (task for task in tasks if task in done):
            task.result()
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def for_each(
    items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int
) -> None:
    """Starts the work in the items' order. The first failure stops the rest."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    await all_of(worker() for _ in range(at_once))


async def uninterrupted(write: Coroutine[Any, Any, T]) -> T:
    """When it is cancelled, it first waits a while for the write to end.

    The API server may store a write whose caller has gone, after the clean-up has looked for it.
    """
    task = asyncio.create_task(write)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=_ANSWER_SECONDS)
        raise
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, Any]) -> AsyncIterator[None]:
    """The work lasts as long as the block."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in work]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None
