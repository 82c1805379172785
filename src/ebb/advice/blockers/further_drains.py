"""Shows which nodes a fix frees, in a cluster that is too large to plan again.

It starts where a plan ends and drains one node after another, so it pays only for those nodes.
"""

from collections.abc import Iterable

from ebb.advice.blockers.patches import Fix
from ebb.advice.savings import Savings
from ebb.model.reasons import Reason
from ebb.moves.consolidation.limits import PlanLimits
from ebb.moves.eviction.checks import EvictionChecks
from ebb.scheduling.layout import NodeState


class FurtherDrains:
    """It changes the trial's layout, so the trial cannot be used again."""

    def __init__(self, trial: Savings) -> None:
        self._candidates = trial.candidates
        self._fixed = trial.candidates.view.cluster.frozen()
        self._position = trial.candidates.layout.table.position
        # The nodes of earlier rounds are not in the layout.
        gone = (self._position[each.node] for each in trial.removed if each.node in self._position)
        self._limits = PlanLimits(trial.candidates.costs, gone)

    def drain(self, fixes: Iterable[Fix], nodes: Iterable[str]) -> dict[str, list[Reason]]:
        """Why each node stays even with these fixes. A node that can go has no reasons."""
        for fix in fixes:
            fix.apply(self._fixed)
        checks = self._candidates.view.of(self._fixed).checks
        return {name: self._drain(checks, name) for name in nodes}

    def _drain(self, checks: EvictionChecks, name: str) -> list[Reason]:
        candidates = self._candidates
        node, position = self._fixed.nodes[name], self._position[name]
        if objection := self._limits.objection(position, in_turn=True):
            return [objection]
        reasons = (
            [*checks.node_blockers(node), *checks.opted_out_of_ebb(node), *checks.blockers_on(node)]
            or candidates.admit(position)
            or candidates.simulator.extend(position, NodeState.DRAINED)
        )
        if not reasons:
            self._limits.spend(position)
        return reasons
