"""The figures of a simulation, as the terminal and the page both show them."""

from typing import NamedTuple

from ebb.autoscalers.rules import Consolidation
from ebb.model.money import HOURS_A_MONTH, PriceSource
from ebb.model.reasons import counted
from ebb.simulation.comparison import MIN_SHARE, Comparison, Range
from ebb.simulation.policies.registry import STOCK
from ebb.simulation.run import Figures
from ebb.simulation.setup import Setup


class FigureColumn(NamedTuple):
    """One figure of a simulation, and how to show it."""

    figure: str
    heading: str
    form: str
    meaning: str
    scale: float = 1

    def mean(self, values: Range) -> str:
        return self._shown(values.mean)

    def text(self, figures: Figures) -> str:
        return self._shown(getattr(figures, self.figure))

    def span(self, values: Range) -> str:
        """Empty if the seeds agree."""
        least, most = self._shown(values.least), self._shown(values.most)
        return "" if least == most else f"{least.removesuffix('%')}-{most}"

    def _shown(self, value: float) -> str:
        return format(value * self.scale, self.form)


NODES = (
    FigureColumn("node_hours", "Node-hours", ",.0f", "Nodes that are still starting count too"),
    FigureColumn("node_hours_ratio", "x bound", ".2f", "Node-hours divided by their lower bound"),
)
BALANCE = (
    FigureColumn(
        "over_skew_share", "Time over skew", ".1%", "The mean over all spread constraints"
    ),
    FigureColumn(
        "scale_downs_over_skew_share",
        "Scale-downs over",
        ".1%",
        "The scale-downs of spread workloads that end over maxSkew",
    ),
    FigureColumn(
        "zone_empty_share", "Zone empty", ".1%", "The time that a zone spread has an empty zone"
    ),
)
DISRUPTION = (
    FigureColumn("evictions", "Evictions", ",.0f", "By the node autoscaler, or by the policy"),
    FigureColumn(
        "pending_pod_minutes", "Pending pod-min", ",.0f", "Minutes waited, by all pods together"
    ),
    FigureColumn("api_writes", "API writes", ",.0f", "On top of what Kubernetes writes anyway"),
)
OVER_SKEW = BALANCE[0]
EVICTIONS, PENDING, _ = DISRUPTION


def cost_column(comparison: Comparison) -> FigureColumn:
    pricing = comparison.pricing
    prefix = "Est. " if pricing.source is PriceSource.BY_SIZE else ""
    heading = f"{prefix}{pricing.currency}/month"
    meaning = f"What the nodes cost in {HOURS_A_MONTH} hours like those measured"
    return FigureColumn("cost", heading, ",.0f", meaning, comparison.monthly(1).amount)


def saving(comparison: Comparison, cost: float, what: str) -> str:
    """A sentence that compares this cost with the cost of today's settings."""
    today = comparison.mean(STOCK).cost
    before, after, change = map(comparison.monthly, (today, cost, abs(today - cost)))
    if abs(today - cost) <= MIN_SHARE * today:
        said = f"The nodes cost {before}, and about the same with {what}."
    else:
        outcome = f"save {change}" if cost < today else f"pay {change} more"
        said = f"With {what}, you would {outcome}: {after.number}, not {before.number}."
    return f"{said} {comparison.pricing.note}"


def verdict_saving(comparison: Comparison, policy: str) -> str:
    what = policy
    if comparison.setup_of(policy).consolidation is not comparison.setup.consolidation:
        what += " and the autoscaler removing only empty nodes"
    return saving(comparison, comparison.mean(policy).cost, what)


def span_text(seconds: float) -> str:
    for unit, noun in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= unit and not seconds % unit:
            return counted(int(seconds // unit), noun)
    return f"{seconds / 3600:.1f} hours" if seconds > 3600 else counted(round(seconds), "second")


def conditions(comparison: Comparison) -> str:
    usual, delay = _removal(comparison.setup), span_text(comparison.setup.removal_delay)
    others = "".join(
        f" With {policy}, the autoscaler removes them {_removal(setup)}."
        for policy, setup in comparison.own_setups.items()
        if _removal(setup) != usual
    )
    return f"{comparison.subject}. Nodes go {usual} for {delay}.{others} {measured(comparison)}"


def _removal(setup: Setup) -> str:
    return {
        Consolidation.WHEN_EMPTY: "once empty",
        Consolidation.WHEN_UNDERUSED: f"once at most {setup.threshold:.0%} requested",
        Consolidation.WHEN_POSSIBLE: "if their pods fit elsewhere, once unchanged",
    }[setup.consolidation]


def measured(comparison: Comparison) -> str:
    setup, seeds = comparison.setup, len(comparison.seeds)
    warm_up = f" after a warm-up of {span_text(setup.warm_up)}" if setup.warm_up else ""
    over = f"the mean of {seeds} seeds" if seeds > 1 else "one seed"
    return f"Figures are for {span_text(setup.duration)}{warm_up}: {over}."
