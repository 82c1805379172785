"""The control plane's programs, with a progress bar if they must be fetched."""

from pathlib import Path

from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

from ebb.cli.output.console import console
from ebb.sandbox.binaries import KUBERNETES_VERSION, find_binaries


async def binaries_with_progress(named: Path | None) -> Path:
    columns = "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn()
    bar = Progress(*columns, console=console(stderr=True))
    task = bar.add_task(f"Fetching Kubernetes {KUBERNETES_VERSION}, once", total=None)

    def report(fetched: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=fetched, total=total or None)

    try:
        return await find_binaries(named, report)
    finally:
        if bar.live.is_started:
            bar.stop()
