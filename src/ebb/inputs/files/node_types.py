"""The file of node types and their prices."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from ebb.autoscalers.node_types import NodeType
from ebb.errors import InputError
from ebb.inputs.files.sources import read_file
from ebb.inputs.files.versioned import Quantity, amount, read_versioned
from ebb.model.money import PriceSource, Pricing
from ebb.model.schema import Section
from ebb.model.spec.rules import Taint

Name = Annotated[str, Meta(min_length=1)]
Currency = Annotated[str, Meta(pattern="^[A-Z]{3}$")]


class _Taint(Section, frozen=True):
    key: Name
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class StatedType(Section, frozen=True):
    """An entry of `nodeTypes`."""

    name: Name
    price: Annotated[float, Meta(gt=0, le=1e9)]
    allocatable: dict[str, Quantity]
    zones: tuple[Name, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[_Taint, ...] = ()


class _File(Section, frozen=True):
    version: int
    node_types: Annotated[list[StatedType], Meta(min_length=1)]
    currency: Currency = "USD"


def load_node_types(path: Path | None) -> list[NodeType] | None:
    if path is None:
        return None
    stated = read_versioned(read_file(path), str(path), "a file of node types", _File)
    return node_types(stated.node_types, str(path), stated.currency)


def node_types(stated: Sequence[StatedType], source: str, currency: str) -> list[NodeType]:
    types: list[NodeType] = []
    seen = set()
    for entry in stated:
        where = f"{source}: node type {entry.name}"
        room = {"pods": 110} | {
            key: amount(key, size, where) for key, size in entry.allocatable.items()
        }
        for resource in ("cpu", "memory"):
            if not room.get(resource):
                raise InputError(f"{where}: allocatable needs {resource}")
        if room["memory"] < 2**20:
            raise InputError(f"{where}: memory is {room['memory']} bytes. Add a unit, such as Gi")
        identity = entry.name, entry.zones, frozenset(entry.labels.items())
        if identity in seen:
            raise InputError(f"{where} stands twice. Tell the two apart by zones or labels")
        seen.add(identity)
        taints = tuple(Taint(taint.key, taint.value, taint.effect) for taint in entry.taints)
        types.append(
            NodeType(
                entry.name,
                entry.price,
                room,
                tuple(dict.fromkeys(entry.zones)),
                entry.labels,
                taints,
                Pricing(PriceSource.FILE, currency),
            )
        )
    return types
