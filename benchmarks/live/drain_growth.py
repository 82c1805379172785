"""How the cpu time of `ebb drain` grows with its work. Each time is the better of two.

Usage: python -m benchmarks.live.drain_growth [dry] [live]
"""

import json
import os
import subprocess
import sys
import tempfile

from harness import builders as b
from harness.commands import EBB, environment
from harness.sandbox import live

PODS_ON_A_NODE = 20


def cpu_of(*arguments, **variables):
    process = subprocess.Popen(
        [*EBB, "drain", *arguments],
        env=environment(OPENBLAS_NUM_THREADS=1, **variables),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "a pod was stuck"
    return usage.ru_utime + usage.ru_stime


def apart_cluster(size):
    """Every workload keeps its five pods on different nodes. One node in ten is drained."""
    names = [f"h{index}" for index in range(size)]
    parts = [b.node(name, "abc"[index % 3], cpu="16") for index, name in enumerate(names)]
    for index in range(size * PODS_ON_A_NODE // 5):
        places = [names[(index + 7 * offset) % size] for offset in range(5)]
        parts.append(b.workload(f"w{index}", places, apart=[b.term(f"w{index}")]))
    return parts, names[: size // 10]


def dry_run(parts, nodes):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"apiVersion": "v1", "kind": "List", "items": b.flat(parts)}, file)
        file.flush()
        return min(cpu_of(*nodes, "--dry-run", "-f", file.name) for _ in range(2))


def live_drain(api, pods):
    """Deployments of two pods, each with one on the nodes that go."""
    count = max(pods // PODS_ON_A_NODE, 1)
    old, new = ([f"{name}{index}" for index in range(count)] for name in ("old", "new"))
    parts = [b.node(name, "a", cpu="16") for name in old + new]
    for index in range(pods):
        parts.append(b.workload(f"w{index}", [old[index % count], new[index % count]]))
    api.load(parts)
    seconds = cpu_of(*old, "--yes", KUBECONFIG=api.kubeconfig)
    api.wipe()
    return seconds


def report(what, start_up, small, large, work):
    growth = (large - start_up) / (small - start_up)
    print(
        f"{what}: {small:.2f} s and {large:.2f} s, of which start-up {start_up:.2f} s. "
        f"{growth:.1f} times the cpu for {work} times the work"
    )


def main(*asked):
    if not asked or "dry" in asked:
        start_up = dry_run([b.nodes("n1 n2"), b.workload("w", "n1")], ["n1"])
        small, large = (dry_run(*apart_cluster(size)) for size in (100, 1000))
        report("A dry run on 100 and 1,000 nodes", start_up, small, large, 10)
    if not asked or "live" in asked:
        with live.sandbox() as api:
            rounds = [[live_drain(api, pods) for pods in (0, 40, 320)] for _ in range(2)]
        start_up, small, large = map(min, *rounds)
        report("A live drain of 40 and 320 pods", start_up, small, large, 8)


if __name__ == "__main__":
    main(*sys.argv[1:])
