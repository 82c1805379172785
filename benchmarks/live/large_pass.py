"""A pass of the consolidation loop on 1,000 nodes and 30,000 pods, with a long list of types.

Usage: python -m benchmarks.live.large_pass PRICES [NODES]

It is a dry run, so every pass plans again. In the second case no node may ebb, so none is drained
and each pass plays a swap through.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.live.footprint import sandbox_with
from benchmarks.support import instance_types
from benchmarks.support.large_cluster import objects
from benchmarks.support.process import cpu_seconds, resident_mib
from ebb.model.markers import INSTANCE_TYPE
from harness import builders as b
from harness.sandbox import live

PASSES = 4
CASES = {"dry run: would drain": {}, "dry run: would replace": {"headroom": 1}}


def under_karpenter(item):
    if item["kind"] == "Node":
        own = b.karpenter_node(item["metadata"]["name"], labels={INSTANCE_TYPE: "m6i.8xlarge"})
        item["metadata"]["labels"] |= own["metadata"]["labels"]
    return item


def measure(api, prices, said, nodes):
    flags = "--all-workloads", "--consolidate", "--dry-run", "--node-types", str(prices)
    config = {"loops": {"intervalSeconds": 2, "removableSeconds": 0}, "nodes": nodes}
    with live.Controller(api.kubeconfig, "admission", *flags, config=config) as ebb:

        def cpu_after(passes):
            live.eventually(lambda: len(ebb.log_records(said)) >= passes, 600, 0.2)
            return cpu_seconds(ebb.process)

        first = cpu_after(1)
        each = (cpu_after(1 + PASSES) - first) / PASSES
        peak = resident_mib(ebb.process, peak=True)
    print(f"{said}: {each:.1f} s of cpu a pass, at most {peak:.0f} MiB", flush=True)


def main(prices, node_count="1000"):
    types = instance_types.wide(Path(prices))
    print(f"{len(types)} types")
    with (
        tempfile.TemporaryDirectory() as folder,
        sandbox_with(list(map(under_karpenter, objects(int(node_count))))) as api,
    ):
        listed = instance_types.write_price_file(types, Path(folder, "node-types.json"))
        for said, nodes in CASES.items():
            measure(api, listed, said, nodes)


if __name__ == "__main__":
    main(*sys.argv[1:])
