"""Plans for the cluster as it would be with some blockers lifted."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from ebb.advice.blockers.fixes import Fixes
from ebb.advice.blockers.grouping import Blocker, Key, blockers_of
from ebb.advice.blockers.patches import Fix
from ebb.model.progress import Progress, no_progress
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.consolidation.plan import Plan, plan_for
from ebb.moves.view import ClusterView

# Places tried in the search for swaps: a few attempts, where a plan makes hundreds.
_EFFORT = 400


class Trial(NamedTuple):
    """A plan, and the changed copy of the cluster that it is for."""

    plan: Plan
    candidates: Candidates
    """With the layout as the plan leaves it."""

    @property
    def view(self) -> ClusterView:
        return self.candidates.view


def make_trial(
    view: ClusterView,
    options: PlanOptions,
    progress: Progress = no_progress,
    *,
    start: Plan | None = None,
    effort: int | None = None,
) -> Trial:
    candidates = Candidates(view, options, progress)
    plan = plan_for(candidates, options, progress, start=start, effort=effort)
    return Trial(plan, candidates)


class Gain(NamedTuple):
    """What one plan removes beyond another."""

    frees: list[str]
    instead_of: list[str]
    """The nodes that then stay, to take their pods."""
    saving: float
    """For an hour."""

    @property
    def nodes(self) -> int:
        return len(self.frees) - len(self.instead_of)


def gain_of(plan: Plan, over: Plan) -> Gain:
    now, before = (
        {removal.node: removal.price for removal in each.remove} for each in (plan, over)
    )
    saving = round(sum(now.values()) - sum(before.values()), 6)
    return Gain(sorted(now.keys() - before), sorted(before.keys() - now), saving)


class Trials:
    """Lifts blockers, and learns of those that stood behind them."""

    def __init__(self, start: Trial, options: PlanOptions) -> None:
        self.start = start
        self.options = options
        self.blockers: dict[Key, Blocker] = {}
        self.fixes: dict[Key, Fix] = {}
        """In the order in which they were found, since one may build on another."""

    def learn(self, trial: Trial, nodes: Set[str] | None = None) -> dict[Key, Blocker]:
        """What keeps these nodes in the trial."""
        keep = (kept for kept in trial.plan.keep if nodes is None or kept.node in nodes)
        found, fixes = blockers_of(trial.view.cluster, keep), Fixes(trial.view.cluster)
        for key, blocker in found.items():
            if key in self.blockers:
                self.blockers[key].nodes |= blocker.nodes
            else:
                self.blockers[key] = blocker
                if fix := fixes.of(blocker):
                    self.fixes[key] = fix
        return found

    def extend(self, keys: Set[Key]) -> Trial:
        """It only adds nodes to the first plan."""
        return make_trial(self._fixed(keys), self.options, start=self.start.plan, effort=0)

    def replan(self, keys: Set[Key], is_thorough: bool = False) -> Trial:
        """Also plans anew, since a freed node may be worth more than one that can go now."""
        view, options = self._fixed(keys), self.options
        anew = make_trial(view, options, effort=None if is_thorough else 0)
        onward = make_trial(view, options, start=self.start.plan, effort=_EFFORT)
        return max(anew, onward, key=lambda trial: self._worth(trial.plan.prices))

    def _worth(self, prices: Iterable[float]) -> tuple[float, float]:
        """Of removing nodes with these prices, by the plan's objective."""
        every = list(prices)
        pair = round(sum(every), 6), len(every)
        return pair[::-1] if self.options.objective is Objective.NODES else pair

    def _fixed(self, keys: Set[Key]) -> ClusterView:
        cluster = self.start.view.cluster.frozen()
        for key, fix in self.fixes.items():
            if key in keys:
                fix.apply(cluster)
        return self.start.view.of(cluster)
