"""Puts nodes, or a whole saved cluster with its pods where they were, into a sandbox."""

import asyncio
import copy
import secrets
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import (
    BY_KIND,
    DEPLOYMENT,
    NAMESPACE,
    NODE,
    POD,
    REPLICA_SET,
    STORAGE,
)
from ebb.kube.client import MERGE_PATCH, Client, Conflict
from ebb.kube.tasks import for_each
from ebb.model.markers import HOSTNAME, ZONE
from ebb.sandbox.kubelet import READY, address_status

Manifest = dict[str, Any]

_WAIT_SECONDS = 60
_CONNECTIONS = 8


def node_manifest(name: str, zone: str) -> Manifest:
    size = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: zone}},
        "status": {
            "capacity": size,
            "allocatable": size,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def nodes_in_zones(count: int, zones: int) -> list[Manifest]:
    letters = [chr(ord("a") + index % zones) for index in range(count)]
    return [
        node_manifest(f"{letter}{index // zones + 1}", letter)
        for index, letter in enumerate(letters)
    ]


async def until(what: str, condition: Callable[[], Awaitable[object]]) -> None:
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            while not await condition():
                await asyncio.sleep(0.02)
    except TimeoutError as error:
        raise ClusterError(f"the sandbox did not get to this in time: {what}") from error


async def populate(client: Client, manifests: Iterable[Manifest]) -> None:
    """Pods come first and are adopted. Any other way, their owners would make their own."""
    by_kind: dict[str, list[Manifest]] = {}
    for manifest in manifests:
        by_kind.setdefault(manifest["kind"], []).append(_as_new(manifest))
    pods, replica_sets = by_kind.pop(POD.kind, []), by_kind.pop(REPLICA_SET.kind, [])
    for resource in (NAMESPACE, NODE, *STORAGE):
        await for_each(by_kind.pop(resource.kind, []), partial(_create, client), _CONNECTIONS)
    await for_each(pods, partial(_create_pod, client), _CONNECTIONS)
    if replica_sets:
        await _until_controllers_see_pods(client)
    for owners in (replica_sets, by_kind.pop(DEPLOYMENT.kind, [])):
        await for_each(owners, partial(_create_owner, client), _CONNECTIONS)
    await for_each(chain(*by_kind.values()), partial(_create, client), _CONNECTIONS)
    for replica_set in replica_sets:
        await _until_observed(client, replica_set)


def _as_new(manifest: Manifest) -> Manifest:
    new = copy.deepcopy(manifest)
    kept = ("name", "namespace", "labels", "annotations")
    new["metadata"] = {key: value for key, value in new["metadata"].items() if key in kept}
    if new["kind"] == REPLICA_SET.kind:
        # A Deployment adopts by label.
        new["metadata"].setdefault("labels", new["spec"]["template"]["metadata"]["labels"])
    return new


def _path(manifest: Manifest, named: bool = False) -> str:
    metadata = manifest["metadata"]
    name = metadata["name"] if named else ""
    return BY_KIND[manifest["kind"]].path(metadata.get("namespace", "default"), name)


async def _create(client: Client, manifest: Manifest) -> None:
    try:
        await client.request("POST", _path(manifest), manifest)
    except Conflict:
        if manifest["kind"] != NAMESPACE.kind:
            raise
        await client.request("PATCH", _path(manifest, named=True), manifest, MERGE_PATCH)


async def _create_pod(client: Client, pod: Manifest) -> None:
    status = pod.pop("status", None)
    if status and pod["spec"].get("nodeName"):
        pod["metadata"]["annotations"] = {**pod["metadata"].get("annotations", {}), READY: "keep"}
    created = await client.create(_path(pod), pod)
    if status and pod["spec"].get("nodeName"):
        status |= address_status(created["metadata"]["resourceVersion"])
        await client.request("PATCH", _path(pod, True) + "/status", {"status": status}, MERGE_PATCH)


async def _create_owner(client: Client, manifest: Manifest) -> None:
    await _create(client, manifest)
    await _until_observed(client, manifest)


async def _until_observed(client: Client, manifest: Manifest) -> None:
    async def is_observed() -> bool:
        live = await client.get(_path(manifest, named=True))
        return bool(live["status"].get("observedGeneration") == live["metadata"]["generation"])

    await until(f"its controller saw {manifest['metadata']['name']}", is_observed)


async def _until_controllers_see_pods(client: Client) -> None:
    """A ReplicaSet of 0 deletes one last pod. The controller's cache has all the others by then."""
    name = f"ebb-marker-{secrets.token_hex(4)}"
    metadata = {"name": name, "labels": {"app": name}}
    spec = {"containers": [{"name": "main", "image": "pause"}], "schedulerName": "none"}
    template = {"metadata": metadata, "spec": spec}
    owner = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    await client.create(POD.path("kube-system"), template)
    await client.create(REPLICA_SET.path("kube-system"), {"metadata": metadata, "spec": owner})

    async def is_gone() -> bool:
        found = await client.get(f"{POD.path('kube-system')}?labelSelector=app%3D{name}")
        return not found["items"]

    await until("the controller manager saw the pods", is_gone)
    await client.request("DELETE", REPLICA_SET.path("kube-system", name))
