"""A cluster from the files given with -f."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ebb.errors import InputError
from ebb.inputs.decoding import wire
from ebb.inputs.decoding.decode import Undecodable, parse, ref_of, to_model
from ebb.inputs.decoding.resources import BY_KIND, POD, Resource, resource_for_name, resource_of
from ebb.inputs.decoding.snapshot import Header, cut_down, read_header
from ebb.inputs.files import helm, kustomize
from ebb.inputs.files.broken import names_a_config_map_that_is_read, without_unused_documents
from ebb.inputs.files.documents import ObjectList, object_lists
from ebb.inputs.files.long_list import as_long_list
from ebb.inputs.files.sources import Source
from ebb.model.cluster import Cluster
from ebb.model.progress import Progress, no_progress

_MAX_LIST_DEPTH = 3
_SPELLING = {kind.lower(): kind for kind in BY_KIND}
_UNCOLLECTED = re.compile(
    r"cluster-resources[/\\](pods|nodes|pod-disruption-budgets)-errors\.json$"
)
_pods = msgspec.json.Decoder(list[wire.Pod])
_raw_items = msgspec.json.Decoder(list[msgspec.Raw])


class ParsedObject(NamedTuple):
    """An object from a file, as its `wire` struct."""

    resource: Resource
    parsed: Any


class _Type(msgspec.Struct, rename="camel"):
    kind: str | None = None
    api_version: str | None = None


class ManifestFiles:
    """The objects in some files. `header` is set once a snapshot among them has been read."""

    def __init__(
        self,
        sources: Iterable[Source],
        progress: Progress = no_progress,
        namespace: str | None = None,
    ) -> None:
        """As with kubectl's -n, objects that state no namespace are in `namespace`."""
        self._namespace = namespace
        self._sources = sources
        self._progress = progress
        self.header: Header | None = None
        self.warnings: list[str] = []
        self.left_out: list[str] = []
        """Advice about the files that have to be rendered first."""
        self._has_objects = False

    def each(self, use: Callable[[ParsedObject], object]) -> None:
        for source in self._sources:
            if source.left_out:
                self.left_out.append(source.left_out)
                continue
            if (failed := _UNCOLLECTED.search(source.name)) and b'"' in source.data[:]:
                self.warnings.append(
                    f"the bundle lacks some {failed[1]}, so this answer may be wrong. "
                    f"{source.name} says why"
                )
            self._read_what_is_used(source, partial(self._take, source, use))
        if self.left_out and not self._has_objects:
            raise InputError(". ".join(self.left_out[:2]))
        self.warnings += (f"some files were left out: {advice}" for advice in self.left_out)

    def _take(
        self, source: Source, use: Callable[[ParsedObject], object], found: ParsedObject
    ) -> None:
        metadata = found.parsed.metadata
        if not metadata.uid and _has_template_in_name(metadata):
            raise InputError(f"{source.name}: {metadata.name}: its name or a label is a template")
        if kustomize.is_merge_patch(*found):
            advice = (
                f"{source.name}: the {found.resource.kind} {metadata.name} is not a whole "
                f"object, and looks like a Kustomize patch. {kustomize.build_advice()}"
            )
            if not source.in_folder:
                raise InputError(advice)
            self.left_out.append(advice)
            return
        if self._namespace:
            metadata.namespace = metadata.namespace or self._namespace
        self._has_objects = True
        use(found)

    def _read_what_is_used(self, source: Source, use: Callable[[ParsedObject], object]) -> None:
        """In a folder, a document that ebb has no use for may be broken."""
        try:
            self._read_or_refuse(source, use)
        except InputError as error:
            used = _used_part(source) if source.in_folder else source.data[:]
            if used == source.data[:]:
                raise _explained(error, source) from error
            if used.strip():
                self._read_what_is_used(source._replace(data=used), use)

    def _read_or_refuse(self, source: Source, use: Callable[[ParsedObject], object]) -> None:
        try:
            if not self._read_long_list(source, use):
                self._read(source, use)
        except Undecodable as error:
            raise InputError(f"{source.name}: {error}") from error
        except RecursionError as error:
            raise InputError(f"{source.name}: nested too deeply") from error

    def _read(self, source: Source, use: Callable[[ParsedObject], object]) -> None:
        for object_list in object_lists(source):
            self._note_header(object_list, source)
            for count, found in enumerate(known_objects(object_list, source), 1):
                use(found)
                if not count % 1000:
                    self._progress(f"Reading {source.name}", count, len(object_list.items))

    def _read_long_list(self, source: Source, use: Callable[[ParsedObject], object]) -> bool:
        """False if the text is anything else, or is broken. `_read` then says what is wrong."""
        long_list = as_long_list(source.data)
        if long_list is None:
            return False
        try:
            [envelope] = object_lists(source._replace(data=long_list.envelope))
            for run, position in long_list.runs():
                for found in _run_of_pods(run, envelope) or known_objects(
                    envelope._replace(items=_raw_items.decode(run)), source
                ):
                    use(found)
                self._progress(f"Reading {source.name}", position, long_list.last)
        except (InputError, ValueError, RecursionError):
            return False
        self._note_header(envelope, source)
        return not envelope.items

    def _note_header(self, object_list: ObjectList, source: Source) -> None:
        if object_list.metadata and (header := read_header(object_list.metadata, source.name)):
            self.header = max(header, self.header or header)

    def cluster(self, all_annotations: bool = False) -> Cluster:
        """An object that stands twice counts as it stands last."""
        cluster = Cluster()
        self.each(lambda found: cluster.put(to_model(*found, all_annotations)))
        cluster.is_whole = self.header is not None and self.header.is_whole
        return cluster

    def snapshot_items(self) -> list[bytes]:
        items = {}

        def keep(found: ParsedObject) -> None:
            ref = to_model(*found).ref
            items[ref] = cut_down(found.resource, found.parsed)

        self.each(keep)
        return list(items.values())


