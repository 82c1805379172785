"""kube-scheduler's loop, on the filters and scores that `ebb fit` uses."""

from collections.abc import Iterable

import numpy as np

from ebb.model.objects import Pod
from ebb.model.orders import placeholders
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.layout import NodeState
from ebb.scheduling.scoring import scores
from ebb.simulation.cluster import SimulatedCluster

_MIN_EXAMINED = 100


def schedule(simulated: SimulatedCluster) -> None:
    """Binds every Pending pod that has a place. Workloads make pods at once, so they mingle."""
    pending = simulated.pending
    queue = [pending[index] for index in simulated.random.permutation(len(pending))]
    queue.sort(key=lambda pod: -pod.shape.priority)
    while queue:
        moving_pods = simulated.moving_pods
        left: list[Pod] = []
        refused: set[PodFilters] = set()
        for pod in queue:
            filters = moving_pods.class_of(pod).filters
            node = None if filters in refused else _best_node(filters, simulated.random)
            if node is None:
                refused.add(filters)
                left.append(pod)
            else:
                simulated.bind(pod, moving_pods.layout.table.nodes[node].name)
        if len(left) == len(queue) and not _preempts_placeholder(simulated, left):
            return
        queue = left


def _preempts_placeholder(simulated: SimulatedCluster, pods: list[Pod]) -> bool:
    """No other preemption is simulated."""
    moving_pods = simulated.moving_pods
    for placeholder in placeholders(simulated.cluster):
        higher = (pod for pod in pods if pod.shape.priority > placeholder.shape.priority)
        kinds = {moving_pods.class_of(pod) for pod in higher if pod.shape.preempts}
        with moving_pods.layout.what_if(without=[placeholder]):
            makes_room = any(not kind.filters.rejects().all() for kind in kinds)
        if makes_room:
            simulated.delete(placeholder)
            return True
    return False


def best_node(simulated: SimulatedCluster, pod: Pod, tainted: Iterable[str]) -> str | None:
    """Where it would put the pod while those nodes have a NoSchedule taint."""
    layout, filters = simulated.moving_pods.layout, simulated.moving_pods.class_of(pod).filters
    with layout.what_if():
        for name in tainted:
            layout.set_state(layout.table.position[name], NodeState.DRAINED)
        node = _best_node(filters, simulated.random)
    return None if node is None else layout.table.nodes[node].name


def _best_node(filters: PodFilters, random: np.random.Generator) -> int | None:
    feasible = ~filters.rejects()
    nodes = np.flatnonzero(feasible)
    if len(nodes) < 2:
        return int(nodes[0]) if len(nodes) else None
    # In a large cluster it goes round the nodes, and stops once it has found this many.
    enough = max(_MIN_EXAMINED, len(feasible) * max(5, 50 - len(feasible) // 125) // 100)
    if len(nodes) > enough:
        first = int(random.integers(len(nodes)))
        nodes = nodes.take(np.arange(first, first + enough), mode="wrap")
        feasible[:] = False
        feasible[nodes] = True
    totals = scores(filters.context, feasible)[nodes]
    best = nodes[totals == totals.max()]
    return int(best[random.integers(len(best))] if len(best) > 1 else best[0])
