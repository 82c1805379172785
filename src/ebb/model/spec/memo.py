"""Results that are kept with a shape. An lru_cache would keep alive the shapes of old revisions."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from ebb.model.objects import PodShape

P = ParamSpec("P")
T = TypeVar("T")

_MAX_RESULTS = 64


def per_shape(
    compute: Callable[Concatenate[PodShape, P], T],
) -> Callable[Concatenate[PodShape, P], T]:
    """Arguments must be positional and hashable, and the result is never None."""
    name = f"{compute.__module__}.{compute.__name__}"

    @wraps(compute)
    def remembering(shape: PodShape, /, *arguments: P.args, **named: P.kwargs) -> T:
        key: Hashable = name, arguments
        try:
            known = shape.memo[key]
        except KeyError:
            if len(shape.memo) >= _MAX_RESULTS:
                shape.memo.clear()
            result = compute(shape, *arguments, **named)
            # None stands for the shape itself, since a reference cycle would keep it alive.
            known = shape.memo[key] = None if result is shape else result
        return cast(T, shape if known is None else known)

    return remembering
