"""Plans for the cluster as it would be with some blockers lifted."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from ebb.advice.blockers.fixes import Fixes
from ebb.advice.blockers.grouping import Blocker, Key, blockers_of
from ebb.advice.blockers.patches import Fix
from ebb.advice.savings import FirstRound, Savings, first_round, savings_after
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.consolidation.plan import Keep
from ebb.moves.view import ClusterView

# The search for swaps may try this many places. That is a few swaps; a full plan tries hundreds.
_EFFORT = 400


class Gain(NamedTuple):
    """What one plan saves beyond another."""

    frees: list[str]
    instead_of: list[str]
    """The nodes that then stay, to take their pods."""
    saving: float
    """The money saved each hour."""
    replaces: tuple[str, ...] = ()
    """The nodes that stayed, and can then be replaced with cheaper ones."""

    @property
    def nodes(self) -> int:
        """0 if as many stay instead, or more that are cheaper."""
        return max(len(self.frees) - len(self.instead_of), 0)

    def touches(self, nodes: Set[str]) -> bool:
        return not nodes.isdisjoint([*self.frees, *self.replaces])


def gain_of(savings: Savings, over: Savings) -> Gain:
    now, before = ({removal.node for removal in each.removed} for each in (savings, over))
    gone = before | {removal.node for removal in over.replaced}
    replaces = sorted({removal.node for removal in savings.replaced} - gone)
    saving = round(savings.hourly - over.hourly, 6)
    return Gain(sorted(now - before), sorted(before - now), saving, tuple(replaces))


class Trials:
    """Plans with some blockers lifted, and finds the further blockers that those had hidden."""

    def __init__(self, start: Savings, options: PlanOptions) -> None:
        self.start = start
        self.options = options
        self.blockers: dict[Key, Blocker] = {}
        self.fixes: dict[Key, Fix] = {}
        """In the order in which they were found, since one may build on another."""

    def learn(
        self, view: ClusterView, keep: Iterable[Keep], nodes: Set[str] | None = None
    ) -> dict[Key, Blocker]:
        """What keeps these nodes in a trial."""
        asked = (kept for kept in keep if nodes is None or kept.node in nodes)
        found, fixes = blockers_of(view.cluster, asked), Fixes(view.cluster)
        for key, blocker in found.items():
            if key in self.blockers:
                self.blockers[key].nodes |= blocker.nodes
            else:
                self.blockers[key] = blocker
                if fix := fixes.of(blocker):
                    self.fixes[key] = fix
        return found

    def extend(self, keys: Set[Key]) -> FirstRound:
        """It only adds nodes to the first plan."""
        return first_round(self._fixed(keys), self.options, start=self.start.plan, effort=0)

    def replan(self, keys: Set[Key], is_thorough: bool = False) -> Savings:
        """Also plans anew, since a freed node may be worth more than one that can go now."""
        view, options = self._fixed(keys), self.options
        anew = first_round(view, options, effort=None if is_thorough else 0)
        onward = first_round(view, options, start=self.start.plan, effort=_EFFORT)
        return savings_after(max(anew, onward, key=self._worth))

    def _worth(self, trial: FirstRound) -> tuple[float, float]:
        """The plan's objective decides, and the other measure breaks ties."""
        saving, nodes = round(sum(trial.plan.prices), 6), len(trial.plan.remove)
        return (nodes, saving) if self.options.objective is Objective.NODES else (saving, nodes)

    def _fixed(self, keys: Set[Key]) -> ClusterView:
        cluster = self.start.view.cluster.frozen()
        for key, fix in self.fixes.items():
            if key in keys:
                fix.apply(cluster)
        return self.start.view.of(cluster)
