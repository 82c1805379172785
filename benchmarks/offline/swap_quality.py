"""The search for a swap, beside CP-SAT's best answer to the same question.

Usage: python -m benchmarks.offline.swap_quality PRICES [ZONES]

Each case is one zone of random nodes and pods. CP-SAT may take any set of those nodes, and up to
three new ones, and it places each pod. Both save as much as they can, less the price of the moves.
"""

import random
import sys
import time
from collections import Counter
from pathlib import Path

from ortools.sat.python import cp_model

from benchmarks.support import instance_types
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.payback import price_of_a_move
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.replacement.chooser import LASTING_CYCLES, SwapChooser
from ebb.capacity.replacement.search import MAX_NEW_NODES, least_saving
from ebb.capacity.room import Capacity
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.node_usage import must_move
from ebb.model.objects import size_of
from ebb.moves.consolidation.options import PlanOptions
from harness import builders as b
from harness.simulated import daemon_set
from harness.views import view

SIZES = (250, 512), (250, 1024), (500, 1024), (500, 2048), (1000, 3072)
SOLVER_SECONDS = 10
MICRO = 1_000_000


def random_zone(types, chance):
    """Each node is filled until a pod does not fit, so that no plain drain would do."""
    parts, names = [], []
    for index in range(chance.randint(2, 14)):
        kind = chance.choice([each for each in types if each.allocatable["cpu"] < 8000])
        name, room = f"a{index}", instance_types.quantities(kind.allocatable)
        names.append(name)
        parts.append(b.node(name, cpu=room["cpu"], room=room, labels={INSTANCE_TYPE: kind.name}))
        cpu, memory = kind.allocatable["cpu"] - 250, kind.allocatable["memory"] // 2**20 - 64
        for number in range(100):
            size = chance.choice(SIZES)
            cpu, memory = cpu - size[0], memory - size[1]
            if min(cpu, memory) < 0:
                break
            main = b.container(cpu=f"{size[0]}m", memory=f"{size[1]}Mi")
            parts.append(b.workload(f"{name}-{number}", name, containers=[main]))
    return view(parts, daemon_set("agent", " ".join(names), "250m"), node_types=types)


def solved(seen, per_move):
    """The best saving for an hour that CP-SAT finds, with no use of the other nodes' room."""
    cluster, model = seen.cluster, cp_model.CpModel()
    supply = NodeSupply(seen.catalog, DaemonPods(cluster)).for_pods([])
    goes = {name: model.new_bool_var(name) for name in cluster.nodes}
    on = {
        name: Counter(
            size_of([pod]) for pod in cluster.pods_by_node[name].values() if must_move(pod)
        )
        for name in goes
    }
    sizes = sorted({size for counts in on.values() for size in counts})
    new_price, placed = 0, Counter()
    for _ in range(MAX_NEW_NODES):
        is_a = {each: model.new_bool_var("") for each in supply.offerings}
        takes = {size: model.new_int_var(0, 300, "") for size in sizes}
        model.add_at_most_one(is_a.values())
        for index in range(3):
            room = sum(supply.room[each][index] * chosen for each, chosen in is_a.items())
            model.add(sum(size[index] * count for size, count in takes.items()) <= room)
        new_price += sum(round(MICRO * each.type.price) * chosen for each, chosen in is_a.items())
        for size in sizes:
            placed[size] += takes[size]
    for size in sizes:
        model.add(placed[size] == sum(on[name][size] * goes[name] for name in goes))
    prices = {name: round(MICRO * seen.catalog.price_of(cluster.nodes[name])) for name in goes}
    old_price = sum(prices[name] * goes[name] for name in goes)
    model.add(100 * new_price <= round(100 * (1 - least_saving(False))) * old_price)
    moves = sum(on[name].total() * goes[name] for name in goes)
    model.maximize(old_price - new_price - round(MICRO * per_move) * moves)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SOLVER_SECONDS, 1
    status = solver.solve(model)
    return solver.objective_value / MICRO, status == cp_model.OPTIMAL


def main(prices, count="40"):
    types, totals = instance_types.typical(Path(prices)), Counter()
    for seed in range(int(count)):
        seen = random_zone(types, random.Random(seed))
        nodes, lasts = list(seen.cluster.nodes.values()), LASTING_CYCLES * 86400
        per_move = price_of_a_move(seen, Capacity(seen), nodes) / lasts
        started = time.process_time()
        found = SwapChooser(seen, PlanOptions(), bool).best()
        searched = time.process_time()
        best, is_proven = solved(seen, per_move)
        totals.update(
            bill=sum(map(seen.catalog.price_of, nodes)),
            search=found.swap.saving - per_move * len(found.moves) if found else 0,
            solver=best,
            proven=is_proven,
            search_seconds=searched - started,
            solver_seconds=time.process_time() - searched,
        )
    for who in ("search", "solver"):
        share, seconds = totals[who] / totals["bill"], totals[f"{who}_seconds"]
        print(f"the {who} saves {share:.1%} of the bill, in {seconds:.1f} s of cpu")
    print(f"CP-SAT proved {totals['proven']} of its {count} answers best")


if __name__ == "__main__":
    main(*sys.argv[1:])
