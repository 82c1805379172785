"""ebb beside the real Karpenter and the real Cluster Autoscaler, and the simulator's error.

Usage: python -m benchmarks.live.autoscalers run PRICES PROGRAMS RESULTS [--arms ARM...]
           [--seeds N...]
       python -m benchmarks.live.autoscalers report PRICES RESULTS

PRICES is a CSV file of instance types. The folder PROGRAMS holds `karpenter` and
`cluster-autoscaler`, each with its kwok provider, and Karpenter's definitions in `crds/`. A run
takes 53 minutes and little cpu, so `run` starts all at once. It skips those that RESULTS has.
"""

import argparse
import json
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.live.autoscalers.arms import ARMS
from benchmarks.live.autoscalers.demand import SCENARIO
from benchmarks.live.autoscalers.player import play
from benchmarks.live.autoscalers.report import RESULT, report
from benchmarks.support import instance_types

_SECONDS_BETWEEN_STARTS = 15


def run(types, programs, results, arms, seeds):
    for program in {programs / ARMS[name].program for name in arms}:
        if not program.is_file():
            sys.exit(f"{program} is missing. See docs/benchmarks.md.")
    os.environ.setdefault("GOGC", "400")  # less cpu, so quicker answers on a busy machine
    wanted = [(name, seed, results / name / str(seed)) for seed in seeds for name in arms]
    with ProcessPoolExecutor(len(wanted)) as pool:
        runs = []
        for name, seed, folder in wanted:
            if not (folder / RESULT).exists():
                runs.append(pool.submit(one_run, name, types, seed, programs.absolute(), folder))
                time.sleep(_SECONDS_BETWEEN_STARTS)
        for each in runs:
            each.result()


def one_run(name, types, seed, programs, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / RESULT).write_text(json.dumps(play(ARMS[name], types, seed, programs, folder)))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, prog="autoscalers")
    for name in ("run", "report"):
        command = commands.add_parser(name)
        command.add_argument("prices", type=Path)
        if name == "run":
            command.add_argument("programs", type=Path)
        command.add_argument("results", type=Path)
        command.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
        command.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4])
    options = parser.parse_args()
    types = instance_types.typical(options.prices, SCENARIO.types[0].zones)
    if options.command == "run":
        run(types, options.programs, options.results, options.arms, options.seeds)
    else:
        report(types, options.results, options.arms, options.seeds)


if __name__ == "__main__":
    main()
