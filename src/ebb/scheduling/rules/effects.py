"""What the move of one pod would do to each rule, for all nodes at once."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from operator import and_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebb.model.node_removal import is_being_emptied
from ebb.model.objects import Pod
from ebb.model.reasons import Code
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask, Numbers
from ebb.scheduling.rules.violations import Violation


class MoveEffects:
    """Make it with the pod still on its node, and ask with the pod removed."""

    def __init__(self, layout: Layout, pod: Pod, rules: Sequence[Violation], among: Mask) -> None:
        """Its answers hold for the nodes `among`."""
        self.rules = rules
        self._layout = layout
        self._pod = pod
        self._nodes = np.flatnonzero(among)
        self._before = [rule.amount() for rule in rules]

    @cached_property
    def changes(self) -> list[tuple[Violation, Numbers]]:
        """For each rule and node, how much worse the rule gets if the pod moves there."""
        return [
            (rule, self._amounts(rule) - before)
            for rule, before in zip(self.rules, self._before, strict=True)
        ]

    def keeps(self, counts: Callable[[Violation], bool] = lambda _: True) -> Mask:
        """The nodes on which no rule that `counts` gets worse."""
        kept = self._layout.table.every()
        for rule, change in self.changes:
            if counts(rule):
                kept &= change <= 0
        return kept

    def _amounts(self, rule: Violation) -> Numbers:
        """It tries one node of each set that the rule cannot tell apart."""
        layout, pod = self._layout, self._pod
        columns = [column[self._nodes] for column in rule.arrivals()]
        amounts = np.zeros(len(layout.table), dtype=np.int64)
        is_left = np.ones(len(self._nodes), dtype=bool)
        while is_left.any():
            first = int(is_left.argmax())
            is_alike = reduce(and_, (column == column[first] for column in columns))
            with layout.what_if():
                layout.add_pod(pod, int(self._nodes[first]), pod.requests)
                amounts[self._nodes[is_alike]] = rule.amount()
            is_left &= ~is_alike
        return amounts


def lasting_rules(layout: Layout, violations: Iterable[Violation], source: int) -> list[Violation]:
    """Without the spreads in which the pod's domain goes away with its node."""
    nodes = layout.table.nodes

    def loses_domain(codes: NDArray[Any]) -> bool:
        alike = np.flatnonzero(layout.is_open & (codes == codes[source])).tolist()
        return codes[source] >= 0 and all(is_being_emptied(nodes[node]) for node in alike)

    return [
        violation
        for violation in violations
        if violation.reason.code != Code.TOPOLOGY_SPREAD or not loses_domain(violation.columns[0])
    ]
