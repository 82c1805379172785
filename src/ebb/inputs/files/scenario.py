"""Scenario files. The built-in scenarios are such files too."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from ebb.errors import InputError
from ebb.inputs.files.node_types import Currency, Name, StatedType, node_types
from ebb.inputs.files.sources import read_file
from ebb.inputs.files.versioned import Quantity, amount, read_versioned
from ebb.model.schema import Section, did_you_mean
from ebb.simulation.demand import Pattern
from ebb.simulation.scenario import Group, Kind, Scenario, Size, Spread

_MAX_PODS = 1_000_000
_Replicas = Annotated[int, Meta(ge=1, le=100_000)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class _Size(Section, frozen=True):
    cpu: Quantity
    memory: Quantity


class _Group(Section, frozen=True):
    name: Name
    peak: tuple[_Replicas, _Replicas]
    sizes: Annotated[list[_Size], Meta(min_length=1)]
    count: Annotated[int, Meta(ge=1, le=100_000)] = 1
    pattern: Pattern = Pattern.DAILY
    trough: tuple[_Share, _Share] = (0.25, 0.45)
    spreads: Annotated[tuple[Spread, ...], Meta(min_length=1)] = (Spread.NONE,)
    rollouts_per_day: Annotated[float, Meta(ge=0, le=288)] = 0
    kind: Kind = Kind.DEPLOYMENT
    sidecar: _Size | None = None
    node_selector: dict[str, str] = field(default_factory=dict)
    namespace: str = ""


class _FixedNodes(Section, frozen=True):
    node_type: StatedType
    count: Annotated[int, Meta(ge=1, le=10_000)]


class _File(Section, frozen=True):
    version: int
    zones: Annotated[tuple[Name, ...], Meta(min_length=1)]
    node_types: Annotated[list[StatedType], Meta(min_length=1)]
    workloads: Annotated[list[_Group], Meta(min_length=1)]
    description: str = ""
    currency: Currency = "USD"
    daemons: tuple[_Size, ...] = ()
    node_pool: str = ""
    fixed_nodes: tuple[_FixedNodes, ...] = ()


def built_in_scenarios() -> list[str]:
    folder = files(__package__).joinpath("scenarios")
    return sorted(path.name.removesuffix(".yaml") for path in folder.iterdir())


def load_scenario(name: str) -> Scenario:
    """A built-in one, or else a file."""
    if name in built_in_scenarios():
        data = files(__package__).joinpath("scenarios", f"{name}.yaml").read_bytes()
    elif Path(name).exists() or Path(name).suffix:
        data = read_file(Path(name))
    else:
        hint = did_you_mean(name, built_in_scenarios())
        raise InputError(f"there is no scenario or file named {name!r}. {hint}")
    stated = read_versioned(data, name, "a scenario", _File)
    if sum(workload.count * workload.peak[1] for workload in stated.workloads) > _MAX_PODS:
        raise InputError(f"{name}: its workloads could peak at more than {_MAX_PODS:,} pods")
    if len({workload.name for workload in stated.workloads}) < len(stated.workloads):
        raise InputError(f"{name}: two entries of workloads have the same name")
    zones = tuple(dict.fromkeys(stated.zones))
    types = [
        replace(node_type, zones=node_type.zones or zones)
        for node_type in node_types(stated.node_types, name, stated.currency)
    ]
    daemons = [_size(daemon, f"{name}: daemons") for daemon in stated.daemons]
    groups = [
        _group(workload, f"{name}: workload {workload.name}") for workload in stated.workloads
    ]
    for group in groups:
        for size in group.sizes:
            cpu, memory = map(sum, zip(size, *daemons, strict=True))
            if all(
                cpu > node_type.allocatable["cpu"] or memory > node_type.allocatable["memory"]
                for node_type in types
            ):
                raise InputError(
                    f"{name}: workload {group.name} has a size that no node type holds"
                )
    if stated.fixed_nodes and not stated.node_pool:
        raise InputError(f"{name}: fixedNodes stand beside a nodePool. Name one")
    fixed = [
        (replace(node_type, zones=node_type.zones or zones), group.count)
        for group in stated.fixed_nodes
        for node_type in node_types([group.node_type], name, stated.currency)
    ]
    stem = Path(name).stem
    return Scenario(stem, stated.description, types, daemons, groups, stated.node_pool, fixed)


def _size(stated: _Size, where: str) -> Size:
    return Size(amount("cpu", stated.cpu, where), amount("memory", stated.memory, where))


def _group(stated: _Group, where: str) -> Group:
    for key, (low, high) in (("peak", stated.peak), ("trough", stated.trough)):
        if low > high:
            raise InputError(f"{where}: {key} is [least, most], and {low} is more than {high}")
    sizes = [_size(size, where) for size in stated.sizes]
    return Group(
        stated.name,
        stated.count,
        stated.pattern,
        stated.peak,
        stated.trough,
        sizes,
        stated.spreads,
        stated.rollouts_per_day,
        stated.kind,
        _size(stated.sidecar, where) if stated.sidecar else None,
        tuple(stated.node_selector.items()),
        stated.namespace,
    )
