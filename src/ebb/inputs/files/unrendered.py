"""Leaves out the files that Helm or Kustomize has to render first, and says so."""

import posixpath
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from ebb.errors import InputError
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files import helm, kustomize


def without_unrendered(
    names: Iterable[str], read: Callable[[str], bytes], shown: Callable[[str], str]
) -> tuple[list[str], list[str]]:
    """The names of the files to read, and advice about the others.

    `shown` gives a folder's name as the user would type it.
    """
    paths = {PurePosixPath(posixpath.normpath(name)): name for name in names}
    charts = helm.charts_among(paths)
    for path in set().union(*charts.values()):
        del paths[path]
    overlays = kustomize.overlays_among(
        paths, lambda path: _fields(read(paths[path]), shown(str(path)))
    )
    for path in set().union(*overlays.values()):
        del paths[path]
    advice = []
    if charts:
        advice.append(helm.chart_advice([shown(str(folder)) for folder in charts]))
    if overlays:
        advice.append(kustomize.overlay_advice([shown(str(folder)) for folder in overlays]))
    return list(paths.values()), advice


def refuse_unrendered(path: Path, read: Callable[[Path], bytes]) -> None:
    """For a path that the user named. By itself, a patch may look like a whole object."""
    if path.name == "Chart.yaml":
        raise InputError(helm.chart_advice([str(path.parent)]))
    if path.name in kustomize.FILE_NAMES:
        raise InputError(kustomize.overlay_advice([str(path.parent)]))
    if folder := _patched_folder(path, read):
        advice = kustomize.build_advice(shlex.quote(folder))
        raise InputError(f"{path}: Kustomize applies this as a patch. {advice}")


def _patched_folder(path: Path, read: Callable[[Path], bytes]) -> str | None:
    """The kustomization beside or just above this file or folder that takes patches from it."""
    target = PurePosixPath(posixpath.normpath(path.absolute().as_posix()))
    for folder in target.parents[:2]:
        for file in filter(Path.is_file, (Path(folder, name) for name in kustomize.FILE_NAMES)):
            try:
                patches = kustomize.patches_of(folder, _fields(read(file), str(file)))
            except InputError:
                continue  # The user did not ask about that file.
            if any(target in (patch, patch.parent) for patch in patches):
                return posixpath.relpath(folder)
    return None


def _fields(data: bytes, name: str) -> kustomize.Fields:
    first = next(filter(None, yaml_documents(data, name)), None)
    return first if isinstance(first, dict) else {}
