"""The line of each object and field in some manifests, and what ebb reads of other kinds."""

import contextlib
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from ebb.advice.lint.manifests import ObjectLines, Outline
from ebb.inputs.decoding.resources import resource_of
from ebb.inputs.decoding.yaml_reader import MAX_DEPTH
from ebb.inputs.files.sources import Source
from ebb.model.location import Field, Location
from ebb.model.refs import Ref

# Nobody edits a snapshot or a large export, and a second pass over one would be slow.
_LARGE, _HUGE = 256 << 10, 32 << 20
_SNAPSHOT = b"kube-ebb.io/snapshot-version"
_EXPORTED = re.compile(rb"\b(uid|resourceVersion)\"?: ?\"?[0-9a-f]|\"kind\": ?\"Node\"")
_HELM_SOURCE = re.compile(rb"^# Source: (\S+)", re.MULTILINE)
# Below the longest path that a finding names, in a List.
_DEEPEST = 14


class _Object(NamedTuple):
    start: Location
    lines: dict[Field, int]
    values: dict[Field, str]

    def text(self, *path: str) -> str:
        return self.values.get(path, "")

    def replicas(self, key: str, default: int) -> int:
        text = self.text("spec", key)
        return int(text) if re.fullmatch("[0-9]{1,9}", text) else default


def read_outline(sources: Sequence[Source], namespace: str | None) -> tuple[Outline, str | None]:
    """Also the namespace of the objects that state none.

    Helm installs those into the release's, which a chart's other objects give away.
    """
    objects = [found for source in _worth_reading(sources) for found in _objects(source)]
    stated = {found.text("metadata", "namespace") for found in objects if found.start.template}
    stated -= {"", "kube-system"}
    namespace = namespace or (stated.pop() if len(stated) == 1 else None)
    outline = Outline()
    for found in objects:
        _add(outline, found, found.text("metadata", "namespace") or namespace or "default")
    return outline, namespace


def _worth_reading(sources: Sequence[Source]) -> list[Source]:
    small = [source for source in sources if len(source.data) <= _HUGE]
    others = [source for source in small if source.data.find(_SNAPSHOT) < 0]
    written = [
        source
        for source in others
        if source.data.find(b"# Source: ") >= 0 or not _EXPORTED.search(source.data)
    ]
    exported = sum(len(source.data) for source in others) - sum(len(own.data) for own in written)
    return others if exported <= _LARGE else written


def _add(outline: Outline, found: _Object, namespace: str) -> None:
    kind, version = found.text("kind"), found.text("apiVersion")
    ref, group = Ref(kind, namespace, found.text("metadata", "name")), version.rpartition("/")[0]
    is_read = resource_of(kind, version) is not None
    is_custom = not is_read and "." in group and not group.endswith(".k8s.io")
    if is_read or ref not in outline.objects:
        outline.objects[ref] = ObjectLines(found.start, found.lines if is_read else {})
    if (group, kind) == ("keda.sh", "ScaledObject"):
        target = Ref(
            found.text("spec", "scaleTargetRef", "kind") or "Deployment",
            namespace,
            found.text("spec", "scaleTargetRef", "name"),
        )
        least, most = found.replicas("minReplicaCount", 0), found.replicas("maxReplicaCount", 100)
        outline.keda_ranges[target] = least, most
    elif is_custom:
        outline.custom_resources.append(ref)
    if kind == "Job" and _is_deleted_when_done(found):
        outline.passing_jobs.add(ref)
    if is_custom:
        templates: dict[Field, dict[str, str]] = {}
        for path, value in found.values.items():
            if path[0] == "spec" and path[-2:-1] in (("labels",), ("podLabels",)):
                templates.setdefault(path[:-1], {})[str(path[-1])] = value
        outline.other_pods += [(namespace, labels) for labels in templates.values()]


def _is_deleted_when_done(job: _Object) -> bool:
    """A test runs only when someone asks for it, so it counts too."""

    def annotation(key: str) -> str:
        return job.text("metadata", "annotations", key)

    return (
        job.text("spec", "ttlSecondsAfterFinished").isdigit()
        or "hook-succeeded" in annotation("helm.sh/hook-delete-policy")
        or "HookSucceeded" in annotation("argocd.argoproj.io/hook-delete-policy")
        or annotation("helm.sh/hook").startswith("test")
    )


def _objects(source: Source) -> Iterator[_Object]:
    data = source.data[:]
    starts, templates, line, position = [0], [""], 1, 0
    for comment in _HELM_SOURCE.finditer(data):
        line, position = line + data.count(b"\n", position, comment.start()), comment.start()
        starts.append(line)
        templates.append(comment[1].decode(errors="replace"))
    for lines, values in _documents(data):
        objects = [(lines, values)]
        if values.get(("kind",), "List").endswith("List"):
            objects = _items(lines, values)
        for lines, values in objects:
            if ("kind",) in values and ("metadata", "name") in values:
                template = templates[bisect_right(starts, lines[()]) - 1]
                yield _Object(Location(source.name, lines[()], template), lines, values)


_Document = tuple[dict[Field, int], dict[Field, str]]


def _items(lines: dict[Field, int], values: dict[Field, str]) -> list[_Document]:
    """Those of a List, or of a bare array."""
    items: dict[Field, _Document] = {}
    for path, line in lines.items():
        depth = 2 if path[:1] == ("items",) else 1
        if len(path) >= depth and isinstance(path[depth - 1], int):
            own_lines, own_values = items.setdefault(path[:depth], ({}, {}))
            own_lines[path[depth:]] = line
            if path in values:
                own_values[path[depth:]] = values[path]
    return list(items.values())


def _documents(data: bytes) -> Iterator[_Document]:
    """Each field's line, and each scalar's text. The reader of the objects reports any error."""
    lines: dict[Field, int] = {}
    values: dict[Field, str] = {}
    # For each open collection, the index or key that comes next. None while a key is awaited.
    path: list[Any] = []
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(data, yaml.CSafeLoader):
            if isinstance(event, yaml.DocumentEndEvent):
                yield lines, values
                lines, values = {}, {}
            elif isinstance(event, yaml.CollectionEndEvent):
                path.pop()
                _advance(path)
            elif isinstance(event, yaml.NodeEvent):
                is_scalar, is_key = isinstance(event, yaml.ScalarEvent), path[-1:] == [None]
                if len(path) > MAX_DEPTH or (is_key and not is_scalar):
                    return
                if is_key:
                    path[-1] = event.value  # type: ignore[attr-defined]
                if len(path) <= _DEEPEST:
                    lines.setdefault(tuple(path), event.start_mark.line + 1)  # type: ignore[union-attr]
                    if isinstance(event, yaml.ScalarEvent) and not is_key:
                        values[tuple(path)] = event.value
                if isinstance(event, yaml.CollectionStartEvent):
                    path.append(0 if isinstance(event, yaml.SequenceStartEvent) else None)
                elif not is_key:
                    _advance(path)


def _advance(path: list[Any]) -> None:
    if path:
        path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
