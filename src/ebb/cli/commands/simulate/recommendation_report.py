"""What `ebb simulate --recommend` prints, and the words that its page shares."""

from collections.abc import Iterator

import yaml
from rich.console import RenderableType
from rich.table import Table

from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.figures import (
    EVICTIONS,
    OVER_SKEW,
    PENDING,
    FigureColumn,
    cost_column,
    measured,
    saving,
    span_text,
)
from ebb.cli.commands.simulate.report import figures_data, header_data, wrapped
from ebb.cli.output.console import emit, table
from ebb.model.reasons import Reason
from ebb.simulation.comparison import MIN_SHARE, Comparison, changes
from ebb.simulation.policies.registry import CONSOLIDATE, STOCK
from ebb.simulation.recommendation.frontier import Frontier, Point
from ebb.simulation.recommendation.settings import autoscaler_settings, helm_values
from ebb.simulation.setup import Trial

_TITLES = {
    "nodePool": "In each Karpenter NodePool:",
    "clusterAutoscalerFlags": "Cluster Autoscaler's flags:",
    "aksProfile": "For az aks update --cluster-autoscaler-profile:",
}


def print_recommendation(
    form: str, frontier: Frontier, comparison: Comparison, warnings: list[Reason]
) -> None:
    """`comparison` has the cluster as it is, and what is recommended."""
    chosen = frontier.chosen.trial
    data = {
        **header_data(comparison, frontier.chosen.mean),
        "frontier": [
            {
                **_trial_data(point.trial),
                **figures_data(comparison, point.runs),
                "beaten": frontier.is_beaten(point),
                "recommended": point is frontier.chosen,
            }
            for point in frontier.points
        ],
        "recommendation": {
            "policy": chosen.policy,
            "consolidate": chosen.setup.consolidation.value,
            "helmValues": helm_values(chosen),
            "autoscaler": autoscaler_settings(chosen.setup, frontier.autoscaler),
            "summary": summary(frontier, comparison),
        },
    }
    emit(form, data, warnings, lambda: _for_people(frontier, comparison))


def columns(comparison: Comparison) -> tuple[FigureColumn, ...]:
    return cost_column(comparison), EVICTIONS, OVER_SKEW, PENDING


def chosen_saving(frontier: Frontier, comparison: Comparison) -> str:
    return saving(comparison, frontier.chosen.mean.cost, "these settings")


def policy_text(trial: Trial) -> str:
    if trial.policy != CONSOLIDATE:
        return trial.policy
    return f"{trial.policy}, payback {span_text(trial.setup.loops.payback_seconds)}"


def autoscaler_text(trial: Trial) -> str:
    setup = trial.setup
    is_underused = setup.consolidation is Consolidation.WHEN_UNDERUSED
    share = f" at {setup.threshold:.0%}" if is_underused else ""
    return f"{setup.consolidation}{share}, {span_text(setup.removal_delay)}"


def standing(frontier: Frontier, point: Point) -> str:
    labels = {
        "recommended": point is frontier.chosen,
        "today": point is frontier.today,
        "beaten": frontier.is_beaten(point),
    }
    return ", ".join(label for label, applies in labels.items() if applies)


def summary(frontier: Frontier, comparison: Comparison) -> str:
    chosen, today = frontier.chosen, frontier.today
    said = "; ".join(text for _, text in changes(today.mean, chosen.mean, comparison.is_stuck))
    against = f" Against today's setting: {said}." if said else ""
    if chosen.mean.cost > today.mean.cost * (1 + MIN_SHARE):
        payback = span_text(today.trial.setup.loops.payback_seconds)
        against += (
            f" It is chosen for its fewer evictions, each priced as {payback} of the average pod."
            " If the bill matters more, lower loops.paybackSeconds in --config."
        )
    caveat = " But demand may be missing: see the warnings." if comparison.doubts else ""
    mode = autoscaler_text(chosen.trial)
    if chosen.trial.policy != STOCK:
        return f"Use {policy_text(chosen.trial)}, with the autoscaler at {mode}.{against}{caveat}"
    advice = "Keep the autoscaler as it is" if chosen is today else f"Set the autoscaler to {mode}"
    return f"ebb saves nothing here that stock settings do not. {advice}.{against}{caveat}"


def settings_to_copy(frontier: Frontier) -> dict[str, str]:
    """Each text that the user can paste, by its title."""
    if frontier.chosen is frontier.today:
        # Today's delay and threshold are assumed, so pasting them could change the real ones.
        return {}
    chosen, texts = frontier.chosen.trial, {}
    if values := helm_values(chosen):
        texts["ebb's Helm values:"] = yaml.safe_dump(values, sort_keys=False).rstrip()
    for name, stated in autoscaler_settings(chosen.setup, frontier.autoscaler).items():
        lines = "\n".join(stated) if isinstance(stated, list) else None
        title = _TITLES[name]
        if name == "nodePool" and frontier.built_in_pools:
            names = ", ".join(frontier.built_in_pools)
            title = f"In NodePools of your own, in place of the built-in {names}:"
        texts[title] = lines or yaml.safe_dump(stated, sort_keys=False).rstrip()
    return texts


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


def _for_people(frontier: Frontier, comparison: Comparison) -> Iterator[RenderableType]:
    yield wrapped(f"{comparison.subject}. {measured(comparison)}") + "\n"
    yield _table(frontier, comparison)
    yield "\n" + wrapped(summary(frontier, comparison))
    yield "\n" + wrapped(chosen_saving(frontier, comparison))
    for title, text in settings_to_copy(frontier).items():
        yield f"\n# {title}\n{text}"


def _table(frontier: Frontier, comparison: Comparison) -> Table:
    shown = columns(comparison)
    headings = [shown[0].heading.upper(), "EVICTIONS", "OVER SKEW", "PENDING"]
    result = table("POLICY", "AUTOSCALER", *headings, "", right=headings)
    for point in frontier.points:
        cells = (column.text(point.mean) for column in shown)
        names = policy_text(point.trial), autoscaler_text(point.trial)
        result.add_row(*names, *cells, standing(frontier, point))
    return result
