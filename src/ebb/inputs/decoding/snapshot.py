"""Objects cut down to the fields that ebb reads, as one Kubernetes List."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from ebb.errors import InputError
from ebb.inputs.decoding import wire
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.shapes import parse_rules, without_nulls
from ebb.model.markers import MIRROR, READ_ANNOTATIONS, VPA_MANAGED
from ebb.model.schema import format_version
from ebb.model.times import format_time, parse_time

VERSION = 1

_VERSION_KEY = "kube-ebb.io/snapshot-version"
_TIME_KEY = "kube-ebb.io/snapshot-time"
_WHOLE_KEY = "kube-ebb.io/snapshot-whole"
_NAMESPACE_KEY = "kube-ebb.io/snapshot-namespace"
_FORBIDDEN_KEY = "kube-ebb.io/snapshot-forbidden"
_READ_CONDITIONS = ("Ready", "PodResizePending", "PodResizeInProgress")


class Header(NamedTuple):
    """What a snapshot says of itself."""

    time: float
    is_whole: bool
    """Taken from a cluster, and not from files that may lack some kinds."""
    namespace: str = ""
    """The context's, so that a command without -n is about the same objects as it was live."""
    forbidden: tuple[str, ...] = ()
    """The optional resources that its taker was not allowed to read."""


class _ListMetadata(msgspec.Struct):
    # A tool that saves the file again may drop the quotes of "1" and "true".
    annotations: dict[str, str | int | float | bool] = {}


def read_header(metadata: msgspec.Raw, source: str) -> Header | None:
    try:
        stated = msgspec.json.decode(metadata, type=_ListMetadata).annotations
    except msgspec.ValidationError:
        return None
    notes = {key: str(value) for key, value in stated.items()}
    if _VERSION_KEY not in notes:
        return None
    if format_version(notes[_VERSION_KEY]) != VERSION:
        raise InputError(f"{source}: a snapshot of version {notes[_VERSION_KEY]} needs a newer ebb")
    time = parse_time(notes.get(_TIME_KEY, ""))
    if time is None:
        raise InputError(f"{source}: metadata.annotations: {_TIME_KEY} is not an RFC 3339 time")
    forbidden = tuple(notes.get(_FORBIDDEN_KEY, "").split())
    is_whole = notes.get(_WHOLE_KEY, "").lower() == "true"
    return Header(time, is_whole, notes.get(_NAMESPACE_KEY, ""), forbidden)


def list_head(header: Header) -> dict[str, Any]:
    notes = {
        _VERSION_KEY: str(VERSION),
        _TIME_KEY: format_time(header.time),
        _WHOLE_KEY: str(header.is_whole).lower(),
        _NAMESPACE_KEY: header.namespace,
    }
    if header.forbidden:
        notes[_FORBIDDEN_KEY] = " ".join(header.forbidden)
    return {"apiVersion": "v1", "kind": "List", "metadata": {"annotations": notes}}


def as_json(header: Header, items: Iterable[bytes]) -> Iterator[bytes]:
    """One object to a line."""
    yield msgspec.json.encode(list_head(header))[:-1] + b',"items":['
    for index, item in enumerate(items):
        yield (b",\n" if index else b"\n") + item
    yield b"\n]}\n"


def cut_down(resource: Resource, parsed: Any) -> bytes:
    """From a `wire` struct, which has already dropped most. What it keeps raw is parsed here."""
    parsed.api_version, parsed.kind = resource.api_version, resource.kind
    notes = parsed.metadata.annotations or {}
    # Of these two only the presence is read.
    kept = {
        key: "" if key in (MIRROR, VPA_MANAGED) else value
        for key, value in notes.items()
        if key in READ_ANNOTATIONS
    }
    parsed.metadata.annotations = kept or None
    if isinstance(parsed, wire.Pod):
        _cut_status(parsed.status)
        parsed.spec = parse_rules(parsed.spec)  # type: ignore[assignment]
    elif isinstance(parsed, wire.Workload | wire.ReplicationController):
        template: Any = parsed.spec.template
        template.spec = template.spec and parse_rules(template.spec)
    return msgspec.json.encode(parsed)


def _cut_status(status: wire.PodStatus) -> None:
    def through(kind: Any, raw: msgspec.Raw) -> msgspec.Raw:
        value = without_nulls(msgspec.json.decode(raw))
        if value is None:
            return wire.ABSENT
        return msgspec.Raw(msgspec.json.encode(msgspec.convert(value, kind)))

    status.pod_ip = ""
    status.conditions = tuple(
        condition
        for condition in status.conditions
        if condition.type in _READ_CONDITIONS or condition.reason == "Unschedulable"
    )
    holders: list[wire.PodStatus | wire.ContainerStatus] = [status, *status.container_statuses]
    for container in (*holders, *status.init_container_statuses):
        container.resources = through(wire.Requirements, container.resources)
        container.allocated_resources = through(wire.Quantities, container.allocated_resources)
