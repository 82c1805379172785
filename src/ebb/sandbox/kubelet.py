"""Plays the kubelet for every node: bound pods turn Ready, and deleted pods go away."""

import asyncio
from ipaddress import IPv4Address
from typing import Any

import msgspec
from msgspec import Struct, field

from ebb.errors import EbbError
from ebb.inputs.decoding.resources import POD
from ebb.kube.client import STRATEGIC_PATCH, Client, Conflict, Invalid, NotFound
from ebb.kube.tasks import all_of
from ebb.kube.watch import Reflector
from ebb.model.times import format_time

READY = "sandbox.kube-ebb.io/ready"
"""A pod annotation. With "false" the pod runs and is not Ready; with "keep" it is left alone."""

_WORKERS = 8
# The machine's own services listen in 127.0.0.0/16.
_FIRST_ADDRESS, _ADDRESSES = IPv4Address("127.1.0.0"), 254 << 16


def address_status(resource_version: str) -> dict[str, Any]:
    """A loopback address. No two pods share a resourceVersion, so it needs no register."""
    ip = str(_FIRST_ADDRESS + int(resource_version) % _ADDRESSES)
    return {"podIP": ip, "podIPs": [{"ip": ip}]}


class _Metadata(Struct, rename="camel"):
    name: str
    namespace: str
    uid: str
    resource_version: str
    annotations: dict[str, str] = {}
    deletion_timestamp: str | None = None


class _Probe(Struct, rename="camel"):
    initial_delay_seconds: int = 0


class _Container(Struct, rename="camel"):
    name: str
    image: str = ""
    readiness_probe: _Probe = field(default_factory=_Probe)


class _Spec(Struct, rename="camel"):
    containers: list[_Container]
    node_name: str = ""


class _Condition(Struct):
    type: str
    status: str


class _Status(Struct):
    phase: str = ""
    conditions: list[_Condition] = []


class _Pod(Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class Kubelet:
    """Sets the status of every bound pod, and ends deleted ones."""

    def __init__(self, client: Client, grace_seconds: float) -> None:
        self._client = client
        self._grace_seconds = grace_seconds
        self._work: asyncio.Queue[_Pod] = asyncio.Queue()
        self._stopping: set[str] = set()
        self._ready_at: dict[str, float] = {}
        """For the pods whose readiness probe has a delay."""

    async def run(self) -> None:
        reflector = Reflector(self._client, POD, self, optional=False, namespace="")
        await all_of([reflector.run(), *(self._serve() for _ in range(_WORKERS))])

    def begin_list(self) -> None:
        self._stopping.clear()

    async def end_list(self) -> None:
        """A pod that is gone needs nothing."""

    def forbidden(self) -> None:
        """Pods are not optional."""

    def listed(self, item: msgspec.Raw) -> None:
        self.changed(item)

    def deleted(self, item: msgspec.Raw) -> None:
        uid = msgspec.json.decode(item, type=_Pod).metadata.uid
        self._stopping.discard(uid)
        self._ready_at.pop(uid, None)

    def changed(self, item: msgspec.Raw) -> None:
        pod = msgspec.json.decode(item, type=_Pod)
        metadata = pod.metadata
        if not pod.spec.node_name or metadata.uid in self._stopping:
            return
        if metadata.deletion_timestamp:
            self._stopping.add(metadata.uid)
            asyncio.get_running_loop().call_later(self._grace_seconds, self._work.put_nowait, pod)
        elif _needs_status(pod):
            self._work.put_nowait(pod)

    def _is_starting(self, pod: _Pod) -> bool:
        delay = max(
            container.readiness_probe.initial_delay_seconds for container in pod.spec.containers
        )
        uid, now = pod.metadata.uid, self._client.clock.monotonic()
        if delay and uid not in self._ready_at and pod.status.phase != "Running":
            self._ready_at[uid] = now + delay
            asyncio.get_running_loop().call_later(delay + 0.01, self._work.put_nowait, pod)
        return now < self._ready_at.get(uid, 0)

    async def _serve(self) -> None:
        while True:
            pod = await self._work.get()
            try:
                await self._act(pod)
            except (NotFound, Conflict, Invalid):
                continue  # The watch brings the newer pod.
            except EbbError:
                asyncio.get_running_loop().call_later(1, self._work.put_nowait, pod)

    async def _act(self, pod: _Pod) -> None:
        metadata = pod.metadata
        path = POD.path(metadata.namespace, metadata.name)
        if metadata.deletion_timestamp:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata.uid}}
            await self._client.request("DELETE", path, options)
            return
        now = format_time(self._client.clock.now())
        is_ready = metadata.annotations.get(READY) != "false" and not self._is_starting(pod)
        status: dict[str, Any] = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}],
        }
        running = {
            "ready": is_ready,
            "restartCount": 0,
            "imageID": "",
            "state": {"running": {"startedAt": now}},
        }
        status["containerStatuses"] = [
            {"name": container.name, "image": container.image, **running}
            for container in pod.spec.containers
        ]
        if pod.status.phase != "Running":
            status["startTime"] = now
        # The pod has changed many times during a delay.
        is_late = is_ready and metadata.uid in self._ready_at
        if pod.status.phase != "Running" and not is_late:
            status |= address_status(metadata.resource_version)
        guard = {"uid": metadata.uid} if is_late else {"resourceVersion": metadata.resource_version}
        patch = {"metadata": guard, "status": status}
        await self._client.request("PATCH", f"{path}/status", patch, STRATEGIC_PATCH)


def _needs_status(pod: _Pod) -> bool:
    """A running pod without the annotation keeps whatever status someone gives it."""
    asked = pod.metadata.annotations.get(READY)
    if asked == "keep" or pod.status.phase not in ("", "Pending", "Running"):
        return False
    if pod.status.phase != "Running":
        return True
    is_ready = _Condition("Ready", "True") in pod.status.conditions
    return asked is not None and is_ready == (asked == "false")
