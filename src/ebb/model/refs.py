"""Names of objects."""

from typing import ClassVar, NamedTuple

from msgspec import Struct

from ebb.model.workload_kinds import Traits, traits_of


class Ref(NamedTuple):
    """An object's kind, namespace and name."""

    kind: str
    namespace: str
    name: str

    @property
    def traits(self) -> Traits:
        """What its kind of workload can do."""
        return traits_of(self.kind)

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


class Owner(NamedTuple):
    """An object's controller."""

    ref: Ref
    uid: str


class SupportingObject(Struct, frozen=True):
    """An object that says something about pods or nodes. `Cluster` keeps a table for each kind."""

    kind: ClassVar[str]
    """The kind in its `ref`."""
    ref: Ref
