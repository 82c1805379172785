"""Loading, fit and plan on 5,000 nodes with 150,000 pods, and on a tenth of that.

Each figure comes from a fresh process. It needs about 8 GB of memory, for json.load.
"""

import gc
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.support.large_cluster import write_dump
from benchmarks.support.timing import best_of, percentile
from ebb.cli.options.flags import InputFlags
from ebb.cli.read_cluster import read
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from ebb.scheduling.fit import Fit
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness.views import view


def timed(work):
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def peak_mib():
    """Not ru_maxrss, which a process inherits from its parent."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def json_load(path, collects):
    if not collects:
        gc.disable()
    with path.open() as file:
        return timed(lambda: json.load(file))[1]


def load_and_fit(path, snapshot):
    reading, loading = timed(lambda: read(InputFlags(files=[str(path)])))
    cluster, loaded_mib = reading.cluster, peak_mib()
    layout, indexing = timed(lambda: Layout(cluster))
    pods = list(cluster.pods.values())[:: len(cluster.pods) // 149]
    fits = [
        timed(
            lambda pod=pod: Fit(layout, incoming_pod_for(cluster, pod), [pod], DEFAULT_SCHEDULERS)
        )[1]
        for pod in pods
    ]
    with snapshot.open("wb") as file:
        subprocess.run(
            [sys.executable, "-m", "ebb", "snapshot", "-f", path], stdout=file, check=True
        )
    return loading, loaded_mib, indexing, percentile(fits, 0.5), percentile(fits, 0.99)


def plan(snapshot):
    """From a snapshot, so that the dump's own size does not hide the plan's memory."""
    reading = read(InputFlags(files=[str(snapshot)]))
    result, seconds = timed(
        lambda: make_plan(view(reading.cluster, now=reading.now), PlanOptions())
    )
    return (
        seconds,
        peak_mib(),
        len(result.remove),
        sum(len(removal.moves) for removal in result.remove),
    )


def apart(work, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def measure(folder, nodes):
    dump, snapshot = folder / "dump.json", folder / "snapshot.json"
    write_dump(dump, nodes)
    reference, uncollected = (apart(json_load, dump, collects) for collects in (True, False))
    loading, loaded_mib, indexing, median, slow = apart(load_and_fit, dump, snapshot)
    seconds, mib, removed, moves = apart(plan, snapshot)
    print(f"{nodes} nodes, {dump.stat().st_size / nodes / 30 / 1000:.1f} KB a pod")
    print(f"  load {loading:.2f} s, {loaded_mib:.0f} MiB; json.load {reference:.2f} s", end="")
    print(f" ({reference / loading:.1f} times), without its garbage collector {uncollected:.2f} s")
    print(f"  fit: median {median * 1000:.2f} ms, 99th percentile {slow * 1000:.2f} ms", end="")
    print(f", after {indexing * 1000:.0f} ms to lay the nodes out")
    print(f"  plan {seconds:.2f} s, {mib:.0f} MiB: {removed} nodes go, {moves} moves")
    return seconds, mib


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        small, large = (measure(Path(name), nodes) for nodes in (500, 5000))
    print(f"ten times the cluster: {large[0] / small[0]:.1f} times the time", end="")
    print(f", {large[1] / small[1]:.1f} times the memory")
    command = [Path(sys.executable).with_name("ebb"), "--help"]
    seconds = best_of(5, lambda: subprocess.run(command, capture_output=True, check=True))
    print(f"ebb --help: {seconds:.2f} s")
