"""A pass of the consolidation loop on 1,000 nodes and 30,000 pods, with a long list of types.

Usage: python -m benchmarks.live.large_pass PRICES [drain | replace]...

It is a dry run, so every pass plans again. In the case `replace` the nodes have no pod slot to
spare, so none is drained, and each pass plays a swap through.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.live.footprint import sandbox_with
from benchmarks.support import instance_types
from benchmarks.support.large_cluster import PODS_PER_NODE, objects
from benchmarks.support.process import cpu_seconds, resident_mib
from ebb.model.markers import INSTANCE_TYPE
from harness import builders as b
from harness.sandbox import live

PASSES = 4
NODES = 1000
POD_SLOTS = {"drain": 110, "replace": PODS_PER_NODE}


def under_karpenter(item, pod_slots):
    if item["kind"] == "Node":
        own = b.karpenter_node(item["metadata"]["name"], labels={INSTANCE_TYPE: "m6i.8xlarge"})
        item["metadata"]["labels"] |= own["metadata"]["labels"]
        item["status"]["allocatable"]["pods"] = str(pod_slots)
    return item


def measure(api, prices, said):
    flags = "--all-workloads", "--consolidate", "--dry-run", "--node-types", str(prices)
    config = {"loops": {"intervalSeconds": 2, "removableSeconds": 0}}
    with live.Controller(api.kubeconfig, "admission", *flags, config=config) as ebb:

        def cpu_after(passes):
            live.eventually(lambda: len(ebb.log_records(said)) >= passes, 120, 0.2)
            return cpu_seconds(ebb.process)

        first = cpu_after(1)
        each = (cpu_after(1 + PASSES) - first) / PASSES
        peak = resident_mib(ebb.process, peak=True)
    print(f"{said}: {each:.1f} s of cpu a pass, at most {peak:.0f} MiB", flush=True)


def main(prices, *cases):
    types = instance_types.wide(Path(prices))
    print(f"{len(types)} types")
    for case in cases or POD_SLOTS:
        manifests = [under_karpenter(item, POD_SLOTS[case]) for item in objects(NODES)]
        with tempfile.TemporaryDirectory() as folder, sandbox_with(manifests) as api:
            listed = instance_types.write_price_file(types, Path(folder, "node-types.json"))
            measure(api, listed, f"dry run: would {case}")


if __name__ == "__main__":
    main(*sys.argv[1:])
