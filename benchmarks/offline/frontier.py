"""ebb's loop at its defaults, beside a stock cluster at each of its settings.

Usage: python -m benchmarks.offline.frontier [--seeds N] [--traces FOLDER] [SCENARIO | TRACE]...
FOLDER is `data` of the Numenta Anomaly Benchmark.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.support import traces
from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.runs import run_trials, usable_cores
from ebb.inputs.files.scenario import built_in_scenarios, load_scenario
from ebb.model.settings import LoopSettings, NodeSettings
from ebb.simulation.recommendation.frontier import Point
from ebb.simulation.setup import Setup, Trial

# The defaults were chosen on seed 0.
FIRST_SEED = 1
THRESHOLDS = (0.3, 0.5, 0.7)
UNPACED = {
    "loops": LoopSettings(payback_seconds=0, removable_seconds=600, threshold=0.5, headroom=0.1),
    "nodes": NodeSettings(headroom=0.1),
}
HEADINGS = (
    "Demand",
    "Stock: cost, evictions",
    "ebb: cost",
    "Moves",
    "Over skew: stock, ebb",
    "Pending",
    "No moves: cost",
    "Unpaced: cost, moves",
    "Best stock that is as calm: cost",
)


def row(name, subject, empty, seeds, jobs):
    underused = replace(empty, consolidation=Consolidation.WHEN_UNDERUSED)
    trials = [
        Trial("stock", replace(empty, consolidation=Consolidation.WHEN_POSSIBLE)),
        Trial("ebb-consolidate", empty),
        Trial("ebb-taint", empty),
        Trial("ebb-consolidate", replace(empty, **UNPACED)),
        Trial("stock", empty),
        *(Trial("stock", replace(underused, threshold=share)) for share in THRESHOLDS),
    ]
    points = map(Point, trials, run_trials(subject, trials, seeds, jobs))
    stock, ebb, taint, unpaced, *tuned = (point.mean for point in points)
    calm = min(each.cost for each in (stock, *tuned) if each.evictions <= ebb.evictions)
    return (
        name,
        f"{stock.cost:,.0f}, {stock.evictions:,.0f}",
        f"{ebb.cost / stock.cost:.3f}",
        f"{ebb.evictions:,.0f} ({ebb.evictions / stock.evictions:.1%})",
        f"{stock.over_skew_share:.1%}, {ebb.over_skew_share:.1%}",
        f"{ebb.pending_pod_minutes / stock.pending_pod_minutes:.2f}",
        f"{taint.cost / stock.cost:.3f}",
        f"{unpaced.cost / stock.cost:.3f}, {unpaced.evictions:,.0f}",
        f"{calm / stock.cost:.3f}",
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--traces", type=Path)
    asked = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + asked.seeds)
    print(f"| {' | '.join(HEADINGS)} |\n|---|{'--:|' * (len(HEADINGS) - 1)}")
    for name in asked.names or [*built_in_scenarios(), *(traces.SERIES if asked.traces else ())]:
        if name in traces.SERIES and asked.traces:
            subject, setup = traces.trace(asked.traces, name), traces.SETUP
        else:
            subject, setup = load_scenario(name), Setup()
        print(f"| {' | '.join(row(name, subject, setup, seeds, asked.jobs))} |", flush=True)


if __name__ == "__main__":
    main()
