"""The blockers to lift, in steps, by what each adds to all that a plan saves.

Each step is the smallest set of blockers that frees a node, after the steps before it. A larger
cluster gets fewer trial plans. When they run out, further steps only add nodes to the last plan.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ebb.advice.blockers.fixes import PLACEMENT_RULES
from ebb.advice.blockers.further_drains import FurtherDrains
from ebb.advice.blockers.grouping import Blocker, Key, blockers_of
from ebb.advice.blockers.patches import Fix
from ebb.advice.blockers.trials import Gain, Trials, gain_of
from ebb.advice.savings import Savings
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code
from ebb.moves.consolidation.options import Objective, PlanOptions

_MAX_TRIALS = 40
_PODS_IN_ALL_TRIALS = 10_000
_MAX_FURTHER_TRIES = 50

Keys = frozenset[Key]


class FixStep(NamedTuple):
    """Blockers to lift together."""

    keys: list[Key]
    gain: Gain
    has_own_plan: bool = True


class BlockerRanking(NamedTuple):
    """What keeps the nodes, and what lifting it saves."""

    steps: list[FixStep]
    blockers: Mapping[Key, Blocker]
    fixes: Mapping[Key, Fix]
    alone: Mapping[Key, float]
    """What lifting only that one saves in an hour, where that is known."""
    left: list[Blocker]
    """What keeps the nodes that stay after the last step."""
    is_complete: bool
    """True if every fix that might free one of those nodes was tried."""


def rank_blockers(
    start: Savings,
    options: PlanOptions,
    progress: Progress = no_progress,
    max_trials: int | None = None,
) -> BlockerRanking:
    if max_trials is None:
        size = len(start.view.cluster.pods) + len(start.view.cluster.nodes)
        max_trials = min(_MAX_TRIALS, _PODS_IN_ALL_TRIALS // max(size, 1))
    return _Ranker(Trials(start, options), max_trials, progress).run()


class _Prospect(NamedTuple):
    best_gain: float
    keys: Keys
    nodes: set[str]


class _Ranker:
    def __init__(self, trials: Trials, max_trials: int, progress: Progress) -> None:
        self._trials = trials
        self._max_trials = max_trials
        self._by_count = trials.options.objective is Objective.NODES
        self._progress = progress
        self._tried: dict[Keys, Savings] = {}
        self._current = trials.start
        self._lifted: Keys = frozenset()
        view = trials.start.view
        self._prices = {
            name: view.catalog.price_of(each) for name, each in view.cluster.nodes.items()
        }
        self._needs: dict[str, Keys] = {}
        """All that is known to keep each node."""
        self._learn(trials.start)
        self._first_needs = dict(self._needs)
        self._last_result: dict[Keys, tuple[float, float]] = {}
        """For each set that was tried, what its nodes were worth and what it gained."""

    def run(self) -> BlockerRanking:
        steps = []
        while step := self._next_step():
            steps.append(step)
        is_complete = len(self._tried) < self._max_trials or not self._open_sets()
        if not is_complete:
            steps += self._further_steps()
        alone = dict(self._alone(steps))
        left = blockers_of(self._current.view.cluster, self._current.keep)
        blockers, fixes = self._trials.blockers, self._trials.fixes
        return BlockerRanking(steps, blockers, fixes, alone, [*left.values()], is_complete)

    def _learn(self, trial: Savings, nodes: set[str] | None = None) -> None:
        for key, blocker in self._trials.learn(trial.view, trial.keep, nodes).items():
            # Whether there is room depends on what else goes, so that does not rule a node out.
            if key.cause != Code.NO_ROOM:
                for node in blocker.nodes:
                    self._needs[node] = self._needs.get(node, frozenset()) | {key}

    def _value(self, node: str) -> float:
        return 1 if self._by_count else self._prices[node]

    def _worth(self, nodes: set[str]) -> float:
        return sum(map(self._value, sorted(nodes)))

    def _gained(self, gain: Gain) -> float:
        return gain.nodes if self._by_count else gain.saving

    def _open_sets(self) -> dict[Keys, set[str]]:
        """The nodes that still stay, by what remains to be lifted for each."""
        sets: dict[Keys, set[str]] = {}
        for kept in self._current.keep:
            keys = self._needs.get(kept.node, frozenset()) - self._lifted
            if keys and all(key in self._trials.fixes for key in keys):
                sets.setdefault(keys, set()).add(kept.node)
        return sets

    def _try(self, keys: Keys) -> Savings | None:
        if keys not in self._tried and len(self._tried) < self._max_trials:
            self._progress("Lifting blockers", len(self._tried), self._max_trials)
            self._tried[keys] = self._trials.replan(keys)
        return self._tried.get(keys)

    def _next_step(self) -> FixStep | None:
        """Tries the most promising sets, until none of the others could do better."""
        results: dict[Keys, tuple[float, Savings]] = {}
        while len(self._tried) < self._max_trials:
            best = max((gained for gained, _ in results.values()), default=0)
            untried = [p for p in self._prospects() if p.keys not in results and p.best_gain > best]
            if not untried:
                break
            _, keys, nodes = max(untried, key=lambda prospect: prospect.best_gain)
            if (trial := self._try(self._lifted | keys)) is None:
                break
            gain = gain_of(trial, self._current)
            # A new search may do better by chance. That counts only if it frees one of `nodes`.
            gained = max(0, self._gained(gain)) if gain.touches(nodes) else 0
            results[keys] = gained, trial
            self._last_result[keys] = self._worth(nodes), gained
            if not gained:
                self._learn(trial, nodes)
        if not any(gained for gained, _ in results.values()):
            return None
        keys = max(results, key=lambda keys: (results[keys][0], -len(keys)))
        before, self._current = self._current, results[keys][1]
        self._lifted |= keys
        self._learn(self._current)
        return FixStep(sorted(keys, key=str), gain_of(self._current, before))

    def _prospects(self) -> Iterator[_Prospect]:
        """The smallest sets that may free something, with the most that each could gain."""
        sets = self._open_sets()
        hopeful: list[Keys] = []
        for keys in sorted(sets, key=len):
            if any(smaller < keys for smaller in hopeful):
                continue
            nodes = {node for part, alike in sets.items() if part <= keys for node in alike}
            worth = self._worth(nodes)
            last_worth, last_gain = self._last_result.get(keys, (-1, 0))
            # Later steps only use up room, so the same nodes do no better than last time.
            best_gain = last_gain if worth <= last_worth else worth
            if best_gain:
                hopeful.append(keys)
                yield _Prospect(best_gain, keys, nodes)

    def _further_steps(self) -> Iterator[FixStep]:
        """Placement rules are left out: relaxing one changes where pods fit, and needs a plan."""
        trials = self._trials
        drains = FurtherDrains(self._current)
        keep = {kept.node: kept for kept in self._current.keep}
        sets = {
            keys: nodes
            for keys, nodes in self._open_sets().items()
            if not any(key.cause in PLACEMENT_RULES for key in keys)
        }
        worth = {keys: self._worth(nodes) for keys, nodes in sets.items()}
        for done in range(_MAX_FURTHER_TRIES):
            self._progress("Lifting blockers", done, _MAX_FURTHER_TRIES)
            gain_per_fix: dict[Keys, float] = {}
            for keys in sets:
                rest = keys - self._lifted
                gain_per_fix[rest] = gain_per_fix.get(rest, 0) + worth[keys] / len(rest)
            if not gain_per_fix:
                break
            chosen = max(gain_per_fix, key=gain_per_fix.__getitem__)
            lifted = self._lifted | chosen
            nodes = [node for keys in [*sets] if keys <= lifted for node in sets.pop(keys)]
            nodes.sort(key=lambda node: (-self._value(node), node))
            fixes = (fix for key, fix in trials.fixes.items() if key in chosen)
            results = drains.drain(fixes, nodes)
            if frees := sorted(node for node in nodes if not results[node]):
                self._lifted = lifted
                for node in nodes:
                    keep[node] = keep[node]._replace(reasons=results[node], is_blocked=False)
                gain = Gain(frees, [], round(sum(self._prices[node] for node in frees), 6))
                yield FixStep(sorted(chosen, key=str), gain, has_own_plan=False)
        left = [kept for kept in keep.values() if kept.reasons]
        self._current = self._current._replace(keep=left)

    def _alone(self, steps: list[FixStep]) -> Iterator[tuple[Key, float]]:
        """What each fix saves by itself. That is 0 if it is never a node's only blocker."""
        only = {key for keys in self._first_needs.values() if len(keys) == 1 for key in keys}
        in_steps = [key for step in steps for key in step.keys]
        for key in dict.fromkeys([*in_steps, *self._trials.fixes]):
            if key not in only and key.cause not in PLACEMENT_RULES:
                yield key, 0
            elif trial := self._try(frozenset([key])):
                gain = gain_of(trial, self._trials.start)
                is_own = gain.touches(self._trials.blockers[key].nodes.keys())
                yield key, max(0, gain.saving) if is_own else 0
