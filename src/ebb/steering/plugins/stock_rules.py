"""Where nothing else decides, do as Kubernetes would: first the pods that share a node.

Age and restarts come after all plugins, in `stock.youngest_first`.
"""

from collections import Counter
from collections.abc import Iterable

from ebb.model.objects import Pod
from ebb.model.reasons import Reason
from ebb.steering.framework import Plugin, ScaleDown, Scorer
from ebb.steering.stock import doubled_up


class DoubledUp(Scorer[str]):
    """A pod scores the number of its workload's pods on its node."""

    def __init__(self, scale_down: ScaleDown) -> None:
        self._counts = Counter(pod.node_name for pod in scale_down.workload_pods)

    def group(self, pod: Pod) -> str:
        return pod.node_name

    def score(self, group: str) -> int:
        return self._counts[group]

    def shift(self, group: str, by: int) -> Iterable[str]:
        self._counts[group] += by
        return (group,)

    def reason(self, group: str) -> Reason:
        return doubled_up(group, self._counts[group])


class StockRules(Plugin):
    """Breaks ties as the ReplicaSet controller does."""

    tier = 5
    volatile = True

    def scorers(self, scale_down: ScaleDown) -> Iterable[DoubledUp]:
        return [DoubledUp(scale_down)]
