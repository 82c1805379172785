"""Shed pods from lightly used nodes first: only an empty node stops costing money."""

from collections.abc import Iterable

from ebb.model.objects import Pod
from ebb.model.reasons import Reason, counted
from ebb.ordering.framework import Plugin, ScaleDown, Scorer


class PodsLeft(Scorer[str]):
    def __init__(self, scale_down: ScaleDown) -> None:
        self._left = {
            node: sum(not pod.belongs_to_node for pod in scale_down.what_if.pods_on(node))
            for node in {pod.node_name for pod in scale_down.candidates}
        }

    def group(self, pod: Pod) -> str:
        return pod.node_name

    def score(self, group: str) -> int:
        return -self._left[group]

    def shift(self, group: str, by: int) -> Iterable[str]:
        self._left[group] += by
        return (group,)

    def reason(self, group: str) -> Reason:
        left = self._left[group] - 1
        outcome = (
            f"leaves just {counted(left, 'pod')} of any workload on" if left > 0 else "empties"
        )
        return Reason("emptiest-node", f"removing it {outcome} {group}", (f"Node/{group}",))


class EmptiestNode(Plugin):
    tier = 4.2
    volatile = True

    def scorers(self, scale_down: ScaleDown) -> Iterable[PodsLeft]:
        return [PodsLeft(scale_down)]
