"""The quality and speed of the choice of victims. Needs no cluster."""

import gc
import random
from unittest import mock

from benchmarks.support.timing import best_of
from ebb.steering import search
from harness import builders as b
from harness.reference.tier_one import chosen_and_least, random_case

CASES = 3000


def share_at_minimum(mix, cases, **size):
    results = (chosen_and_least(*random_case(seed, mix, **size)) for seed in range(cases))
    return sum(chosen == least for chosen, least in results) / cases


def halving(pods, pods_per_node):
    rng = random.Random(pods)
    names = [f"{'abc'[index % 3]}{index}" for index in range(pods // pods_per_node)]
    places = names * (pods_per_node - 1) + rng.choices(
        names, k=pods - len(names) * (pods_per_node - 1)
    )
    spreads = [b.spread("web"), b.spread("web", b.HOST)]
    web = b.workload("web", places, spreads=spreads)
    others = b.workload("fill", rng.choices(names, k=pods))
    state = b.cluster([b.node(name) for name in names], web, others)
    gc.freeze()  # as the controller does after its first list
    return lambda: b.chooser(state).victims(pods // 2)


def main():
    print("Half of the pods, under zone and hostname spread")
    for pods_per_node in (1, 3, 10, 50):
        # In turns, so that a slow spell of the machine falls on both.
        sizes = [halving(pods, pods_per_node) for pods in (1000, 10_000)]
        rounds = [[best_of(1, work) for work in sizes] for _ in range(12)]
        small, large = map(min, zip(*rounds, strict=True))
        print(
            f"  {pods_per_node:2} a node: 1,000 pods {small * 1000:.0f} ms, "
            f"10,000 pods {large * 1000:.0f} ms, ratio {large / small:.1f}"
        )
    print(f"Tier 1 at its minimum, in {CASES} clusters of up to 12 candidates")
    for mix in ("one", "zone+host", "any"):
        shipped = share_at_minimum(mix, CASES)
        with mock.patch.object(search, "_MAX_EXACT_STEPS", 0):
            unaided = share_at_minimum(mix, CASES)
        print(f"  {mix:10} {shipped:.2%}; without the exact search {unaided:.2%}")


if __name__ == "__main__":
    main()
