"""The Kubernetes objects in a text: JSON or YAML, one or many, alone or in lists."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ebb.errors import InputError
from ebb.inputs.decoding.resources import resource_named
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files.cluster_info import without_logs
from ebb.inputs.files.sources import Source

MAX_YAML_BYTES = 512 << 20

_STARTS_AS_JSON = re.compile(rb"\s*[{\[]")
_NOT_SPACE = re.compile(r"\S")


class Head(msgspec.Struct, rename="camel"):
    """The top of a document: enough to tell a list from an object."""

    kind: str | None = None
    api_version: str | None = None
    metadata: msgspec.Raw = msgspec.Raw(b"null")
    # Only a list is of use. The other types let a custom resource have a field of this name.
    items: list[msgspec.Raw] | dict[str, msgspec.Raw] | str | float | bool | None = False


class ObjectList(NamedTuple):
    """Objects with what their list says of them: a typed list's items have no kind."""

    kind: str
    api_version: str
    items: list[msgspec.Raw]
    metadata: msgspec.Raw | None = None
    depth: int = 0


_heads = msgspec.json.Decoder(Head | list[msgspec.Raw])
_raws = msgspec.json.Decoder(msgspec.Raw)


def object_lists(source: Source) -> Iterator[ObjectList]:
    for head, whole in _documents(source):
        if isinstance(head, list):
            yield ObjectList(source.kind, "", head)
        elif isinstance(head.items, list | None) and (head.kind or "List").endswith("List"):
            kind = (head.kind or "").removesuffix("List")
            version = (head.api_version or "") if kind else ""
            kind = kind or source.kind or _linked_kind(head.metadata)
            yield ObjectList(kind, version, head.items or [], head.metadata)
        else:
            yield ObjectList(source.kind, "", [whole])


def _linked_kind(metadata: msgspec.Raw) -> str:
    """A list saved by an old client may state no kind, but has the path that it came from."""
    link = re.search(rb'"selfLink": ?"/api[^"]*/(\w+)"', bytes(metadata))
    resource = resource_named(link[1].decode()) if link else None
    return resource.kind if resource else ""


_Document = tuple[Head | list[msgspec.Raw], msgspec.Raw]


def _documents(source: Source) -> Iterator[_Document]:
    name, data = source.name, source.data[:]
    json_error = None
    if _STARTS_AS_JSON.match(data):
        try:
            yield from _json_documents(data, name)
            return
        except msgspec.ValidationError as error:
            if not source.in_folder:
                raise InputError(f"{name}: not Kubernetes objects: {error}") from error
            return
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            json_error = InputError(f"{name}: {_json_fault(without_logs(data, name)) or error}")
    # YAML's flow style starts like JSON too, but nobody writes megabytes of it.
    if json_error and len(data) > 16 << 20:
        raise json_error
    if len(data) > MAX_YAML_BYTES:
        limit = f"{MAX_YAML_BYTES >> 20} MiB"
        raise InputError(f"{name}: more than the limit of {limit} of YAML. Export it with -o json.")
    try:
        for number, document in enumerate(yaml_documents(without_logs(data, name), name), 1):
            if isinstance(document, dict | list):
                yield _from_values(document, f"{name}: document {number}")
            elif document is not None and not source.in_folder:
                text = str(document)[:60]
                raise InputError(f"{name}: document {number} is not a Kubernetes object: {text!r}")
    except InputError as error:
        raise json_error or error from None


def _json_documents(data: bytes, name: str) -> list[_Document]:
    try:
        return [(_heads.decode(data), msgspec.Raw(data))]
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return [
            (_heads.decode(whole), whole) for whole in _raws.decode_lines(without_logs(data, name))
        ]


def _from_values(document: Any, where: str) -> _Document:
    try:
        whole = msgspec.json.encode(document)
        return _heads.decode(whole), msgspec.Raw(whole)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{where} is not a Kubernetes object: {error}") from error


def _json_fault(data: bytes) -> str | None:
    """Read again by the standard library, whose error has the line."""
    text, end = data.decode(errors="replace").rstrip(), 0
    # Keeps no object, since the file may be large.
    decoder = json.JSONDecoder(object_pairs_hook=len, parse_int=len)
    try:
        while start := _NOT_SPACE.search(text, end):
            _, end = decoder.raw_decode(text, start.start())
    except json.JSONDecodeError as error:
        is_in_last_line = text.find("\n", error.pos) < 0
        if error.pos == len(text) or (is_in_last_line and not text.endswith(("}", "]"))):
            return "the JSON is cut short"
        return f"line {error.lineno}: JSON is malformed: {error.msg.removesuffix(' at')}"
    return None