def _used_part(source: Source) -> bytes:
    """Of a broken file in a folder. In a support bundle, the file's place may tell."""
    data = source.data[:]
    if not source.kind:
        return without_unused_documents(data)
    is_used = source.kind != "ConfigMap" or names_a_config_map_that_is_read(data)
    return data if is_used else b""


def _explained(error: InputError, source: Source) -> InputError:
    """A parser's complaint does not help with a file that has to be rendered first."""
    data = source.data[:]
    used = without_unused_documents(data) if b"{{" in data else b""
    if advice := helm.template_advice(used if used.strip() else data):
        return InputError(f"{source.name}: {advice}")
    if kustomize.is_json_patch(data):
        return InputError(f"{source.name}: this is a JSON patch. {kustomize.build_advice()}")
    return error


def _has_template_in_name(metadata: wire.Metadata) -> bool:
    """A template parses if all its expressions are in strings."""
    texts = (metadata.name, metadata.namespace or "", *(metadata.labels or {}).values())
    return any("{{" in text for text in texts)


def cluster_from(sources: Iterable[Source]) -> Cluster:
    return ManifestFiles(sources).cluster()


def known_objects(object_list: ObjectList, source: Source) -> Iterator[ParsedObject]:
    previous: Resource | None = None
    for number, data in enumerate(object_list.items, 1):
        # Kinds come in runs, and a right guess saves a pass over the object.
        if previous and (found := _parse_if(previous, object_list, data)):
            yield found
            continue
        where = f"{source.name}: item {number}" if len(object_list.items) > 1 else source.name
        try:
            stated = msgspec.json.decode(data, type=_Type)
        except (msgspec.ValidationError, UnicodeDecodeError) as error:
            if source.in_folder:
                continue
            raise InputError(f"{where} is not a Kubernetes object: {error}") from error
        kind = stated.kind or object_list.kind
        if not kind and not source.in_folder:
            raise InputError(f"{where} is not a Kubernetes object: it has no kind")
        if kind.endswith("List") and object_list.depth < _MAX_LIST_DEPTH:
            for inner in object_lists(source._replace(data=bytes(data))):
                yield from known_objects(inner._replace(depth=object_list.depth + 1), source)
        if _SPELLING.get(kind.lower(), kind) != kind:
            raise InputError(
                f"{where}: there is no kind {kind!r}. Did you mean {_SPELLING[kind.lower()]}?"
            )
        version = stated.api_version or object_list.api_version
        # Old versions of kubectl ask this group for Deployments, ReplicaSets and DaemonSets.
        previous = resource_of(kind, "apps/v1" if version == "extensions/v1beta1" else version)
        if previous and previous.only_name:
            if named := resource_for_name(previous, ref_of(previous, data).name):
                yield ParsedObject(named, parse(named, data))
            previous = None
        elif previous:
            yield ParsedObject(previous, parse(previous, data))


def _parse_if(
    resource: Resource, object_list: ObjectList, data: msgspec.Raw
) -> ParsedObject | None:
    try:
        parsed = parse(resource, data)
    except Undecodable:
        return None
    stated = parsed.kind or object_list.kind, parsed.api_version or object_list.api_version
    return ParsedObject(resource, parsed) if stated == resource[:2] else None


def _run_of_pods(run: bytes, envelope: ObjectList) -> list[ParsedObject] | None:
    """Nearly all of a large dump is pods, which this reads in one pass and not in two."""
    try:
        pods = _pods.decode(run)
    except msgspec.ValidationError:
        return None
    types = {(pod.kind or envelope.kind, pod.api_version or envelope.api_version) for pod in pods}
    return (
        [ParsedObject(POD, pod) for pod in pods] if types == {(POD.kind, POD.api_version)} else None
    )
