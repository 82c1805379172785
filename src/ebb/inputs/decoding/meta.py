"""The parts of `metadata` that every kind shares."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from sys import intern
from types import MappingProxyType

from ebb.inputs.decoding import wire
from ebb.inputs.decoding.resources import Resource
from ebb.model.markers import READ_ANNOTATIONS, SHELTERED_UNTIL
from ebb.model.opt_outs import SAFE_TO_EVICT
from ebb.model.provenance import Provenance, deployed_by
from ebb.model.refs import Owner, Ref

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NOTHING: Mapping[str, str] = MappingProxyType({})


def ref(resource: Resource, metadata: wire.Metadata) -> Ref:
    is_placed = resource.namespaced and not resource.is_own
    namespace = intern(metadata.namespace or "default") if is_placed else ""
    return Ref(resource.model_kind, namespace, metadata.name)


def seconds(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


def read_annotations(metadata: wire.Metadata) -> Mapping[str, str]:
    stated = metadata.annotations
    if not stated or READ_ANNOTATIONS.isdisjoint(stated):
        return _NOTHING
    read = {intern(key): value for key, value in stated.items() if key in READ_ANNOTATIONS}
    if SHELTERED_UNTIL in read:
        if read.get(SAFE_TO_EVICT) == "false":
            # It is meant for Cluster Autoscaler. To ebb its own shelter is no opt-out.
            del read[SAFE_TO_EVICT]
        else:
            # Someone has undone the shelter, so its time is up.
            read[SHELTERED_UNTIL] = ""
    return read


def other_annotations(metadata: wire.Metadata) -> dict[str, str]:
    """Those that only a plugin would read. kubectl's copy of the whole object is left out."""
    return {
        intern(key): intern(value)
        for key, value in (metadata.annotations or {}).items()
        if key not in READ_ANNOTATIONS and key != _LAST_APPLIED
    }


def shared_labels(metadata: wire.Metadata) -> Mapping[str, str]:
    return {intern(key): intern(value) for key, value in (metadata.labels or {}).items()}


def owner(metadata: wire.Metadata, namespace: str) -> Owner | None:
    for reference in metadata.owner_references:
        if reference.controller:
            return _shared_owner(reference.kind, namespace, reference.name, reference.uid)
    return None


def provenance(metadata: wire.Metadata, namespace: str) -> Provenance:
    first = max(metadata.owner_references, key=lambda stated: stated.controller, default=None)
    return Provenance(
        Ref(first.kind, namespace, first.name) if first else None,
        deployed_by(metadata.labels or {}, metadata.annotations or {}),
    )


@lru_cache(maxsize=8192)
def _shared_owner(kind: str, namespace: str, name: str, uid: str) -> Owner:
    return Owner(Ref(kind, namespace, name), uid)
