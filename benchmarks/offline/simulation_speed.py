"""The simulator's cpu-seconds.

Usage: python -m benchmarks.offline.simulation_speed [recommend [DAYS] | POLICY...]

recommend  `ebb simulate --recommend --seeds 1` on about 50 nodes, with a week of history
otherwise  a day of 200 nodes with 5,000 pods, and of ten times that for the named policies

The first exits 1 if it misses its target, which is a time on two cores.
"""

import sys
import time
from dataclasses import replace

from ebb.autoscalers.registry import in_own_words
from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.recommendation_report import policy_text
from ebb.cli.commands.simulate.runs import run_trials
from ebb.inputs.files.scenario import load_scenario
from ebb.model.settings import NodeAutoscaler
from ebb.simulation.observed import Observed
from ebb.simulation.policies.registry import POLICIES
from ebb.simulation.recommendation.trials import trials
from ebb.simulation.setup import Setup, Trial

DAY = Setup(warm_up=0)
CORES = 2


class PeakCluster:
    """The daily scenario at its peak. It is made once, and making it is not timed."""

    def __init__(self, times):
        daily = load_scenario("daily")
        [kind], [group] = daily.types, daily.groups
        kind = replace(kind, allocatable={**kind.allocatable, "cpu": 12_500, "memory": 50 << 30})
        scenario = replace(daily, types=[kind], groups=[group._replace(workloads=215 * times)])
        self._case = scenario.case(DAY, 0)
        print(f"{len(self._case.cluster.nodes):,} nodes, {len(self._case.cluster.pods):,} pods")

    def case(self, setup, seed):
        return self._case

    def seconds(self, policy, setup=DAY):
        started = time.process_time()
        run_trials(self, [Trial(policy, setup)], [0], jobs=1)
        return time.process_time() - started


def karpenter_cluster(services):
    """The karpenter scenario's start, taken for a user's cluster."""
    scenario = load_scenario("karpenter")
    first, *others = scenario.groups
    case = replace(scenario, groups=[first._replace(workloads=services), *others]).case(Setup(), 0)
    print(f"{len(case.cluster.nodes)} nodes, {len(case.cluster.pods)} pods")
    return Observed(case.cluster, case.now, case.catalog)


def meets(target, subject, tried, seeds):
    total = 0
    for trial in tried:
        started = time.process_time()
        run_trials(subject, [trial], seeds, jobs=1)
        total += (seconds := time.process_time() - started)
        setting = in_own_words(trial.setup.tuning, NodeAutoscaler.KARPENTER)
        print(f"  {policy_text(trial):36} {setting:30} {seconds:6.1f} s", flush=True)
    print(f"{total:.1f} cpu-seconds. {target:.3g} s on {CORES} cores allow {target * CORES:.3g}")
    return total <= target * CORES


def recommend(days=7):
    setup = Setup(Consolidation.WHEN_POSSIBLE, warm_up=0, duration=days * 86400)
    subject, history = karpenter_cluster(32), {}
    for at, replicas, _ in subject.case(setup, 0).changes:
        for ref, count in replicas.items():
            history.setdefault(ref, []).append((at, count))
    tried = trials(setup, NodeAutoscaler.KARPENTER)
    return meets(30 * days / 7, replace(subject, history=history), tried, [0])


def large_clusters(policies):
    usual, taken = PeakCluster(1), {}
    for name in POLICIES:
        taken[name] = usual.seconds(name)
        print(f"  {name:36} {taken[name]:6.1f} s", flush=True)
    for mode in (Consolidation.WHEN_UNDERUSED, Consolidation.WHEN_POSSIBLE):
        seconds = usual.seconds("ebb-taint", replace(DAY, consolidation=mode))
        print(f"  {f'ebb-taint, {mode}':36} {seconds:6.1f} s", flush=True)
    large = PeakCluster(10)
    for name in policies or ("stock", "ebb-taint"):
        seconds = large.seconds(name)
        print(f"  {name:36} {seconds:6.1f} s, {seconds / taken[name]:.1f} times", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["recommend", *days]:
            sys.exit(not recommend(*map(float, days)))
        case policies:
            large_clusters(policies)
