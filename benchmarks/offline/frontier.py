"""Simulated days: ebb's loop at its defaults, beside a Karpenter that repacks.

Usage: python -m benchmarks.offline.frontier [--seeds N] [--prices FILE] [--traces FOLDER]
           [SCENARIO | TRACE]...
FILE is a CSV file of instance types, which then stand in for each scenario's own. FOLDER is `data`
of the Numenta Anomaly Benchmark.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.support import instance_types, traces
from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.runs import run_trials, usable_cores
from ebb.inputs.files.scenario import built_in_scenarios, load_scenario
from ebb.simulation.recommendation.frontier import Point
from ebb.simulation.setup import Setup, Trial

# The defaults were chosen on seeds 0 and 3.
FIRST_SEED = 1
ZONES = "a", "b", "c"
HEADINGS = (
    "Demand",
    "Stock: cost, evictions",
    "Stock ÷ bound",
    "ebb: cost",
    "Moves",
    "Pending",
    "Zone empty: stock, ebb",
    "Over skew: stock, ebb",
)


def row(name, subject, empty, seeds, jobs):
    trials = [
        Trial("stock", replace(empty, consolidation=Consolidation.WHEN_POSSIBLE)),
        Trial("ebb-consolidate", empty),
    ]
    stock, ebb = (
        point.mean for point in map(Point, trials, run_trials(subject, trials, seeds, jobs))
    )
    return (
        name,
        f"{stock.cost:,.0f}, {stock.evictions:,.0f}",
        f"{stock.cost / stock.cost_bound:.2f}",
        f"{ebb.cost / stock.cost:.3f}",
        f"{ebb.evictions:,.0f} ({ebb.evictions / stock.evictions:.1%})",
        f"{ebb.pending_pod_minutes / stock.pending_pod_minutes:.2f}",
        f"{stock.zone_empty_share:.1%}, {ebb.zone_empty_share:.1%}",
        f"{stock.over_skew_share:.1%}, {ebb.over_skew_share:.1%}",
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--prices", type=Path)
    parser.add_argument("--traces", type=Path)
    asked = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + asked.seeds)
    types = asked.prices and instance_types.typical(asked.prices, ZONES)
    print(f"| {' | '.join(HEADINGS)} |\n|---|{'--:|' * (len(HEADINGS) - 1)}")
    for name in asked.names or [*built_in_scenarios(), *(traces.SERIES if asked.traces else ())]:
        if name in traces.SERIES and asked.traces:
            subject, setup = traces.trace(asked.traces, name, types), traces.SETUP
        else:
            scenario = load_scenario(name)
            subject, setup = replace(scenario, types=types or scenario.types), Setup()
        print(f"| {' | '.join(row(name, subject, setup, seeds, asked.jobs))} |", flush=True)


if __name__ == "__main__":
    main()
