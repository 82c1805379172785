"""Names of objects."""

from typing import NamedTuple


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


class Owner(NamedTuple):
    ref: Ref
    uid: str
