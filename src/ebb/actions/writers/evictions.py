"""The Eviction API, and the mark that says that an eviction is ebb's."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ebb.errors import EbbError
from ebb.inputs.decoding.resources import POD
from ebb.kube.client import MERGE_PATCH, Client, Conflict
from ebb.kube.tasks import all_of
from ebb.model.markers import EVICTING, MANAGED_BY
from ebb.model.moves import Evicting
from ebb.model.objects import Pod
from ebb.model.times import format_time

_MARK_SECONDS, _WRITE_SECONDS = 60, 1


class EvictionMarks:
    """One run's. They serve only the report, so a write that fails holds up no eviction."""

    def __init__(self, client: Client, is_loop: bool) -> None:
        self._client = client
        self._is_loop = is_loop
        self._marked: dict[str, tuple[Pod, float]] = {}

    async def add(self, pod: Pod) -> None:
        """An eviction that is refused again and again renews the mark at half its time."""
        now = self._client.clock.now()
        if pod.uid not in self._marked or now > self._marked[pod.uid][1] + _MARK_SECONDS / 2:
            self._marked[pod.uid] = pod, now
            await self._write(pod, Evicting(format_time(now + _MARK_SECONDS), self._is_loop).text)

    async def remove(self, live: Callable[[Pod], Pod | None]) -> None:
        """From the pods that have stayed after all."""
        await all_of(self._write(pod, None) for pod, _ in self._marked.values() if live(pod))

    async def _write(self, pod: Pod, text: str | None) -> None:
        patch = {"metadata": {"uid": pod.uid, "annotations": {EVICTING: text}}}
        path = POD.path(pod.namespace, pod.name)
        with suppress(EbbError, TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await self._client.request("PATCH", path, patch, MERGE_PATCH, retries=False)


async def evict(
    client: Client, pod: Pod, grace_seconds: int | None = None, version: str | None = None
) -> None:
    """Only that very pod, since names recur. It does not retry: the caller decides again."""
    preconditions = {"uid": pod.uid, "resourceVersion": version}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        # ebb has chosen the order of this move, so its own webhook does not hold it.
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": MANAGED_BY},
        "deleteOptions": {"preconditions": preconditions, "gracePeriodSeconds": grace_seconds},
    }
    await client.request("POST", POD.path(pod.namespace, pod.name, "eviction"), body, retries=False)


async def evict_unless_ready(client: Client, pod: Pod) -> bool:
    """False if the pod is Ready, or has just changed. The API server makes that one step."""
    live = await client.find(POD.path(pod.namespace, pod.name))
    if live is None:
        return True
    conditions = live["status"].get("conditions", ())
    if any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
        return False
    try:
        await evict(client, pod, version=live["metadata"]["resourceVersion"])
    except Conflict:
        return False
    return True
