"""Files as users have them, into UTF-8 bytes."""

import codecs
import contextlib
import gzip
import io
import json
import mmap
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from ebb.errors import InputError
from ebb.inputs.files.folders import is_tar, manifests_among, tar_members
from ebb.inputs.files.long_list import LONG, Text
from ebb.inputs.files.unrendered import refuse_unrendered, without_unrendered
from ebb.model.location import STDIN

MAX_BYTES = 4 << 30
MAX_INFLATION = 500
_CHUNK = 16 << 20


class Source(NamedTuple):
    """One file's name and contents."""

    name: str
    data: Text
    in_folder: bool = False
    kind: str = ""
    """Of its objects that state none, where its place in a support bundle tells."""
    left_out: str = ""
    """Advice that stands in for files which have to be rendered first. There is no data then."""


def read_sources(paths: Iterable[str]) -> Iterator[Source]:
    """Each path is a file, a folder, a tar archive, or `-` for standard input."""
    for path in paths:
        if path == "-":
            yield from _unpacked(sys.stdin.buffer.read(MAX_BYTES + 1), STDIN)
            continue
        refuse_unrendered(Path(path), read_file)
        if Path(path).is_dir():
            yield from _in_folder(Path(path))
        elif mapped := _mapped(Path(path)):
            yield Source(path, mapped)
        else:
            yield from _unpacked(_read(Path(path)), path)


def _in_folder(folder: Path) -> Iterator[Source]:
    def shown(name: str) -> str:
        return str(folder / os.path.relpath(name, folder))

    # Absolute, as a bundle is known by the name of a folder, which may be this one.
    found = {file.absolute().as_posix(): file for file in folder.rglob("*")}
    kinds = manifests_among(found, str(folder))
    files = (name for name in kinds if found[name].is_file())
    names, advice = without_unrendered(files, lambda name: read_file(found[name]), shown)
    yield from (Source(str(folder), b"", True, left_out=text) for text in advice)
    for name in names:
        file = found[name]
        yield Source(str(file), _mapped(file) or read_file(file), True, kinds[name])


def _unpacked(data: bytes, name: str) -> Iterator[Source]:
    room = min(MAX_BYTES, max(2 * _CHUNK, MAX_INFLATION * len(data)))
    data = _inflated(data, name)
    if data.startswith(b"PK\x03\x04"):
        raise InputError(f"{name}: ebb does not read zip archives. Unzip it, and pass the folder")
    if not is_tar(data):
        yield Source(name, _as_utf8(data, name))
        return
    members = tar_members(data, name)

    def read(member: str) -> bytes:
        nonlocal room
        where = f"{name}: {member}"
        content = _inflated(bytes(members[member]), where)
        # Its members may be gzipped too, and must not multiply the limit.
        room -= len(content)
        if room < 0:
            raise InputError(f"{name}: inflates more than {MAX_INFLATION} times, or past the limit")
        return _as_utf8(content, where)

    def shown(member: str) -> str:
        """Helm takes a packaged chart as it is."""
        is_package = len(Path(member).parts) == 1 and f"{member}/Chart.yaml" in members
        return name if is_package and name != STDIN else member

    kinds = manifests_among(members, name)
    names, advice = without_unrendered(kinds, read, shown)
    yield from (Source(name, b"", True, left_out=text) for text in advice)
    for member in names:
        yield Source(f"{name}: {member}", read(member), True, kinds[member])


def _mapped(path: Path) -> mmap.mmap | None:
    """A large JSON file is mapped, so that it need not all be in memory at once."""
    with contextlib.suppress(OSError):
        if path.is_file() and LONG <= path.stat().st_size <= MAX_BYTES:
            with path.open("rb") as file:
                if file.read(2) in (b"{\n", b"{\r"):
                    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return None


def read_file(path: Path) -> bytes:
    return _as_utf8(_inflated(_read(path), str(path)), str(path))


def _read(path: Path) -> bytes:
    try:
        _check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return file.read() if path.is_file() else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def as_text(data: bytes) -> str:
    """For what people and other programs write, which may be in a Windows code page."""
    known = ["utf_8", "cp1252", "latin_1"]
    return str(
        from_bytes(data, threshold=inf, cp_isolation=known, preemptive_behaviour=False).best()
    )


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_BYTES >> 30} GiB")


def _as_utf8(data: bytes, name: str) -> bytes:
    encoding = json.detect_encoding(data)
    try:
        is_utf8 = encoding.startswith("utf-8")
        return data.removeprefix(codecs.BOM_UTF8) if is_utf8 else data.decode(encoding).encode()
    except UnicodeError as error:
        raise InputError(f"{name}: not text: it starts like {encoding}, but is not") from error


def _inflated(data: bytes, name: str) -> bytes:
    _check_size(len(data), name)
    if not data.startswith(b"\x1f\x8b"):
        return data
    inflated = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=(packed := io.BytesIO(data))) as file:
            while chunk := file.read(_CHUNK):
                inflated.write(chunk)
                _check_size(inflated.tell(), name)
                if inflated.tell() > max(2 * _CHUNK, MAX_INFLATION * packed.tell()):
                    raise InputError(f"{name}: inflates more than {MAX_INFLATION} times")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name}: broken gzip data: {error}") from error
    return inflated.getvalue()
