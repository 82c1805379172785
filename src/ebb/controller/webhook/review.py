"""AdmissionReview, in and out."""

import base64
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from ebb.model.markers import MANAGED_BY
from ebb.model.refs import Ref
from ebb.model.schema import json_or_none

# Two whole objects of 3 MiB, and a margin.
MAX_BYTES = 8 << 20


class Decrease(NamedTuple):
    """A ReplicaSet's replica count, about to be lowered."""

    ref: Ref
    uid: str
    replicas: int
    old_replicas: int


class Evicting(NamedTuple):
    """Someone's request to evict a pod."""

    key: str
    uid: str | None
    """The pod's UID, if the request has that precondition."""
    is_ebbs: bool


class Creation(NamedTuple):
    """A ReplicaSet's pod, about to be created."""

    owner: Ref
    owner_uid: str
    has_annotations: bool
    has_gates: bool


class Review(NamedTuple):
    """What ebb reads of an AdmissionReview."""

    uid: str
    dry_run: bool
    decrease: Decrease | None
    """None if the request is anything but a decrease of a ReplicaSet's replicas."""
    of_pod: Evicting | Creation | None = None
    field_manager: str = ""


class _Owner(Struct):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class _Metadata(Struct, rename="camel"):
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, msgspec.Raw] | None = None
    owner_references: tuple[_Owner, ...] = ()


class _Preconditions(Struct):
    uid: str | None = None


class _DeleteOptions(Struct, rename="camel"):
    dry_run: tuple[str, ...] = ()
    preconditions: _Preconditions | None = None


class _Spec(Struct, rename="camel"):
    # A Scale omits 0.
    replicas: Annotated[int, Meta(ge=0)] = 0
    scheduling_gates: list[msgspec.Raw] | None = None
    node_name: str = ""


class _Object(Struct, rename="camel"):
    metadata: _Metadata = field(default_factory=_Metadata)
    spec: _Spec = field(default_factory=_Spec)
    delete_options: _DeleteOptions = field(default_factory=_DeleteOptions)


class _Resource(Struct):
    group: str = ""
    resource: str = ""


class _Options(Struct, rename="camel"):
    field_manager: str = ""


class _Request(Struct, rename="camel"):
    uid: Annotated[str, Meta(max_length=256)]
    operation: str = ""
    namespace: str = ""
    name: str = ""
    dry_run: bool | None = None
    resource: _Resource = field(default_factory=_Resource)
    sub_resource: str = ""
    options: _Options | None = None
    object: msgspec.Raw = msgspec.Raw(b"null")
    old_object: msgspec.Raw = msgspec.Raw(b"null")


class _Review(Struct):
    request: _Request


def parse_review(body: bytes) -> Review | None:
    """None if there is not even a UID to answer to."""
    if (review := json_or_none(body, _Review)) is None:
        return None
    request = review.request
    is_of_pod = request.operation == "CREATE" and request.resource == _Resource("", "pods")
    if is_of_pod and (sent := json_or_none(request.object, _Object)):
        return _of_pod(request, sent)
    manager = request.options.field_manager if request.options else ""
    return Review(request.uid, bool(request.dry_run), _decrease(request), field_manager=manager)


def _of_pod(request: _Request, sent: _Object) -> Review:
    metadata, options = sent.metadata, sent.delete_options
    owner = next((owner for owner in metadata.owner_references if owner.controller), None)
    of_pod: Evicting | Creation | None = None
    if request.sub_resource == "eviction":
        uid = options.preconditions.uid if options.preconditions else None
        is_ebbs = MANAGED_BY.items() <= metadata.labels.items()
        of_pod = Evicting(f"{request.namespace}/{request.name}", uid, is_ebbs)
    elif owner and not (request.sub_resource or sent.spec.node_name):
        of_pod = Creation(
            Ref(owner.kind, request.namespace, owner.name),
            owner.uid,
            metadata.annotations is not None,
            sent.spec.scheduling_gates is not None,
        )
    # kubectl drain --dry-run=server says so only in the Eviction.
    return Review(request.uid, bool(request.dry_run or options.dry_run), None, of_pod)


def _decrease(request: _Request) -> Decrease | None:
    if request.operation != "UPDATE" or request.resource != _Resource("apps", "replicasets"):
        return None
    new, old = json_or_none(request.object, _Object), json_or_none(request.old_object, _Object)
    if new is None or old is None or new.spec.replicas >= old.spec.replicas:
        return None
    ref = Ref("ReplicaSet", request.namespace, request.name)
    return Decrease(ref, old.metadata.uid, new.spec.replicas, old.spec.replicas)


def allowed(uid: str, patch: list[dict[str, object]] | None = None, warning: str = "") -> bytes:
    """The only answer that a scale-down or a new pod ever gets."""
    response: dict[str, object] = {"uid": uid, "allowed": True}
    if warning:
        response["warnings"] = [warning]
    if patch:
        encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return _answer(response)


def try_again(uid: str, why: str) -> bytes:
    """This is how a PDB refuses, so kubectl and the node autoscalers ask again."""
    status = {"code": 429, "reason": "TooManyRequests", "message": why}
    return _answer({"uid": uid, "allowed": False, "status": status})


def _answer(response: dict[str, object]) -> bytes:
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return msgspec.json.encode(review)
