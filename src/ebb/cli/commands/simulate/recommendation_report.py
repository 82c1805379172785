"""What `ebb simulate --recommend` prints, and the words that its page shares."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from ebb.autoscalers.registry import in_own_words
from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.answer import Answer
from ebb.cli.commands.simulate.figures import (
    EVICTIONS,
    IN_WARM_UP,
    OVER_SKEW,
    PENDING,
    FigureColumn,
    cost_column,
    span_text,
)
from ebb.cli.commands.simulate.report import figures_data, header_data, notes, opening
from ebb.cli.commands.simulate.settings_to_copy import settings_to_copy
from ebb.cli.output import screen
from ebb.cli.output.console import emit, table
from ebb.simulation.comparison import MIN_SHARE, Comparison
from ebb.simulation.policies.registry import CONSOLIDATE, STOCK
from ebb.simulation.recommendation.frontier import Frontier, Point
from ebb.simulation.recommendation.settings import (
    autoscaler_of,
    autoscaler_settings,
    changed_pools,
    helm_values,
)
from ebb.simulation.setup import Trial


def print_recommendation(form: str, answer: Answer, frontier: Frontier) -> None:
    chosen = frontier.chosen.trial
    data = {
        **header_data(answer),
        "frontier": [
            {
                **_trial_data(point.trial),
                **figures_data(answer.comparison, point.runs),
                "beaten": frontier.is_beaten(point),
                "recommended": point is frontier.chosen,
            }
            for point in frontier.points
        ],
        "recommendation": {
            "policy": chosen.policy,
            "consolidate": chosen.setup.consolidation.value,
            "helmValues": helm_values(chosen),
            "autoscaler": autoscaler_settings(chosen.setup, answer.start.autoscaler),
            "summary": summary(answer, frontier),
        },
    }
    emit(form, data, answer.warnings, lambda: _for_people(answer, frontier))


def columns(comparison: Comparison) -> tuple[FigureColumn, ...]:
    return cost_column(comparison), EVICTIONS, IN_WARM_UP, OVER_SKEW, PENDING


def policy_text(trial: Trial) -> str:
    if trial.policy != CONSOLIDATE:
        return trial.policy
    return f"{trial.policy}, payback {span_text(trial.setup.loops.payback_seconds)}"


def autoscaler_text(answer: Answer, trial: Trial) -> str:
    """Of several pools, it speaks only of those that the trial changes."""
    setup = trial.setup
    pools = setup.tunings if len(setup.tunings) == 1 else changed_pools(answer.start.setup, setup)
    words = (
        in_own_words(tuning, autoscaler_of(name, setup, answer.start.autoscaler))
        for name, tuning in pools.items()
    )
    return "; ".join(dict.fromkeys(words)) or "each pool as it is"


def standing(frontier: Frontier, point: Point) -> str:
    labels = {
        "recommended": point is frontier.chosen,
        "today": point is frontier.today,
        "beaten": frontier.is_beaten(point),
    }
    return ", ".join(label for label, applies in labels.items() if applies)


def summary(answer: Answer, frontier: Frontier) -> str:
    chosen, today = frontier.chosen, frontier.today
    if answer.why_partial:
        return answer.why_partial
    if chosen is today:
        return "ebb saves nothing here that stock settings do not. Keep the autoscaler as it is."
    setting = autoscaler_text(answer, chosen.trial)
    if chosen.trial.policy == STOCK:
        return (
            f"ebb saves nothing here that stock settings do not. Set the autoscaler to {setting}."
        )
    is_changed = changed_pools(today.trial.setup, chosen.trial.setup)
    said = f"Use {policy_text(chosen.trial)}, with the autoscaler "
    said += f"at {setting}." if is_changed else "as it is."
    if chosen.mean.cost > today.mean.cost * (1 + MIN_SHARE):
        payback = span_text(today.trial.setup.loops.payback_seconds)
        said += (
            f" It is chosen for its fewer evictions, each priced as {payback} of the average pod."
            " If the bill matters more, lower loops.paybackSeconds in --config."
        )
    return said


def _trial_data(trial: Trial) -> dict[str, object]:
    setup = trial.setup
    is_underused = setup.consolidation is Consolidation.WHEN_UNDERUSED
    return {
        "policy": trial.policy,
        "consolidate": setup.consolidation.value,
        "threshold": setup.threshold if is_underused else None,
        "removalDelaySeconds": setup.removal_delay,
        "paybackSeconds": setup.loops.payback_seconds if trial.policy == CONSOLIDATE else None,
    }


def _for_people(answer: Answer, frontier: Frontier) -> Iterator[RenderableType]:
    yield from opening(answer)
    if answer.why_partial:
        return
    yield ""
    yield _table(answer, frontier)
    yield from notes(answer)
    yield from ("", *screen.wrapped(summary(answer, frontier)))
    for title, text in settings_to_copy(answer).items():
        yield f"\n# {title}\n{text}"


def _table(answer: Answer, frontier: Frontier) -> Table:
    shown = columns(answer.comparison)
    headings = [shown[0].heading.upper(), "EVICTIONS", "IN WARM-UP", "OVER SKEW", "PENDING"]
    result = table("POLICY", "AUTOSCALER", *headings, "", right=headings)
    for point in frontier.points:
        cells = (column.text(point.mean) for column in shown)
        names = policy_text(point.trial), autoscaler_text(answer, point.trial)
        result.add_row(*names, *cells, standing(frontier, point))
    return result
