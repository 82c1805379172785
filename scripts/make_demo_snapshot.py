"""Rewrites the demo's bundled snapshot from a sandbox, where the real scheduler places the pods.

Usage: .venv/bin/python scripts/make_demo_snapshot.py
"""

import asyncio
import json
from pathlib import Path

from ebb.inputs.decoding.resources import DEPLOYMENT, POD, REPLICA_SET
from ebb.model.markers import ZONE
from ebb.sandbox import demo
from ebb.sandbox.binaries import find_binaries
from ebb.sandbox.control_plane import sandbox
from ebb.sandbox.populate import Manifest, node_manifest, populate, until

# Zones are rarely the same size.
NODES = [
    node_manifest(f"{zone}{number + 1}", zone)
    for zone, size in (("a", 4), ("b", 3), ("c", 2))
    for number in range(size)
]
DAYTIME_REPLICAS = {"web": 18, "api": 12, "cart": 9}


def deployment(name: str, replicas: int) -> Manifest:
    selector = {"matchLabels": {"app": name}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": "500m"}}}
    spec = {
        "containers": [container],
        "topologySpreadConstraints": [{**spread, "labelSelector": selector}],
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    return {
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": selector, "template": template},
    }


async def placed() -> list[Manifest]:
    async with sandbox(await find_binaries(None)) as running:
        client = running.client
        await populate(client, NODES)
        for name, replicas in DAYTIME_REPLICAS.items():
            await populate(client, [deployment(name, replicas)])

            async def is_ready(name: str = name, replicas: int = replicas) -> bool:
                live = await client.get(DEPLOYMENT.path("default", name))
                return bool(live["status"].get("readyReplicas") == replicas)

            await until(f"{name} is ready", is_ready)
        items = list(NODES)
        for resource in (DEPLOYMENT, REPLICA_SET, POD):
            for item in (await client.get(resource.path("default")))["items"]:
                del item["metadata"]["managedFields"], item["metadata"]["resourceVersion"]
                if resource is not POD:
                    del item["status"]
                items.append({"apiVersion": resource.api_version, "kind": resource.kind, **item})
        return items


if __name__ == "__main__":
    lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in asyncio.run(placed()))
    target = Path(demo.__file__).with_name("demo_snapshot.json")
    target.write_text(f'{{"apiVersion":"v1","kind":"List","items":[\n{lines}\n]}}\n')
