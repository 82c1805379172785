"""The only place where ebb writes deletion costs."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import Any

from aiolimiter import AsyncLimiter
from msgspec.structs import replace

from ebb.errors import EbbError
from ebb.inputs.decoding.decode import Undecodable, decode
from ebb.inputs.decoding.resources import POD
from ebb.kube.client import JSON_PATCH, Client, Invalid, NotFound
from ebb.kube.tasks import for_each
from ebb.model.cluster import Cluster
from ebb.model.deletion_cost import CostMark, has_foreign_cost
from ebb.model.markers import DELETION_COST, MANAGED_COST, VICTIM_UNTIL
from ebb.model.objects import Pod
from ebb.model.settings import Settings
from ebb.model.times import format_time
from ebb.steering.deletion_costs import Changes

_KEYS = (DELETION_COST, MANAGED_COST, VICTIM_UNTIL)
_CONNECTIONS, _CONNECTIONS_IN_ALL = 8, 32


class CostWrites:
    """What became of some changes. It stays true if the writing is cut short."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.written: list[Pod] = []
        self.overtaken: list[Pod] = []
        """Someone else changed these pods' costs first."""
        self.failures: list[EbbError] = []
        self._shown = 0

    def shows_in(self, cluster: Cluster) -> bool:
        """True once each written pod has moved on from the state that it was written over."""
        for before in self.written[self._shown :]:
            now = cluster.pods.get(before.key)
            if now and now.uid == before.uid and _stated(now) == _stated(before):
                return False
            self._shown += 1
        return True


class CostWriter:
    """Patches deletion costs, within the cap on writes."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self.rate = AsyncLimiter(
            settings.write_burst, settings.write_burst / settings.writes_per_second
        )
        # So that many scale-downs at once leave connections for the Lease.
        self._connections = asyncio.Semaphore(_CONNECTIONS_IN_ALL)
        self.results: Counter[str] = Counter()

    async def write(self, writes: CostWrites) -> None:
        """Starts the writes in their order, so that a part of them is still a good prefix."""

        async def write_one(change: tuple[Pod, CostMark | None]) -> None:
            pod, mark = change
            try:
                result = await self._write(pod, mark)
            except EbbError as error:
                result = "error"
                writes.failures.append(error)
            if result == "written":
                writes.written.append(pod)
            elif result == "overtaken":
                writes.overtaken.append(pod)
            self.results[result] += 1

        await for_each(writes.changes, write_one, min(_CONNECTIONS, len(writes.changes)))

    async def _write(self, pod: Pod, mark: CostMark | None) -> str:
        if _wanted(pod, mark) == _stated(pod):
            return "unchanged"
        path = POD.path(pod.namespace, pod.name)
        for is_last_try in (False, True):
            await self.rate.acquire()
            try:
                async with self._connections:
                    await self._client.request("PATCH", path, _patch(pod, mark), JSON_PATCH)
                return "written"
            except NotFound:
                return "gone"
            except Invalid:
                if is_last_try:
                    raise
            # One of the patch's tests failed. It may only be that the pod got its first annotation.
            fresh = await self._read(path)
            if fresh is None or fresh.uid != pod.uid:
                return "gone"
            if _stated(fresh) != _stated(pod):
                break
            pod = fresh
        return "overtaken"

    async def _read(self, path: str) -> Pod | None:
        try:
            pod = decode(POD, await self._client.request("GET", path))
        except (Undecodable, NotFound):
            return None
        return pod if isinstance(pod, Pod) else None


def as_written(pod: Pod, mark: CostMark) -> Pod:
    return replace(pod, annotations={**pod.annotations, **_wanted(pod, mark)}, has_annotations=True)


def _stated(pod: Pod) -> Mapping[str, str]:
    return {key: pod.annotations[key] for key in _KEYS if key in pod.annotations}


def _wanted(pod: Pod, mark: CostMark | None) -> Mapping[str, str]:
    if has_foreign_cost(pod):
        return {DELETION_COST: pod.annotations[DELETION_COST]}
    if mark is None:
        return {}
    expiry = {} if mark.until is None else {VICTIM_UNTIL: format_time(mark.until)}
    return {DELETION_COST: str(mark.cost), MANAGED_COST: str(mark.cost), **expiry}


def _patch(pod: Pod, mark: CostMark | None) -> list[dict[str, Any]]:
    """Applies only if the pod and its costs are still what ebb saw.

    A resourceVersion would do that too, but would also fail at every change of status. A test for
    null passes where the key is absent.
    """

    def step(op: str, path: str, value: object) -> dict[str, Any]:
        return {"op": op, "path": f"/metadata/{path}", "value": value}

    stated, wanted = _stated(pod), _wanted(pod, mark)
    steps = [step("test", "uid", pod.uid)]
    if not pod.has_annotations:
        return [*steps, step("test", "annotations", None), step("add", "annotations", wanted)]
    for key in _KEYS:
        path = "annotations/" + key.replace("/", "~1")
        steps.append(step("test", path, stated.get(key)))
        if wanted.get(key) != stated.get(key):
            steps.append(step("add" if key in wanted else "remove", path, wanted.get(key)))
    return steps
