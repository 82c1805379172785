"""The same workloads scaled down, and the same pod evicted, without and with ebb."""

import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from ebb.controller.runtime.manager import Controller
from ebb.controller.runtime.options import ControllerOptions, parse_webhook
from ebb.inputs.decoding.resources import DEPLOYMENT, NEEDED_TO_STEER
from ebb.inputs.files.config import load_config
from ebb.inputs.files.manifests import cluster_from
from ebb.inputs.files.sources import Source
from ebb.kube.cache import Cache
from ebb.kube.client import MERGE_PATCH, Client
from ebb.kube.tasks import in_background
from ebb.model.cluster import Cluster
from ebb.model.refs import Ref
from ebb.sandbox.control_plane import sandbox
from ebb.sandbox.demo_eviction import EvictionOutcome, evict_single_replica
from ebb.sandbox.populate import populate, until
from ebb.sandbox.processes import LOOPBACK, free_ports
from ebb.steering.replica_sets import replica_set_for

# The evening's replica counts. scripts/make_demo_snapshot.py has the day's.
TARGETS = {
    Ref("Deployment", "default", name): n for name, n in (("web", 6), ("api", 3), ("cart", 3))
}


class DemoClusters(NamedTuple):
    """The demo's cluster before its scale-downs, and after them without and with ebb."""

    before: Cluster
    stock: Cluster
    ebb: Cluster


def _snapshot() -> bytes:
    return files(__package__).joinpath("demo_snapshot.json").read_bytes()


def _saved_cluster() -> Cluster:
    return cluster_from([Source("the bundled snapshot", _snapshot())])


async def compare_live(
    binaries: Path, say: Callable[[str], None]
) -> tuple[DemoClusters, list[EvictionOutcome]]:
    """Each side gets a control plane of its own, with the same pods on the same nodes."""
    sides, evictions = [], []
    for name, with_ebb in (("stock Kubernetes", False), ("with ebb", True)):
        say(f"{name}: starting a real control plane")
        async with sandbox(binaries) as running, AsyncExitStack() as stack:
            await populate(running.client, json.loads(_snapshot())["items"])
            if with_ebb:
                url = f"https://{LOOPBACK}:{free_ports(1)[0]}"
                webhook = parse_webhook(None, url, None, None)
                options = ControllerOptions(
                    load_config(None), webhook, all_workloads=True, evacuates=True
                )
                await stack.enter_async_context(Controller(running.client, options).running())
            say(f"{name}: scaling the Deployments down")
            sides.append(await _scale_down(running.client))
            say(f"{name}: evicting a single replica under a budget")
            evictions.append(await evict_single_replica(running.client))
    return DemoClusters(_saved_cluster(), *sides), evictions


async def _scale_down(client: Client) -> Cluster:
    cache = Cache(client, NEEDED_TO_STEER)
    await cache.sync()
    cluster = cache.cluster
    async with in_background(cache.follow()):
        for ref, replicas in TARGETS.items():
            path = DEPLOYMENT.path(ref.namespace, ref.name, "scale")
            await client.request("PATCH", path, {"spec": {"replicas": replicas}}, MERGE_PATCH)

            async def is_done(ref: Ref = ref, replicas: int = replicas) -> bool:
                return len(cluster.active_pods(replica_set_for(cluster, ref))) == replicas

            await until(f"{ref} shrank", is_done)
    return cluster


def compare_offline(now: float) -> DemoClusters:
    """ebb's own choice beside its model of the ReplicaSet controller."""
    stock, steered = _saved_cluster(), _saved_cluster()
    for ref, replicas in TARGETS.items():
        for cluster in (stock, steered):
            chooser = load_config(None).choosers.create(cluster, replica_set_for(cluster, ref), now)
            chosen = chooser.victims(replicas).victims
            for pod, _ in chooser.stock_victims(replicas) if cluster is stock else chosen:
                cluster.remove(pod.ref)
    return DemoClusters(_saved_cluster(), stock, steered)
