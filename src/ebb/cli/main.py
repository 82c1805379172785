"""The `ebb` command."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from ebb import __version__
from ebb.cli.commands.check.command import check
from ebb.cli.commands.cleanup import cleanup
from ebb.cli.commands.consolidate.command import consolidate
from ebb.cli.commands.demo.command import demo
from ebb.cli.commands.drain.command import drain
from ebb.cli.commands.explain.command import explain
from ebb.cli.commands.fit.command import fit
from ebb.cli.commands.plan.command import plan
from ebb.cli.commands.rebalance.command import rebalance
from ebb.cli.commands.run import run
from ebb.cli.commands.sandbox import sandbox
from ebb.cli.commands.scale import scale
from ebb.cli.commands.simulate.command import simulate
from ebb.cli.commands.snapshot import snapshot
from ebb.cli.commands.status.command import status
from ebb.cli.options.flags import with_flag_groups
from ebb.errors import EbbError, InputError
from ebb.model.printable import printable

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo,
    check,
    explain,
    fit,
    plan,
    simulate,
    snapshot,
    scale,
    consolidate,
    rebalance,
    drain,
    run,
    status,
    cleanup,
    sandbox,
):
    app.command()(with_flag_groups(command))


_KUBECTL_SPELLINGS = {
    "--dry-run=client": "--dry-run",
    "--dry-run=server": "--dry-run",
    "--dry-run=true": "--dry-run",
    "--delete-local-data": "--delete-emptydir-data",
    **{
        f"{flag}=true": flag
        for flag in ("--force", "--ignore-daemonsets", "--delete-emptydir-data")
    },
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ebb {__version__}")
        raise typer.Exit


@app.callback()
def ebb(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Decide what leaves when a Kubernetes cluster shrinks."""


def main() -> None:
    # NumPy would start a thread for each core, for linear algebra that ebb never does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Without this, Python would search everything that ebb has read for garbage when it exits.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Like kubectl, ebb writes UTF-8 in every locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        words = [word for word in sys.argv[1:] if word != "--dry-run=none"]
        app([_KUBECTL_SPELLINGS.get(word, word) for word in words])
    except EbbError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(error.exit_status)
    except ModuleNotFoundError as error:
        hint = "The image is for `ebb run` and `ebb cleanup`. For the rest, install ebb with pip."
        print(f"error: {error.name} is not installed. {hint}", file=sys.stderr)
        sys.exit(InputError.exit_status)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
