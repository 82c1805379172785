"""A progress bar on stderr, for work that turns out to be long. Only a terminal gets one."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress

from ebb.cli.output.console import console
from ebb.model.printable import printable
from ebb.model.progress import Progress, no_progress

_WAIT_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, rich.progress.TaskID] = {"Reading": bar.add_task("Reading", total=None)}

    def report(doing: str, done: int, total: int) -> None:
        if doing not in tasks:
            bar.remove_task(tasks.popitem()[1])
            tasks[doing] = bar.add_task(printable(doing), total=total or None)
        bar.update(tasks[doing], completed=done)

    appear = threading.Timer(_WAIT_SECONDS, bar.start)
    appear.start()
    try:
        yield report
    finally:
        appear.cancel()
        appear.join()
        if bar.live.is_started:
            bar.stop()
