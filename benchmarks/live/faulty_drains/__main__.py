"""Arguments: the number of drains, and of sandboxes. Half of each go to either way of draining."""

import json
import os
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.live.faulty_drains.lane import Lane

COUNTED = (
    "fewer Ready than a rollout",
    "Ready replacements deleted",
    "pods detached, gated or Pending",
    "nodes tainted",
    "tracebacks",
    "evictions that failed open",
    "emptied",
)


def main(count="200", lanes="6", first="0"):
    # As in the tests: the control plane then takes less cpu.
    os.environ |= {"GOGC": "400", "GOMAXPROCS": "1"}
    seeds = range(int(first), int(first) + int(count))
    waiting = {evacuates: iter(seeds[evacuates::2]) for evacuates in (False, True)}
    totals = defaultdict(Counter)

    def work(index):
        # A lane that breaks must not take the other seeds with it, nor go unmentioned.
        while True:
            try:
                if run_lane(index):
                    return
            except Exception:
                traceback.print_exc()
                totals["lanes"].update(["broke"])
                if totals["lanes"]["broke"] > int(lanes):
                    raise

    def run_lane(index):
        """False if it needs a new sandbox to go on."""
        evacuates, has_fast_clock = bool(index % 2), index in (2, 3)
        way = "--evacuate" if evacuates else "ebb drain"
        with (
            tempfile.TemporaryDirectory() as folder,
            Lane(evacuates, has_fast_clock, Path(folder)) as lane,
        ):
            for seed in waiting[evacuates]:
                result = lane.run(seed)
                totals[way].update({"drains": 1} | {name: int(result[name]) for name in COUNTED})
                print(f"{seed} {way} {json.dumps(result)}\n", end="", file=sys.stderr, flush=True)
                # Its controllers can lag for a minute, which would spare the next drain's twins.
                if "server restarted" in result["faults"]:
                    return False
        return True

    with ThreadPoolExecutor(int(lanes)) as pool:
        list(pool.map(work, range(int(lanes))))
    for way, total in totals.items():
        print(way, dict(total))


if __name__ == "__main__":
    main(*sys.argv[1:])
