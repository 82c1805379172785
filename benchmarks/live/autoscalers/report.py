"""The tables: the real runs, and the simulator's answers beside them."""

import json
from bisect import bisect_right
from statistics import fmean

from benchmarks.live.autoscalers import demand
from benchmarks.live.autoscalers.arms import ARMS
from benchmarks.live.autoscalers.figures import Figures, figures
from benchmarks.live.autoscalers.recording import NodeState
from ebb.model.settings import NodeAutoscaler

RESULT = "result.json"
_LAST = demand.CYCLES - 1


def report(types, results, arms, seeds):
    raw = {}
    for name in arms:
        for seed in seeds:
            if (path := results / name / str(seed) / RESULT).exists():
                raw.setdefault(name, {})[seed] = json.loads(path.read_text())
    for cycle in range(demand.CYCLES):
        _print_cycle(raw, cycle)
    _print_simulated(raw, types)


def _row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def _head(*titles):
    print()
    _row(*titles)
    _row("---", *["--:"] * (len(titles) - 1))


def _until(end, cycle, runs):
    each = [figures(result, demand.cycle_start(cycle), end) for result in runs.values()]
    return Figures(*map(fmean, zip(*each, strict=True))), each


def _print_cycle(raw, cycle):
    _head(
        *(f"Cycle {cycle + 1}", "Runs", "Peak", "Trough", "Together (by seed)", "Mean price"),
        *("Moves", "Evicted first", "Took down", "Pending pod-s", "Zone empty s", "Load", "Late s"),
    )
    for name, runs in raw.items():
        peak, peaks = _until(demand.peak_end(cycle), cycle, runs)
        whole, wholes = _until(demand.cycle_start(cycle + 1), cycle, runs)
        sums = (a.last_price + b.last_price for a, b in zip(peaks, wholes, strict=True))
        by_seed = " ".join(f"{each:.2f}" for each in sums)
        _row(
            *(name, str(len(runs)), f"{peak.last_price:.2f}", f"{whole.last_price:.2f}"),
            f"{peak.last_price + whole.last_price:.2f} ({by_seed})",
            f"{whole.mean_price:.2f}",
            *(f"{figure:.1f}" for figure in whole[2:]),
            f"{fmean(result['load'] for result in runs.values()):.1f}",
            f"{max(result['lateness'] for result in runs.values()):.1f}",
        )


def first_nodes(result):
    nodes = {
        name: state for at, kind, name, state in result["events"] if kind == "node" and at <= 0
    }
    states = (NodeState(*state) for state in nodes.values() if state)
    return [(state.instance_type, state.zone) for state in states]


def simulated(arm, types, seed, nodes):
    """The last cycle's price at the peak and in the trough, its mean price, and its moves."""
    simulation = arm.simulation(types, seed, nodes)
    start, moves = simulation.simulated.now, {}
    simulation.run(lambda share: moves.update({share * demand.END: simulation.simulated.evictions}))
    meter, since = simulation.meter, demand.cycle_start(_LAST)

    def price_at(seconds):
        return meter.measurements[bisect_right(meter.times, start + seconds) - 1].price

    mean = meter.totals(start + since, start + demand.END)["price"] * 3600 / demand.CYCLE
    before = max(count for at, count in moves.items() if at <= since)
    return (
        price_at(demand.peak_end(_LAST)),
        price_at(demand.END),
        mean,
        max(moves.values()) - before,
    )


def _print_simulated(raw, types):
    _head("Simulated", "Peak", "Trough", "Together ÷ real", "Mean price ÷ real", "Moves")
    for name, runs in raw.items():
        if ARMS[name].program is NodeAutoscaler.KARPENTER:
            answers = [simulated(ARMS[name], types, seed, first_nodes(runs[seed])) for seed in runs]
            peak, trough, mean, moves = map(fmean, zip(*answers, strict=True))
            real_peak, _ = _until(demand.peak_end(_LAST), _LAST, runs)
            real, _ = _until(demand.END, _LAST, runs)
            together = (peak + trough) / (real_peak.last_price + real.last_price)
            ratios = together, mean / real.mean_price
            _row(
                name,
                f"{peak:.2f}",
                f"{trough:.2f}",
                *(f"{each:.3f}" for each in ratios),
                f"{moves:.0f}",
            )
