"""The control plane's programs: from a folder that the user names, or fetched on first use."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ebb.errors import ClusterError, InputError

KUBERNETES_VERSION = "1.34.3"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

FetchProgress = Callable[[int, int], None]
"""Bytes fetched, and bytes in all."""

_OR_NAME_A_FOLDER = f"or name a folder that holds {', '.join(PROGRAMS)} with --binaries"


class Unavailable(ClusterError):
    """The programs cannot be had on this machine."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ebb"


async def find_binaries(named: Path | None, progress: FetchProgress = lambda *_: None) -> Path:
    if named:
        for folder in (named, named / "bin"):
            if not _missing(folder):
                return folder.absolute()
        raise InputError(f"{named} lacks these programs: {', '.join(_missing(named))}")
    prefix = cache_folder() / f"kubernetes-{KUBERNETES_VERSION}"
    if _missing(prefix / "bin"):
        await fetch(prefix, [f"kubernetes-server={KUBERNETES_VERSION}", "etcd"], PROGRAMS, progress)
    return prefix / "bin"


def _missing(folder: Path, programs: Sequence[str] = PROGRAMS) -> list[str]:
    return [name for name in programs if shutil.which(name, path=folder) is None]


async def fetch(
    prefix: Path, packages: Sequence[str], programs: Sequence[str], progress: FetchProgress
) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError as error:
        raise Unavailable(
            "fetching the control plane needs ebb's `sandbox` extra. Install ebb with it "
            f"(in a checkout: pip install '.[sandbox]'), {_OR_NAME_A_FOLDER}."
        ) from error

    class Reporter(rattler.InstallerReporter):
        def __init__(self, total: int) -> None:
            self._total = total
            self._fetched: list[int] = []

        def on_download_start(self, cache_entry: int) -> int:
            self._fetched.append(0)
            return len(self._fetched) - 1

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            self._fetched[download_idx] = progress
            report(sum(self._fetched), self._total)

    report = progress
    report(0, 0)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # Installed aside and then renamed, so that an interrupted fetch leaves no half of one.
        with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="fetching-") as scratch:
            records = await rattler.solve(
                ["conda-forge"],
                packages,
                gateway=rattler.Gateway(cache_dir=Path(scratch, "index")),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(
                records,
                Path(scratch, "prefix"),
                cache_dir=Path(scratch, "packages"),
                show_progress=False,
                reporter=Reporter(sum(record.size or 0 for record in records)),  # type: ignore[abstract]
            )
            if _missing(prefix / "bin", programs):
                shutil.rmtree(prefix, ignore_errors=True)
                os.rename(Path(scratch, "prefix"), prefix)
    except SolverError as error:
        raise Unavailable(
            f"conda-forge has no Kubernetes {KUBERNETES_VERSION} control plane for this platform. "
            f"Use Linux, {_OR_NAME_A_FOLDER}."
        ) from error
    except Exception as error:  # rattler's errors share no base class
        cause = (str(error).splitlines() or [repr(error)])[0]
        raise Unavailable(
            f"cannot fetch the control plane from conda-forge ({cause}). "
            f"Retry, {_OR_NAME_A_FOLDER}."
        ) from error
    if missing := _missing(prefix / "bin", programs):
        raise Unavailable(f"conda-forge's packages lack {', '.join(missing)} here.")
