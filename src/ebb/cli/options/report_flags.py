"""The flags that `plan`, `check` and `simulate` share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from ebb.errors import InputError


def _writable(path: Path | None) -> Path | None:
    """The path is checked first, so that no long run ends with nowhere to put its report."""
    if path and path.is_dir():
        raise InputError(f"--html takes a file, and {path} is a folder")
    if path and not path.parent.is_dir():
        raise InputError(f"--html: there is no folder {path.parent}")
    if path and not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"--html: {path} may not be written")
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as present:
            if present.read(1) not in (b"", b"<"):
                raise InputError(f"--html would overwrite {path}, which is not a report")
    return path


Html = Annotated[
    Path | None,
    Option(metavar="FILE", callback=_writable, help="Also write a report that works offline."),
]
NodeTypes = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="The nodes that can be provisioned, and their prices.  "
        "[default: the cluster's own shapes, priced by size]",
    ),
]
