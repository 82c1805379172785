"""The figures of a simulation, as the terminal and the page both show them."""

from typing import NamedTuple

from ebb.model.money import HOURS_A_MONTH, PriceSource
from ebb.model.reasons import counted
from ebb.simulation.comparison import Comparison, Range
from ebb.simulation.run import Figures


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
        "warm_up_evictions", "In warm-up", ",.0f", "Evictions before that, such as one-off moves"
    ),
    FigureColumn(
        "pending_pod_minutes", "Pending pod-min", ",.0f", "Minutes waited, by all pods together"
    ),
    FigureColumn("api_writes", "API writes", ",.0f", "On top of what Kubernetes writes anyway"),
)
OVER_SKEW = BALANCE[0]
EVICTIONS, IN_WARM_UP, PENDING, _ = DISRUPTION


def cost_column(comparison: Comparison) -> FigureColumn:
    pricing = comparison.pricing
    prefix = "Est. " if pricing.source is PriceSource.BY_SIZE else ""
    heading = f"{prefix}{pricing.currency}/month"
    meaning = f"The modelled bill for {HOURS_A_MONTH} hours like those played"
    return FigureColumn("cost", heading, ",.0f", meaning, comparison.monthly(1).amount)


def span_text(seconds: float) -> str:
    for unit, noun in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= unit and not seconds % unit:
            return counted(int(seconds // unit), noun)
    return f"{seconds / 3600:.1f} hours" if seconds > 3600 else counted(round(seconds), "second")
