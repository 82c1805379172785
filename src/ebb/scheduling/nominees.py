"""Room that preemption has promised to Pending pods, as kube-scheduler takes it into account.

It filters a node twice: with the pods of equal or higher priority that are nominated for that
node, and with no nominated pod at all. Both must pass.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.scheduling.framework import Check, FilterContext
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask, Nodes


def nominated_pods(layout: Layout) -> list[Pod]:
    pending = sorted(layout.cluster.pods_by_node[""].items())
    return [pod for _, pod in pending if pod.nominated_node in layout.table.position]


def nominee_check(
    context: FilterContext, checks: Sequence[Check], nominees: Sequence[Pod]
) -> Check:
    """It adds to the `checks`, whether or not the layout has the nominees on their nodes."""
    layout = context.layout
    changing = [check for check in checks if not check.is_fixed]
    promised: dict[int, list[Pod]] = {}
    for pod in nominees:
        if pod.shape.priority >= context.pod.shape.priority:
            promised.setdefault(layout.table.position[pod.nominated_node], []).append(pod)

    def any_rejects(nodes: Nodes) -> Mask:
        return reduce(or_, (check.rejects(nodes) for check in changing))

    def objection_beside_nominees(node: int) -> Reason | None:
        """Ask it with the nominees on no node."""
        with layout.what_if():
            for pod in promised.get(node, ()):
                layout.add_pod(pod, node, pod.requests)
            return next((check.why(node) for check in changing if check.rejects(node)), None)

    def rejects(nodes: Nodes) -> Mask:
        asked = layout.table.positions[nodes]
        rejected = ~layout.table.every()
        as_it_is = any_rejects(asked)
        with layout.what_if(without=nominees):
            rejected[asked] = any_rejects(asked) & ~as_it_is
            for node in promised.keys() & np.atleast_1d(asked).tolist():
                if not any_rejects(node) and objection_beside_nominees(node):
                    rejected[node] = True
        return rejected[asked]

    def why(node: int) -> Reason:
        with layout.what_if(without=nominees):
            objection = objection_beside_nominees(node)
            if objection is None or any_rejects(node):
                message = "its rules would be met only by a pod that has no node yet"
                return Reason(Code.NOMINATED_POD, message)
        keys = [pod.key for pod in promised[node]]
        message = f"the node's room is promised to {', '.join(keys)}, and then {objection.message}"
        return Reason(Code.NOMINATED_POD, message, tuple(f"Pod/{key}" for key in keys))

    return Check(Code.NOMINATED_POD, rejects, why)
