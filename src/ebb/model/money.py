"""A sum of money, which names its currency, its period and where its prices came from."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

HOURS_A_MONTH = 730
"""A twelfth of a year, as the large clouds count it."""


class PriceSource(StrEnum):
    """Where the prices of nodes came from."""

    FILE = "node-types"
    PROMETHEUS = "prometheus"
    METRICS = "metrics"
    SCENARIO = "scenario"
    BY_SIZE = "by-size"


class Pricing(NamedTuple):
    """The source and the currency of a set of prices."""

    source: PriceSource = PriceSource.BY_SIZE
    currency: str = "USD"

    def monthly(self, hourly: float) -> "Money":
        return Money(hourly * HOURS_A_MONTH, self)

    @property
    def note(self) -> str:
        """A sentence about where the prices came from. Each output shows it once."""
        return _NOTES[self.source]


class Money(NamedTuple):
    """An amount for each month."""

    amount: float
    pricing: Pricing

    @property
    def number(self) -> str:
        """The amount alone, for a column whose heading names the currency and the period."""
        cents = round(self.amount, 2)
        return f"{cents:.2f}" if 0 < abs(cents) < 10 else f"{round(self.amount):,}"

    def __str__(self) -> str:
        about = "an estimated " if self.pricing.source is PriceSource.BY_SIZE else ""
        return f"{about}{self.number} {self.pricing.currency} a month"

    def data(self) -> dict[str, object]:
        return {
            "amount": round(self.amount, 2) + 0.0,  # never -0.0
            "currency": self.pricing.currency,
            "period": "month",
            "source": self.pricing.source.value,
        }

    @property
    def as_printed(self) -> float:
        return _as_printed(self.amount)

    def less(self, other: "Money") -> "Money":
        """The difference of the two as they are printed, so that a reader's own sum agrees."""
        return Money(self.as_printed - other.as_printed, self.pricing)


def _as_printed(amount: float) -> float:
    return round(amount, 2 if abs(amount) < 10 else 0)


def as_parts(amounts: Sequence[Money]) -> list[Money]:
    """The largest takes up the rounding, so that as they are printed they add up to their sum."""
    printed = [each.as_printed for each in amounts]
    if printed:
        total = _as_printed(sum(each.amount for each in amounts))
        printed[printed.index(max(printed))] += total - sum(printed)
    return [each._replace(amount=amount) for each, amount in zip(amounts, printed, strict=True)]


def cost_now(nodes: int, cost: Money) -> str:
    """The sentence that every report on money opens with."""
    return f"The node costs {cost} now." if nodes == 1 else f"The {nodes:,} nodes cost {cost} now."


_NOTES = {
    PriceSource.FILE: "Prices are from the file of node types.",
    PriceSource.PROMETHEUS: "Prices are from Prometheus.",
    PriceSource.METRICS: "Prices are from the metrics of Karpenter or OpenCost.",
    PriceSource.SCENARIO: "Prices are the scenario's, and not your cluster's.",
    PriceSource.BY_SIZE: "Prices are estimates by size; give real ones with --node-types.",
}
