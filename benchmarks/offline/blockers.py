"""What ranking the blockers adds to a plan."""

import gc
import time

from ebb.advice.blockers.ranking import rank_blockers
from ebb.advice.savings import savings_of
from ebb.moves.consolidation.options import PlanOptions
from harness import builders as b
from harness.cases.blocked import blocked_cluster
from harness.views import view


def measure(nodes):
    cluster, options = b.cluster(blocked_cluster(nodes)), PlanOptions()
    gc.freeze()
    started = time.process_time()
    trial = savings_of(view(cluster), options)
    planned = time.process_time()
    ranking = rank_blockers(trial, options)
    ranked = time.process_time()
    print(f"{nodes} nodes, {len(cluster.pods)} pods, {len(ranking.blockers)} blockers: ", end="")
    print(f"plan {planned - started:.1f} s of cpu, ranking {ranked - planned:.1f} s; ", end="")
    print(f"{len(ranking.steps)} steps", flush=True)


if __name__ == "__main__":
    for count in (24, 240, 5000):
        measure(count)
