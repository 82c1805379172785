"""Repeats work that lost a race with another writer."""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ebb.kube.client import Conflict, Expired, NotFound

P = ParamSpec("P")
T = TypeVar("T")

_TRIES = 10


def retry_if_stale(work: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Runs it again if what it read has changed or gone since. So it must read afresh each time."""

    @wraps(work)
    async def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(_TRIES - 1):
            with suppress(Conflict, Expired, NotFound):
                return await work(*args, **kwargs)
        return await work(*args, **kwargs)

    return retrying
