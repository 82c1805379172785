"""Files that say what will be applied only once Kustomize has built them.

A patch is no whole object, and its base may have faults that the patch mends. So if a
kustomization changes anything, ebb leaves out all that it is built from.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ebb.inputs.decoding.resources import (
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    ROLLOUT,
    STATEFUL_SET,
    Resource,
)
from ebb.model.reasons import listed

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_INCLUDES = ("resources", "bases", "components")
_PATCHES = ("patches", "patchesStrategicMerge", "patchesJson6902")
_CHANGES = (
    *_PATCHES,
    "replicas",
    "replacements",
    "vars",
    "transformers",
    "generators",
    "helmCharts",
    "labels",
    "commonLabels",
)
# These keep one kustomization's objects consistent, but decide how those of several meet.
_RENAMES = ("namespace", "namePrefix", "nameSuffix")
_PATCHED_KINDS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, ROLLOUT, JOB)
_JSON_PATCH = re.compile(rb"""\bop["']?\s*:\s*["']?(add|remove|replace|move|copy|test)\b""")

Fields = dict[str, Any]


class _Kustomization(NamedTuple):
    files: set[PurePosixPath]
    """Its own file, and those that it names."""
    includes: set[PurePosixPath]
    """The folders of the kustomizations that it builds on."""
    needs_build: bool
    is_component: bool


def overlays_among(
    paths: Collection[PurePosixPath], read: Callable[[PurePosixPath], Fields]
) -> dict[PurePosixPath, set[PurePosixPath]]:
    """The folder of each kustomization that has to be built, with the files that go into it."""
    own_files = {path.parent: path for path in paths if path.name in FILE_NAMES}
    found = {
        folder: _kustomization(path, read(path), paths, own_files)
        for folder, path in own_files.items()
    }
    included = [folder for each in found.values() for folder in each.includes]
    is_shared = len(set(included)) < len(included)
    # An overlay makes a better example than a component, which cannot be built alone.
    roots = sorted(found.keys() - included, key=lambda folder: (found[folder].is_component, folder))
    overlays = {}
    for root in roots:
        tree = _built_from(root, found)
        if any(each.needs_build or (is_shared and each.includes) for each in tree):
            overlays[root] = {path for each in tree for path in each.files}
    return overlays


def _kustomization(
    path: PurePosixPath,
    fields: Fields,
    paths: Collection[PurePosixPath],
    folders: Collection[PurePosixPath],
) -> _Kustomization:
    parts = _named(path.parent, fields, _INCLUDES)
    changes = _CHANGES + _RENAMES if len(folders) > 1 else _CHANGES
    lacks_a_part = any(part not in paths and part not in folders for part in parts)
    return _Kustomization(
        files={path, *(file for file in _named(path.parent, fields, fields) if file in paths)},
        includes={part for part in parts if part in folders},
        needs_build=lacks_a_part or any(fields.get(key) for key in changes),
        is_component=fields.get("kind") == "Component",
    )


def _built_from(
    root: PurePosixPath, found: dict[PurePosixPath, _Kustomization]
) -> list[_Kustomization]:
    seen, waiting = {root}, [root]
    while waiting:
        new = found[waiting.pop()].includes - seen
        seen |= new
        waiting += new
    return [found[folder] for folder in seen]


def patches_of(folder: PurePosixPath, fields: Fields) -> set[PurePosixPath]:
    return _named(folder, fields, _PATCHES)


def _named(folder: PurePosixPath, fields: Fields, keys: Collection[str]) -> set[PurePosixPath]:
    """Each string under these keys as a path, whether or not there is such a file."""
    texts = _strings([fields.get(key) for key in keys])
    return {PurePosixPath(posixpath.normpath(folder / text)) for text in texts}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def is_merge_patch(resource: Resource, parsed: Any) -> bool:
    """True for a workload that lacks most of what makes it whole.

    One missing part is not enough, since a person may leave it out of a what-if.
    """
    if resource not in _PATCHED_KINDS or parsed.metadata.uid:
        return False
    spec = parsed.spec
    if resource is ROLLOUT and spec.workload_ref:
        return False
    has_containers = spec.template.spec is not None and bool(spec.template.spec.containers)
    if resource is JOB:
        return not has_containers
    parts = spec.selector is not None, bool(spec.template.metadata.labels), has_containers
    return sum(parts) <= 1


def is_json_patch(data: bytes) -> bool:
    return bool(_JSON_PATCH.search(data)) and b"apiVersion" not in data


def overlay_advice(folders: list[str]) -> str:
    what = f"{folders[0]} is a kustomization, which ebb does not build"
    if len(folders) > 1:
        what = f"ebb does not build these {len(folders)} kustomizations: {listed(folders, 3)}"
    return f"{what}. {build_advice(shlex.quote(folders[0]))}"


def build_advice(folder: str = "FOLDER") -> str:
    return f"Run `kubectl kustomize {folder} | ebb check -f -`, or use `kustomize build`"
