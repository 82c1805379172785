"""Which files of a folder or a tar archive may hold objects, and of what kind."""

import io
import tarfile
from collections.abc import Iterable
from pathlib import PurePosixPath

from ebb.errors import InputError
from ebb.inputs.decoding.resources import AUTOSCALER, CLAIM, PDB, VOLUME, resource_named
from ebb.inputs.files.kustomize import FILE_NAMES

MAX_MEMBERS = 200_000
_SUFFIXES = (".json", ".yaml", ".yml")
# Where a support bundle of troubleshoot.sh keeps what it got from the API server.
_RESOURCES = "cluster-resources"
_SHORT_NAMES = {"pvs": VOLUME, "pvcs": CLAIM, "hpa": AUTOSCALER, "hpas": AUTOSCALER, "pdbs": PDB}


def manifests_among(names: Iterable[str], source: str) -> dict[str, str]:
    """In the order to read them in, each with the kind of its objects that state none."""
    paths = {PurePosixPath(name): name for name in names if _may_be_manifest(name)}
    bundles = {path.parents[1] for path in paths if path.parts[-2:] == (_RESOURCES, "nodes.json")}
    kinds = {}
    for path, name in sorted(paths.items()):
        bundle = next((folder for folder in path.parents if folder in bundles), None)
        if bundle is None or bundle == path.parent:
            kinds[name] = ""
        # A bundle's other folders hold files copied out of containers and hosts.
        elif (parts := path.relative_to(bundle).parts)[0] == _RESOURCES:
            kind = _kind_in_bundle(parts[1:])
            # A custom resource is saved twice, and the redactor keeps only the JSON valid.
            has_twin = path.suffix == ".yaml" and path.with_suffix(".json") in paths
            if kind is not None and not has_twin:
                kinds[name] = kind
    if not kinds:
        raise InputError(f"{source}: this folder has no .json, .yaml or .yml file")
    return kinds


def _kind_in_bundle(parts: tuple[str, ...]) -> str | None:
    """None for a folder of a kind that ebb does not read. Empty if the place does not tell."""
    if parts[0] == "custom-resources" and len(parts) > 1:
        resource = resource_named(parts[1].removesuffix(".json").removesuffix(".yaml"))
        return resource.kind if resource else None
    word = parts[0].partition(".")[0].replace("-", "")
    if (resource := _SHORT_NAMES.get(word) or resource_named(word)) and len(parts) <= 2:
        return resource.kind
    return "" if len(parts) == 1 else None


def is_tar(data: bytes) -> bool:
    return data[257:265] in (tarfile.POSIX_MAGIC, tarfile.GNU_MAGIC)


def tar_members(data: bytes, source: str) -> dict[str, memoryview]:
    """Its plain files, as views of `data`. No link is followed, and nothing is written."""
    members = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                if count > MAX_MEMBERS:
                    raise InputError(f"{source}: more than the limit of {MAX_MEMBERS:,} files")
                if member.size < 0 or member.issparse():
                    raise tarfile.ReadError(f"{member.name} is not stored whole")
                if member.isfile():
                    members[member.name] = memoryview(data)[member.offset_data :][: member.size]
            # tarfile takes a broken or missing header for the archive's end.
            if not data.startswith(bytes(tarfile.BLOCKSIZE), archive.offset):
                raise tarfile.ReadError("it is cut short")
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{source}: broken tar archive: {error}") from error
    return members


def _may_be_manifest(name: str) -> bool:
    last = name.rpartition("/")[2]
    has_suffix = last.lower().removesuffix(".gz").endswith(_SUFFIXES)
    return (has_suffix and not last.startswith(".")) or last in FILE_NAMES
