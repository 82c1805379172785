"""Flags that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from ebb.inputs.files.config import Config
    from ebb.kube.kubeconfig import Connection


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
Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="The subject's namespace. ebb reads them all.")
]
AllNamespaces = Annotated[
    bool, Option("--all-namespaces", "-A", help="Look for the subject in every namespace.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", envvar="EBB_CONFIG", help="Settings, plugins and profiles.")
]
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
AskPods = Annotated[
    bool,
    Option("--ask-pods", help="Read the load of pods with kube-ebb.io/load: idle ones go first."),
]
RefusedFiles = Annotated[list[str] | None, Option("--filename", "-f", hidden=True)]


@dataclass
class ClusterFlags:
    """The flags that name a live cluster."""

    kubeconfig: Annotated[
        Path | None, Option(envvar="EBB_KUBECONFIG", help="The kubeconfig file, as for kubectl.")
    ] = None
    context: Annotated[str | None, Option(envvar="EBB_CONTEXT", help="The kubeconfig context.")] = (
        None
    )

    def connection(self) -> "Connection":
        from ebb.kube.kubeconfig import find_connection

        return find_connection(self.kubeconfig, self.context)


@dataclass
class InputFlags(ClusterFlags):
    """The flags of a command that reads a live cluster or files."""

    files: Annotated[
        list[str] | None,
        Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Read this file, folder or - (stdin), and no cluster. Repeatable.",
        ),
    ] = None
    now: Annotated[str | None, Option(metavar="TIME", help="Answer as of this RFC 3339 time.")] = (
        None
    )


@dataclass
class ConfigFlags:
    """The flags that name ebb's settings and the scheduler's."""

    config: ConfigFile = None
    scheduler_config: SchedulerConfig = None

    def load(self) -> "Config":
        from ebb.inputs.files.config import load_config
        from ebb.inputs.files.scheduler_config import load_schedulers

        return load_config(self.config, load_schedulers(self.scheduler_config))


@dataclass
class EvictFlags(ConfigFlags):
    """The flags of a command that evicts."""

    ask_pods: AskPods = False
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Show it, and change nothing.")] = False
    timeout: Annotated[
        str | None,
        Option(
            metavar="TIME", help="Stop after this long, and undo unfinished moves. By default 15m."
        ),
    ] = None
    pending_timeout: Annotated[
        str | None,
        Option(
            metavar="TIME", help="Stop if a replacement finds no node in this time. By default 30s."
        ),
    ] = None


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turns each parameter that is a dataclass into one flag for each of its fields.

    Typer cannot share a group of flags. It reads them from the signature, so that is replaced.
    """
    stated = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in stated.items() if is_dataclass(each.annotation)
    }
    parameters = [each for name, each in stated.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
