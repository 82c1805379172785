"""A proof whose cost is that of the nodes that it is about, for clusters too large to plan again.

It goes on from where a plan ends, and drains one node after another. It tries no swaps.
"""

from collections.abc import Iterable

from ebb.advice.blockers.patches import Fix
from ebb.advice.blockers.trials import Trial
from ebb.model.reasons import Reason
from ebb.moves.consolidation.limits import PlanLimits
from ebb.moves.eviction.checks import EvictionChecks
from ebb.scheduling.layout import NodeState


class FurtherDrains:
    """It uses up the trial's layout."""

    def __init__(self, trial: Trial) -> None:
        self._candidates = trial.candidates
        self._fixed = trial.view.cluster.frozen()
        self._position = trial.candidates.layout.table.position
        gone = (self._position[removal.node] for removal in trial.plan.remove)
        self._limits = PlanLimits(trial.candidates.costs, gone)

    def drain(
        self, fixes: Iterable[Fix], nodes: Iterable[str], in_turn: bool
    ) -> dict[str, list[Reason]]:
        """Why each node stays even with these cures. Nothing, for one that has gone."""
        for fix in fixes:
            fix.apply(self._fixed)
        gate = self._candidates.view.of(self._fixed).checks
        return {name: self._drain(gate, name, in_turn) for name in nodes}

    def _drain(self, gate: EvictionChecks, name: str, in_turn: bool) -> list[Reason]:
        candidates, node, position = self._candidates, self._fixed.nodes[name], self._position[name]
        if objection := self._limits.objection(position, in_turn):
            return [objection]
        reasons = (
            [*gate.node_blockers(node), *gate.blockers_on(node)]
            or candidates.admit(position)
            or candidates.simulator.extend(position, NodeState.DRAINED)
        )
        if not reasons:
            self._limits.spend(position)
        return reasons
