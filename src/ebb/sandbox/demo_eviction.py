"""The demo's single replica under a PDB, evicted as kubectl drain would."""

import asyncio
from typing import NamedTuple

from ebb.actions.writers.nodes import cordon
from ebb.inputs.decoding.resources import DEPLOYMENT, NEEDED_TO_STEER, PDB, POD
from ebb.kube.cache import Cache
from ebb.kube.client import ApiError, Client
from ebb.kube.tasks import in_background
from ebb.model.objects import Pod
from ebb.sandbox.populate import until

START_SECONDS = 2
_PATIENCE_SECONDS, _RETRY_SECONDS = 10, 0.5
_NAME, _NAMESPACE = "queue", "default"
_LABELS = {"app": _NAME}


class EvictionOutcome(NamedTuple):
    """What came of asking again and again."""

    is_evicted: bool
    seconds: float
    fewest_ready: int


async def evict_single_replica(client: Client) -> EvictionOutcome:
    cache = Cache(client, NEEDED_TO_STEER)
    await cache.sync()

    def ready() -> list[Pod]:
        own = (pod for pod in cache.cluster.pods.values() if pod.labels.get("app") == _NAME)
        return [pod for pod in own if pod.ready and pod.active]

    async def is_protected() -> bool:
        pdb = await client.get(PDB.path(_NAMESPACE, _NAME))
        return bool(ready() and pdb["status"]["currentHealthy"])

    async with in_background(cache.follow()):
        await _create_workload(client)
        await until(f"{_NAME} turned Ready", is_protected)
        [pod], counts = ready(), [len(ready())]
        cache.listeners.append(lambda *_: counts.append(len(ready())))
        await cordon(client, cache.cluster.nodes[pod.node_name])
        started = client.clock.monotonic()
        while True:
            is_evicted = await _evict(client, pod)
            seconds = client.clock.monotonic() - started
            if is_evicted or seconds >= _PATIENCE_SECONDS:
                break
            await asyncio.sleep(_RETRY_SECONDS)

        async def is_seen() -> bool:
            return not is_evicted or pod.uid not in {other.uid for other in ready()}

        await until("the eviction showed", is_seen)
        return EvictionOutcome(is_evicted, seconds, min(*counts, len(ready())))


async def _create_workload(client: Client) -> None:
    probe = {"tcpSocket": {"port": 80}, "initialDelaySeconds": START_SECONDS}
    container = {"name": _NAME, "image": _NAME, "readinessProbe": probe}
    template = {"metadata": {"labels": _LABELS}, "spec": {"containers": [container]}}
    for resource, spec in (
        (DEPLOYMENT, {"replicas": 1, "template": template}),
        (PDB, {"minAvailable": 1}),
    ):
        selecting = {**spec, "selector": {"matchLabels": _LABELS}}
        manifest = {"metadata": {"name": _NAME}, "spec": selecting}
        await client.create(resource.path(_NAMESPACE), manifest)


async def _evict(client: Client, pod: Pod) -> bool:
    """Not through ebb's own writer, whose evictions the webhook does not hold."""
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    try:
        path = POD.path(pod.namespace, pod.name, "eviction")
        await client.request("POST", path, eviction, retries=False)
    except ApiError as error:
        if error.status != 429:
            raise
        return False
    return True
