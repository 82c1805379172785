"""The policies without the consolidation loop, on the built-in scenarios.

Usage: python -m benchmarks.offline.simulation [--seeds N] [policies | draining | rankings]...
"""

import argparse

from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.figures import BALANCE, DISRUPTION, NODES
from ebb.cli.commands.simulate.runs import run_trials, usable_cores
from ebb.inputs.files.scenario import load_scenario
from ebb.model.settings import NodeSettings, Settings, Strategy
from ebb.simulation.comparison import mean_figures
from ebb.simulation.policies.registry import CONSOLIDATE, POLICIES, SHELTER, STOCK, TAINT
from ebb.simulation.setup import Setup, Trial
from harness import builders as b

EMPTY, UNDERUSED, POSSIBLE = Consolidation
COLUMNS = (*NODES[:2], *BALANCE, *DISRUPTION)


def mean(scenario, policy, seeds, mode=EMPTY, **nodes):
    nodes = NodeSettings(**nodes)
    setup = Setup(mode, nodes=nodes, choosers=b.chooser_factory(Settings(nodes=nodes)))
    [runs] = run_trials(load_scenario(scenario), [Trial(policy, setup)], seeds, usable_cores())
    return mean_figures(runs)


def table(headings, rows):
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def daily_table(seeds, cases):
    means = ((name, mean("daily", policy, seeds, mode)) for name, policy, mode in cases)
    rows = ([name, *(column.text(figures) for column in COLUMNS)] for name, figures in means)
    table(["Policy", *(column.heading for column in COLUMNS)], rows)


def policies(seeds):
    """Where nodes are all of one size, `smallest` and `largest` are `fewest-pods`."""
    left_out = CONSOLIDATE, SHELTER, "rank-smallest", "rank-largest"
    daily_table(seeds, [(policy, policy, EMPTY) for policy in POLICIES if policy not in left_out])


def draining(seeds):
    cases = [(policy, UNDERUSED) for policy in (STOCK, TAINT, SHELTER)]
    cases += [(policy, POSSIBLE) for policy in (STOCK, TAINT)]
    daily_table(seeds, [(f"{policy}, {mode}", policy, mode) for policy, mode in cases])


def rankings(seeds):
    names = ("daily", "spiky", "mixed-sizes")

    def cell(name, ranking):
        if ranking in (Strategy.SMALLEST, Strategy.LARGEST) and name != "mixed-sizes":
            return ""
        figures = mean(name, TAINT, seeds, ranking=ranking)
        return f"{figures.cost / figures.cost_bound:.3f}"

    rows = ([ranking, *(cell(name, ranking) for name in names)] for ranking in Strategy)
    table(["`nodes.ranking`", *names], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (policies, draining, rankings)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    for part in asked.parts or parts:
        parts[part](range(asked.seeds))
