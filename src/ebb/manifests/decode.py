"""One object's JSON into the model."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from sys import intern
from types import MappingProxyType
from typing import Any

import msgspec

from ebb.manifests import resources, wire
from ebb.manifests.resources import Resource
from ebb.manifests.shapes import selector, shape_of, without_nulls
from ebb.model.markers import READ_ANNOTATIONS
from ebb.model.objects import ClusterObject, Namespace, Node, Owner, Pod, Ref, Workload
from ebb.model.rules import Taint

Json = bytes | msgspec.Raw

_NOTHING: Mapping[str, str] = MappingProxyType({})


class Undecodable(Exception):
    """Its message names the object and the field."""


def decode(resource: Resource, data: Json) -> ClusterObject:
    return to_model(resource, parse(resource, data), data)


def parse(resource: Resource, data: Json) -> Any:
    """The object as a `wire` struct."""
    decoder = _CODECS[resource.kind][0]
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            # Nulls are rare, so they are dealt with here and not in every type.
            return decoder.decode(msgspec.json.encode(without_nulls(msgspec.json.decode(data))))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _undecodable(resource, data, error) from error


def to_model(resource: Resource, parsed: Any, data: Json) -> ClusterObject:
    try:
        return _CODECS[resource.kind][1](resource, parsed)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _undecodable(resource, data, error) from error


def ref_of(resource: Resource, data: Json) -> Ref:
    """Who an object is, even if the rest of it cannot be read."""
    try:
        metadata = msgspec.json.decode(data, type=_Named).metadata
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        metadata = _Name()
    namespace = (metadata.namespace or "default") if resource.namespaced else ""
    return Ref(resource.kind, namespace, metadata.name or "(no name)")


class _Name(msgspec.Struct):
    name: str = ""
    namespace: str | None = None


class _Named(msgspec.Struct):
    metadata: _Name


def _undecodable(resource: Resource, data: Json, error: Exception) -> Undecodable:
    problem, _, path = str(error).partition(" - at ")
    field = re.sub(r"^\$\.?|\[\.\.\.\]", "", path.strip("`"))
    problem = problem[:1].lower() + problem[1:]
    return Undecodable(": ".join(filter(None, [str(ref_of(resource, data)), field, problem])))


def _seconds(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


def _read_annotations(metadata: wire.Metadata) -> Mapping[str, str]:
    stated = metadata.annotations
    if not stated or READ_ANNOTATIONS.isdisjoint(stated):
        return _NOTHING
    return {intern(key): value for key, value in stated.items() if key in READ_ANNOTATIONS}


def _shared_labels(metadata: wire.Metadata) -> Mapping[str, str]:
    return {intern(key): intern(value) for key, value in (metadata.labels or {}).items()}


@lru_cache(maxsize=8192)
def _shared_owner(kind: str, namespace: str, name: str, uid: str) -> Owner:
    return Owner(Ref(kind, namespace, name), uid)


def _owner(metadata: wire.Metadata, namespace: str) -> Owner | None:
    for reference in metadata.owner_references:
        if reference.controller:
            return _shared_owner(reference.kind, namespace, reference.name, reference.uid)
    return None


def _pod(_: Resource, pod: wire.Pod) -> Pod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    namespace = metadata.namespace or "default"
    ready, ready_since = False, None
    for condition in status.conditions:
        if condition.type == "Ready" and condition.status == "True":
            ready, ready_since = True, _seconds(condition.last_transition_time)
    return Pod(
        key=f"{namespace}/{metadata.name}",
        uid=metadata.uid,
        shape=shape_of(namespace, metadata.labels or {}, spec),
        node_name=intern(spec.node_name),
        owner=_owner(metadata, namespace),
        annotations=_read_annotations(metadata),
        has_annotations=bool(metadata.annotations),
        phase=intern(status.phase),
        ready=ready,
        ready_since=ready_since,
        created=_seconds(metadata.creation_timestamp),
        terminating=metadata.deletion_timestamp is not None,
        restarts=_restarts(spec, status),
    )


def _restarts(spec: wire.PodSpec, status: wire.PodStatus) -> tuple[int, int]:
    regular = sidecar = 0
    for container in status.container_statuses:
        regular = max(regular, container.restart_count)
    for container in status.init_container_statuses:
        if container.restart_count > sidecar and any(
            it.name == container.name and it.restart_policy == "Always"
            for it in spec.init_containers
        ):
            sidecar = container.restart_count
    return (regular, sidecar) if regular or sidecar else (0, 0)


def _node(_: Resource, node: wire.Node) -> Node:
    metadata = node.metadata
    return Node(
        name=intern(metadata.name),
        uid=metadata.uid,
        labels=_shared_labels(metadata),
        annotations=_read_annotations(metadata),
        taints=tuple(Taint(it.key, it.value, it.effect) for it in node.spec.taints),
        cordoned=node.spec.unschedulable,
        deleting=metadata.deletion_timestamp is not None,
    )


def _namespace(_: Resource, namespace: wire.Object) -> Namespace:
    metadata = namespace.metadata
    labels = {**_shared_labels(metadata), "kubernetes.io/metadata.name": metadata.name}
    return Namespace(metadata.name, labels, _read_annotations(metadata))


def _workload(resource: Resource, workload: wire.Workload) -> Workload:
    metadata, spec = workload.metadata, workload.spec
    namespace = intern(metadata.namespace or "default")
    return Workload(
        ref=Ref(resource.kind, namespace, metadata.name),
        uid=metadata.uid,
        api_version=resource.api_version,
        labels=_shared_labels(metadata),
        annotations=_read_annotations(metadata),
        owner=_owner(metadata, namespace),
        replicas=1 if spec.replicas is None else spec.replicas,
        selector=selector(spec.selector),
        min_ready_seconds=spec.min_ready_seconds,
    )


_Codec = tuple[msgspec.json.Decoder[Any], Callable[[Resource, Any], ClusterObject]]
_CODECS: dict[str, _Codec] = {
    "Pod": (msgspec.json.Decoder(wire.Pod), _pod),
    "Node": (msgspec.json.Decoder(wire.Node), _node),
    "Namespace": (msgspec.json.Decoder(wire.Object), _namespace),
    **{it.kind: (msgspec.json.Decoder(wire.Workload), _workload) for it in resources.WORKLOADS},
}
