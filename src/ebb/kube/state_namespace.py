"""Which namespace holds ebb's state. The controller and every CLI must reach the same answer."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import DEPLOYMENT, LEASE, STATE, Resource
from ebb.kube.client import ApiError, Client
from ebb.kube.kubeconfig import Connection
from ebb.kube.lease import DRAIN_LEASE, LEADER_LEASE
from ebb.model.markers import SYSTEM_NAMESPACE

_STATED, _RELEASE = "EBB_STATE_NAMESPACE", "EBB_RELEASE_NAMESPACE"
_CONTROLLER = "kube-ebb"
# The surest sign first: a CLI can leave the other two, but only a controller leads.
_SIGNS = ((LEASE, LEADER_LEASE), (STATE, STATE.only_name), (LEASE, DRAIN_LEASE))


@asynccontextmanager
async def connected(connection: Connection) -> AsyncIterator[Client]:
    """A client whose `connection.state_namespace` is that of the cluster's own ebb."""
    async with Client(connection) as client:
        await find_state_namespace(client)
        yield client


async def find_state_namespace(client: Client) -> None:
    client.connection = replace(client.connection, state_namespace=await _state_namespace(client))


async def namespaces_with_state(client: Client) -> list[str]:
    """The one in use, and unless that was stated, those in which an earlier install left some."""
    found = {client.connection.state_namespace}
    for resource, name in () if os.environ.get(_STATED) else _SIGNS:
        found |= {item["metadata"]["namespace"] for item in await _named(client, resource, name)}
    return sorted(found)


async def find_controllers(client: Client) -> list[Any]:
    """The chart's Deployment, wherever it was installed."""
    return await _named(client, DEPLOYMENT, _CONTROLLER)


def pause_namespaces(client: Client) -> set[str]:
    """Whoever pauses evictions need not know where the state is."""
    return {client.connection.state_namespace, SYSTEM_NAMESPACE, release_namespace()}


def release_namespace() -> str:
    """Where the chart has put this controller. Empty if it has not."""
    return os.environ.get(_RELEASE, "")


async def _state_namespace(client: Client) -> str:
    if stated := os.environ.get(_STATED):
        return stated
    if release := os.environ.get(_RELEASE):
        # Roles written by hand may allow only kube-system.
        return await _in_use(client, release, if_forbidden=SYSTEM_NAMESPACE)
    installs = {
        item["metadata"]["namespace"]: _variables(item) for item in await find_controllers(client)
    }
    answers = {
        variables.get(_STATED) or await _in_use(client, namespace, if_forbidden=namespace)
        for namespace, variables in installs.items()
        if variables.get(_STATED) or variables.get(_RELEASE)
    }
    if len(answers) > 1:
        raise ClusterError(
            f"ebb is installed more than once, with state in {' and '.join(sorted(answers))}. "
            f"Name one in ${_STATED}."
        )
    return answers.pop() if answers else SYSTEM_NAMESPACE


async def _in_use(client: Client, release: str, if_forbidden: str) -> str:
    """State stays where it is, so that old and new replicas share their Leases in an upgrade."""
    may_read_release = False
    for resource, name in _SIGNS:
        for namespace in (release, SYSTEM_NAMESPACE):
            try:
                if await client.find(resource.path(namespace, name)):
                    return namespace
                may_read_release |= namespace == release
            except ApiError as error:
                if error.status != 403:
                    raise
    return release if may_read_release else if_forbidden


async def _named(client: Client, resource: Resource, name: str) -> list[Any]:
    """In all namespaces. Empty for a user who may not look."""
    try:
        listed = await client.get(f"{resource.path('')}?fieldSelector=metadata.name%3D{name}")
    except ApiError as error:
        if error.status != 403:
            raise
        return []
    return list(listed.get("items") or ())


def _variables(deployment: Any) -> Mapping[str, str]:
    return {
        variable["name"]: variable.get("value", "")
        for container in deployment["spec"]["template"]["spec"]["containers"]
        for variable in container.get("env", ())
    }
