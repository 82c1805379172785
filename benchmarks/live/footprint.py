"""`ebb run` on a sandbox of 1,000 nodes and 30,000 pods: memory, time to sync, cpu at rest."""

import asyncio
import base64
import contextlib
import json
import os
import re
import signal
import statistics
import sys
import time
import urllib.request
from pathlib import Path

from benchmarks.support.large_cluster import objects
from benchmarks.support.process import cpu_seconds, resident_mib
from ebb.inputs.decoding.resources import HELPS_TO_STEER, NEEDED_TO_STEER, OPTIONAL
from ebb.kube.client import Client
from ebb.kube.kubeconfig import find_connection
from harness import builders as b
from harness.sandbox import live

ROUNDS, REST_SECONDS = 3, 60


async def download(kubeconfig):
    """The same lists in the same pages, with nothing read from them but the next page's token."""

    async def one(resource):
        query = {"limit": "500"}
        while True:
            page = await client.request("GET", resource.path(), query=query)
            if not (token := re.search(rb'"continue":"([^"]+)"', page[:2000])):
                return
            query["continue"] = token[1].decode()

    async with Client(find_connection(kubeconfig)) as client:
        started = time.monotonic()
        await asyncio.gather(
            *(
                one(resource)
                for resource in (*NEEDED_TO_STEER, *HELPS_TO_STEER)
                if resource not in OPTIONAL
            )
        )
        return time.monotonic() - started


def measure(api):
    downloads, syncs, starts = [], [], []
    for is_last in [False] * (ROUNDS - 1) + [True]:
        downloads.append(asyncio.run(download(api.kubeconfig)))
        started = time.monotonic()
        with live.Controller(api.kubeconfig, "admission", "--all-workloads") as ebb:
            starts.append(time.monotonic() - started)
            syncs.append(ebb.log_records("synced")[0]["seconds"])
            if is_last:
                print(f"pods in the cache: {ebb.metric('ebb_cache_pods'):.0f}")
                time.sleep(15)
                before = cpu_seconds(ebb.process)
                for _ in range(2):
                    time.sleep(REST_SECONDS / 2)
                    ebb.exposition()
                share = (cpu_seconds(ebb.process) - before) / REST_SECONDS
                print(f"cpu at rest: {share:.2%} of a core")
                print(f"peak resident: {resident_mib(ebb.process, peak=True):.0f} MiB")
    download_time, sync, start = map(statistics.median, (downloads, syncs, starts))
    print(f"download {download_time:.2f} s, sync {sync:.2f} s: {sync / download_time:.2f} times")
    print(f"from starting the process until ready: {start:.2f} s")


def store(etcd, manifests):
    """Straight into etcd, which takes seconds where the API would take many minutes."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for start in range(0, len(manifests), 100):
        puts = []
        for item in manifests[start : start + 100]:
            kind, metadata = item["kind"], item["metadata"]
            metadata.setdefault("uid", b.uid(kind, metadata["name"]))
            folder = "minions" if kind == "Node" else f"{kind.lower()}s/{metadata['namespace']}"
            pair = {"key": f"/registry/{folder}/{metadata['name']}", "value": json.dumps(item)}
            puts.append({key: base64.b64encode(pem.encode()).decode() for key, pem in pair.items()})
        body = json.dumps({"success": [{"requestPut": put} for put in puts]})
        opener.open(f"{etcd}/v3/kv/txn", body.encode()).close()


@contextlib.contextmanager
def sandbox_with(manifests):
    """Its controller manager is paused."""
    namespaces = {manifest["metadata"].get("namespace") for manifest in manifests} - {None}
    with live.sandbox("0", command=[sys.executable, "-m", "harness.sandbox.restartable"]) as api:
        etcd = api.process.stdout.readline().strip()
        api.create([b.namespace(namespace) for namespace in namespaces])
        # The controllers would race to make up for pods that are not stored yet.
        children = Path(f"/proc/{api.process.pid}/task/{api.process.pid}/children").read_text()
        for pid in children.split():
            if Path(f"/proc/{pid}/comm").read_text().startswith("kube-controller"):
                os.kill(int(pid), signal.SIGSTOP)
        store(etcd, manifests)
        time.sleep(30)
        yield api


def main(node_count=1000):
    with sandbox_with(list(objects(node_count))) as api:
        measure(api)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
