"""`ebb plan --waive`: the plan as it would be with some blockers lifted."""

from collections.abc import Sequence
from typing import NamedTuple

from ebb.advice.blockers.fixes import FIXABLE
from ebb.advice.blockers.grouping import Key
from ebb.advice.blockers.trials import Gain, Trials, gain_of
from ebb.advice.savings import Savings
from ebb.errors import InputError
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, counted
from ebb.model.refs import Ref
from ebb.model.schema import did_you_mean
from ebb.moves.consolidation.options import PlanOptions

# One blocker can hide another, which only the next plan shows.
_MAX_ROUNDS = 5


class Waiver(NamedTuple):
    """One word of --waive: a cause, or the objects that it names."""

    word: str
    subjects: frozenset[Ref] = frozenset()

    def covers(self, key: Key) -> bool:
        return key.subject in self.subjects if self.subjects else key.cause == self.word


class WaiverResult(NamedTuple):
    """What was waived, and what that frees."""

    lifted: list[Key]
    gain: Gain


def cause_waiver(word: str) -> Waiver:
    if word in FIXABLE:
        return Waiver(word)
    causes = sorted(map(str, FIXABLE))
    if word in list(Code):
        raise InputError(f"--waive: {word} cannot be waived. These can: {', '.join(causes)}.")
    raise InputError(f"--waive: {word!r} is no cause and no workload. {did_you_mean(word, causes)}")


def waive(
    start: Savings,
    options: PlanOptions,
    waivers: Sequence[Waiver],
    progress: Progress = no_progress,
) -> tuple[Savings, WaiverResult]:
    """The changed copy of the cluster, and its plan."""
    trials = Trials(start, options)
    view, plan = start.view, start.plan
    lifted: list[Key] = []
    for done in range(_MAX_ROUNDS):
        trials.learn(view, plan.keep)
        keys = [key for key in trials.fixes if any(waiver.covers(key) for waiver in waivers)]
        if keys == lifted:
            break
        progress("Waiving blockers", done, _MAX_ROUNDS)
        plan, candidates = trials.extend(set(keys))
        lifted, view = keys, candidates.view
    trial = trials.replan(set(lifted), is_thorough=True) if lifted else start
    warnings = [
        Reason(Code.OPTION_DOES_NOTHING, f"--waive {waiver.word} matches no blocker with a fix")
        for waiver in waivers
        if not any(map(waiver.covers, lifted))
    ]
    if lifted:
        said = f"this is a what-if, with {counted(len(lifted), 'blocker')} waived"
        subjects = tuple(dict.fromkeys(str(key.subject) for key in lifted if key.subject))
        warnings.append(Reason(Code.WAIVED, f"{said}. A drain waives none", subjects))
    result = trial.plan._replace(warnings=[*warnings, *trial.plan.warnings])
    return trial._replace(plan=result), WaiverResult(lifted, gain_of(trial, start))
