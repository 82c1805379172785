"""Which namespace holds ebb's state. The controller and every CLI must reach the same answer."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from ebb.errors import ClusterError, InputError
from ebb.inputs.decoding.resources import DEPLOYMENT
from ebb.kube.client import Client
from ebb.kube.kubeconfig import Connection
from ebb.model.markers import SYSTEM_NAMESPACE

_STATED, _RELEASE = "EBB_STATE_NAMESPACE", "EBB_RELEASE_NAMESPACE"
_CONTROLLER = "kube-ebb"


@asynccontextmanager
async def connected(connection: Connection) -> AsyncIterator[Client]:
    """A client whose `connection.state_namespace` is that of the cluster's own ebb."""
    async with Client(connection) as client:
        await find_state_namespace(client)
        yield client


async def find_state_namespace(client: Client) -> None:
    client.connection = replace(client.connection, state_namespace=await _state_namespace(client))


async def find_controllers(client: Client) -> list[Any]:
    """The chart's Deployment, wherever it was installed."""
    return await client.find_everywhere(DEPLOYMENT, _CONTROLLER)


def pause_namespaces(client: Client) -> set[str]:
    """Whoever pauses evictions need not know where the state is."""
    return {client.connection.state_namespace, SYSTEM_NAMESPACE, release_namespace()}


def is_state_namespace_stated() -> bool:
    return bool(_named_in(os.environ))


def release_namespace() -> str:
    """Where the chart has put this controller. Empty if it has not."""
    return os.environ.get(_RELEASE, "")


async def _state_namespace(client: Client) -> str:
    if own := _named_in(os.environ):
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", own):
            raise InputError(f"${_STATED} must be the name of a namespace, not {own!r}")
        return own
    installs = await find_controllers(client)
    answers = {_named_in(variables_of(deployment)) for deployment in installs} - {""}
    if len(answers) > 1:
        raise ClusterError(
            f"ebb is installed more than once, with state in {' and '.join(sorted(answers))}. "
            f"Name one in ${_STATED}."
        )
    return answers.pop() if answers else SYSTEM_NAMESPACE


def _named_in(variables: Mapping[str, str]) -> str:
    return variables.get(_STATED) or variables.get(_RELEASE, "")


def variables_of(deployment: Any) -> Mapping[str, str]:
    return {
        variable["name"]: variable.get("value", "")
        for container in deployment["spec"]["template"]["spec"]["containers"]
        for variable in container.get("env", ())
    }
