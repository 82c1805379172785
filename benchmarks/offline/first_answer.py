"""How long `ebb simulate` takes with its defaults, and how near that is to a run in full.

Usage: python -m benchmarks.offline.first_answer [time | error [NODES...]]

time   the command from its start to its end, as a share of its target. It exits 1 on a miss
error  the first answer against `--seeds 1`, on one cluster of each size
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.support import large_cluster
from harness import builders as b
from harness.cases.company import POOL, company, node_types

TARGET_SECONDS = {100: 10, 1000: 60}


def simulate(parts, *flags):
    """Its result, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        cluster, types = Path(folder, "cluster.json"), Path(folder, "types.json")
        cluster.write_text(json.dumps(b.as_list(parts)))
        types.write_text(json.dumps(node_types()))
        flags = [flag.format(types=types) for flag in flags]
        command = [sys.executable, "-m", "ebb", "simulate", "-f", cluster, "-ojson", *flags]
        started = time.monotonic()
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout), time.monotonic() - started


def eager_company(count):
    """With Karpenter's defaults in every pool, which make it evict most."""
    parts = company(count)
    for pool in (part for part in parts if part["kind"] == "NodePool"):
        pool["spec"]["disruption"] = {}
    return parts


def dense(count):
    """Thirty pods a node, all under HPAs and half with rules, beside Karpenter's defaults."""
    # Its workloads need 34 nodes in each zone.
    count = max(count, 102)
    parts = [*large_cluster.objects(count), *large_cluster.autoscalers(count), b.node_pool()]
    for node in (part for part in parts if part["kind"] == "Node"):
        node["metadata"]["labels"][POOL] = "general"
    return parts


def meets_targets():
    shares = []
    for count, target in TARGET_SECONDS.items():
        for make in (company, eager_company, dense):
            result, seconds = simulate(make(count))
            shares.append(seconds / target)
            played = result["firstAnswer"]["sampledNodes"] or count
            print(
                f"{count:5} nodes, {make.__name__:14} {played:4} played: {seconds:5.1f} s, "
                f"{shares[-1]:.2f} of {target} s",
                flush=True,
            )
    return max(shares) <= 1


def show_error(counts):
    print("nodes  run    seconds  without ebb  with ebb  saving  evictions without, with")
    for count in counts:
        for name, flags in (("first", ()), ("full", ("--seeds=1",))):
            result, seconds = simulate(company(count), "--node-types={types}", *flags)
            stock, *_, ebb = result["policies"]
            before, after = (each["monthlyCost"]["amount"] for each in (stock, ebb))
            evictions = ", ".join(f"{each['evictions']['mean']:,.0f}" for each in (stock, ebb))
            print(
                f"{count:5}  {name:5}  {seconds:7.0f}  {before:11,.0f}  {after:8,.0f}  "
                f"{1 - after / before:6.1%}  {evictions}",
                flush=True,
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["error", *counts]:
            show_error([*map(int, counts)] or [41, 100, 300])
        case _:
            sys.exit(not meets_targets())
