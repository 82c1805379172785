"""Nodes that `ebb plan` frees, beside an exact solver. Needs the `benchmarks` extra."""

import time

from benchmarks.support.exact_plan import max_nodes
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.consolidation.plan import make_plan
from harness.cases.random_plan import assert_sound, random_plan_case
from harness.views import view

SEEDS = range(1000, 1060)


def main():
    freed = found = bound = matched = slowest = 0
    for seed in SEEDS:
        manifests = random_plan_case(seed)
        started = time.perf_counter()
        plan = make_plan(view(manifests), PlanOptions(objective=Objective.NODES))
        slowest = max(slowest, time.perf_counter() - started)
        assert_sound(manifests, plan)
        best, limit = max_nodes(manifests)
        assert len(plan.remove) <= limit, seed
        freed, found, bound = freed + len(plan.remove), found + best, bound + limit
        matched += len(plan.remove) >= best
    print(
        f"{len(SEEDS)} clusters: ebb frees {freed} nodes, the solver {found} ({freed / found:.1%})"
    )
    print(f"The solver's proven upper bound is {bound} ({freed / bound:.1%})")
    print(f"ebb matches it in {matched} clusters, and takes at most {slowest:.1f} s")


if __name__ == "__main__":
    main()
