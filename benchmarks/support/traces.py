"""Demand from the Numenta Anomaly Benchmark's real series, on the daily scenario's cluster."""

import csv
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from ebb.inputs.files.scenario import load_scenario
from ebb.model.policies import Hpa
from ebb.simulation.demand import ReplicaRange, as_an_hpa_follows, replayed
from ebb.simulation.setup import DAY, Setup

# As `ebb simulate --history` plays it: the loop starts with nothing learned.
SETUP = Setup(warm_up=0, duration=3 * DAY)
SERIES = {
    "tweets": "realTweets/*.csv",
    "taxi": "realKnownCause/nyc_taxi.csv",
    "cloudwatch": "realAWSCloudwatch/e[cl]?_[cnr]*.csv",
    "roads": "realTraffic/occupancy_*.csv",
}
WORKLOADS = 24


class Trace(NamedTuple):
    """Each workload follows a series from a midnight of its own, and peaks at its 99th centile."""

    series: list
    types: list | None = None

    def case(self, setup, seed):
        daily = load_scenario("daily")
        groups = [group._replace(workloads=WORKLOADS) for group in daily.groups]
        case = replace(daily, groups=groups, types=self.types or daily.types).case(setup, seed)
        random, times, history = (
            np.random.default_rng(seed),
            np.arange(0, setup.end, setup.step),
            {},
        )
        for index, hpa in enumerate(sorted(case.cluster.every(Hpa), key=lambda hpa: hpa.ref)):
            at, values = self.series[index % len(self.series)]
            first, last = at[0] // DAY + 1, (at[-1] - setup.end) // DAY
            load = np.interp(random.integers(first, last + 1) * DAY + times, at, values)
            bounds = ReplicaRange(hpa.min_replicas, hpa.max_replicas)
            load *= bounds.most / np.percentile(load, 99)
            counts = as_an_hpa_follows(load, bounds, setup.step)
            history[hpa.target] = list(zip(times.tolist(), counts, strict=True))
        return case._replace(changes=replayed(history, setup))


def trace(folder, name, types=None):
    """`folder` is the benchmark's `data`."""
    paths = sorted(folder.glob(SERIES[name]))
    if not paths:
        raise SystemExit(f"{folder} has no {SERIES[name]}")
    return Trace([read(path) for path in paths], types)


def read(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    at = [datetime.fromisoformat(f"{row['timestamp']}Z").timestamp() for row in rows]
    return np.array(at), np.array([float(row["value"]) for row in rows])
