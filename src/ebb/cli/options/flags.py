"""Flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from ebb.inputs.files.config import Config


class Form(StrEnum):
    """The values of --output."""

    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class WideForm(StrEnum):
    """The values of --output, where the table fits one screen and `wide` has the rest."""

    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


WideOutput = Annotated[
    WideForm, Option("--output", "-o", help="The form of the result. `wide` leaves nothing out.")
]
Output = Annotated[Form, Option("--output", "-o", help="The form of the result.")]
Files = Annotated[
    list[str] | None,
    Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="Read this file, folder or - (stdin), and no cluster. Repeatable.",
    ),
]
Kubeconfig = Annotated[
    Path | None, Option(envvar="EBB_KUBECONFIG", help="The kubeconfig file, as for kubectl.")
]
Context = Annotated[str | None, Option(envvar="EBB_CONTEXT", help="The kubeconfig context.")]
Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="The subject's namespace. ebb reads them all.")
]
AllNamespaces = Annotated[
    bool, Option("--all-namespaces", "-A", help="Look for the subject in every namespace.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", envvar="EBB_CONFIG", help="Settings, plugins and profiles.")
]
Now = Annotated[str | None, Option(metavar="TIME", help="Answer as of this RFC 3339 time.")]
WorkloadName = Annotated[
    list[str], Argument(metavar="KIND/NAME", help="deploy/NAME, rs/NAME or rollout/NAME.")
]
Replicas = Annotated[int, Option(min=0, max=2**31 - 1, help="The count to scale to.")]
Binaries = Annotated[
    Path | None,
    Option(
        envvar="EBB_BINARIES",
        metavar="FOLDER",
        help="Take etcd and the kube-* programs from here, and fetch nothing.",
    ),
]
SchedulerConfig = Annotated[
    Path | None,
    Option(
        envvar="EBB_SCHEDULER_CONFIG",
        metavar="FILE",
        help="The cluster's KubeSchedulerConfiguration, if it is not the default one.",
    ),
]
# Nodes and snapshots have no namespace. As kubectl does, such commands still take the flags.
UnusedNamespace = Annotated[str | None, Option("--namespace", "-n", hidden=True)]
UnusedAllNamespaces = Annotated[bool, Option("--all-namespaces", "-A", hidden=True)]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show it, and change nothing.")]
Timeout = Annotated[
    str | None,
    Option(metavar="TIME", help="Stop after this long, and undo unfinished moves. By default 15m."),
]
PendingTimeout = Annotated[
    str | None,
    Option(
        metavar="TIME", help="Stop if a replacement finds no node in this time. By default 30s."
    ),
]
AskPods = Annotated[
    bool,
    Option("--ask-pods", help="Read the load of pods with kube-ebb.io/load: idle ones go first."),
]
RefusedFiles = Annotated[list[str] | None, Option("--filename", "-f", hidden=True)]


def read_config(config: Path | None, scheduler_config: Path | None) -> "Config":
    from ebb.inputs.files.config import load_config
    from ebb.inputs.files.scheduler_config import load_schedulers

    return load_config(config, load_schedulers(scheduler_config))
