"""Plans for the cluster as it would be with some blockers lifted."""

from collections.abc import Set
from typing import NamedTuple

from ebb.advice.blockers.fixes import Fixes
from ebb.advice.blockers.grouping import Blocker, Key, blockers_of
from ebb.advice.blockers.patches import Fix
from ebb.model.progress import Progress, no_progress
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.consolidation.plan import Plan, plan_for
from ebb.moves.view import ClusterView

# The search for swaps may try this many places. That is a few swaps; a full plan tries hundreds.
_EFFORT = 400


class TrialPlan(NamedTuple):
    """A plan, and the changed copy of the cluster that it is for."""

    plan: Plan
    candidates: Candidates
    """Their layout is as the plan leaves it."""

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
) -> TrialPlan:
    candidates = Candidates(view, options, progress)
    plan = plan_for(candidates, progress, start=start, effort=effort)
    return TrialPlan(plan, candidates)


class Gain(NamedTuple):
    """What one plan removes beyond another."""

    frees: list[str]
    instead_of: list[str]
    """The nodes that then stay, to take their pods."""
    saving: float
    """The money saved each hour."""

    @property
    def nodes(self) -> int:
        return len(self.frees) - len(self.instead_of)


def gain_of(plan: Plan, over: Plan) -> Gain:
    now = {removal.node: removal.price for removal in plan.remove}
    before = {removal.node: removal.price for removal in over.remove}
    saving = round(sum(now.values()) - sum(before.values()), 6)
    return Gain(sorted(now.keys() - before), sorted(before.keys() - now), saving)


class Trials:
    """Plans with some blockers lifted, and finds the further blockers that those had hidden."""

    def __init__(self, start: TrialPlan, options: PlanOptions) -> None:
        self.start = start
        self.options = options
        self.blockers: dict[Key, Blocker] = {}
        self.fixes: dict[Key, Fix] = {}
        """In the order in which they were found, since one may build on another."""

    def learn(self, trial: TrialPlan, nodes: Set[str] | None = None) -> dict[Key, Blocker]:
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

    def extend(self, keys: Set[Key]) -> TrialPlan:
        """It only adds nodes to the first plan."""
        return make_trial(self._fixed(keys), self.options, start=self.start.plan, effort=0)

    def replan(self, keys: Set[Key], is_thorough: bool = False) -> TrialPlan:
        """Also plans anew, since a freed node may be worth more than one that can go now."""
        view, options = self._fixed(keys), self.options
        anew = make_trial(view, options, effort=None if is_thorough else 0)
        onward = make_trial(view, options, start=self.start.plan, effort=_EFFORT)
        return max(anew, onward, key=self._worth)

    def _worth(self, trial: TrialPlan) -> tuple[float, float]:
        """The plan's objective decides, and the other measure breaks ties."""
        saving, nodes = round(sum(trial.plan.prices), 6), len(trial.plan.remove)
        return (nodes, saving) if self.options.objective is Objective.NODES else (saving, nodes)

    def _fixed(self, keys: Set[Key]) -> ClusterView:
        cluster = self.start.view.cluster.frozen()
        for key, fix in self.fixes.items():
            if key in keys:
                fix.apply(cluster)
        return self.start.view.of(cluster)
