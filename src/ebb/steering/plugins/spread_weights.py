"""An uneven spread, such as three spot pods for each on-demand one."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import PREFERENCE_WEIGHT, Plugin, ScaleDown, Scorer
from ebb.steering.spreads.spread_weights import stated_weights


class Shares(Scorer[str | None]):
    """Keeps the counts nearest to their shares. A value without a weight is outside the ratio."""

    def __init__(self, key: str, weights: Mapping[str, float], scale_down: ScaleDown) -> None:
        self._key = key
        self._what_if = scale_down.what_if
        self._shares = {value: weight / sum(weights.values()) for value, weight in weights.items()}
        self._counts = Counter(map(self.group, scale_down.workload_pods))

    def group(self, pod: Pod) -> str | None:
        value = self._what_if.node_labels(pod).get(self._key)
        return value if value in self._shares else None

    def score(self, group: str | None) -> int:
        if group is None:
            return 0
        before = self._error()
        self._counts[group] -= 1
        after = self._error()
        self._counts[group] += 1
        return before - after

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        self._counts[group] += by
        return self._shares

    def reason(self, group: str | None) -> Reason:
        if group is None:
            return Reason(Code.SPREAD_WEIGHTS, f"it is outside the ratio set for {self._key}")
        return Reason(
            Code.SPREAD_WEIGHTS,
            f"{self._key}={group} has {self._counts[group]} of {self._total()} pods, "
            f"and its share is {self._shares[group]:.0%}",
        )

    def _total(self) -> int:
        return sum(self._counts[value] for value in self._shares)

    def _error(self) -> int:
        total = self._total()
        squares = (
            (self._counts[value] - total * share) ** 2 for value, share in self._shares.items()
        )
        return round(PREFERENCE_WEIGHT * sum(squares))


class SpreadWeights(Plugin):
    """Keeps the ratio that a workload's annotation asks for."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[Shares]:
        weights, problem = stated_weights(scale_down)
        if problem:
            scale_down.warnings.append(problem)
        nodes = scale_down.what_if.cluster.nodes.values()
        for key, shares in weights.items():
            if not any(node.labels.get(key) in shares for node in nodes):
                message = f"the spread weights do nothing: no node has {key} in {sorted(shares)}"
                scale_down.warnings.append(Reason(Code.BAD_SPREAD_WEIGHTS, message))
        return [Shares(key, shares, scale_down) for key, shares in weights.items()]
