"""Policies side by side: each figure's range over the seeds, and what it comes to for ebb."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from ebb.model.money import Money, Pricing
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.simulation.policies.registry import POLICIES, STOCK
from ebb.simulation.run import Figures, RunResult
from ebb.simulation.setup import HOUR, Setup

# Smaller differences are within what a model can tell.
MIN_SHARE, _MIN_POINTS = 0.02, 0.01
# A policy that halves stock's evictions may cost this much more than the cheapest.
_PRICE_OF_CALM = 0.05
_DOUBTS = (Code.NO_DEMAND, Code.UNKNOWN_WORKLOADS, Code.HISTORY_TOO_SHORT, Code.PARTIAL_HISTORY)


class Range(NamedTuple):
    """A figure over the seeds."""

    mean: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Range":
        return cls(fmean(values), min(values), max(values))


def mean_figures(runs: Sequence[RunResult]) -> Figures:
    return Figures(*map(fmean, zip(*(run.figures for run in runs), strict=True)))


class Conclusion(NamedTuple):
    """What ebb's best policy gains and loses against stock."""

    policy: str
    gains: list[str]
    losses: list[str]
    doubts: tuple[str, ...] = ()
    """The codes of the warnings that say that the demand is not all known."""


@dataclass(frozen=True)
class Comparison:
    """The results of several policies on the same demand."""

    setup: Setup
    seeds: Sequence[int]
    outcomes: Mapping[str, Sequence[RunResult]]
    """By policy, in the order of the seeds."""
    known: Sequence[Reason] = ()
    """The warnings about the input."""
    pricing: Pricing = field(default_factory=Pricing)
    own_setups: Mapping[str, Setup] = field(default_factory=dict)
    """By policy, where it may differ from stock's."""

    def setup_of(self, policy: str) -> Setup:
        return self.own_setups.get(policy, self.setup)

    def monthly(self, cost: float) -> Money:
        """From a cost for the time that was measured."""
        return self.pricing.monthly(cost * HOUR / self.setup.duration)

    def range(self, policy: str, figure: str) -> Range:
        return Range.of([getattr(run.figures, figure) for run in self.outcomes[policy]])

    def mean(self, policy: str) -> Figures:
        return mean_figures(self.outcomes[policy])

    def verdict(self) -> Conclusion | None:
        """For the cheapest of ebb's policies, or one that costs about as little and evicts less."""
        ours = [outcome for outcome in self.outcomes if POLICIES[outcome].is_ebb]
        if not ours:
            return None
        means = {our: self.mean(our) for our in ours}
        bearable = min(mean.cost for mean in means.values()) * (1 + _PRICE_OF_CALM)
        best = min(
            (our for our in ours if means[our].cost <= bearable),
            key=lambda policy: (
                2 * means[policy].evictions > self.mean(STOCK).evictions,
                round(means[policy].cost, 6),
            ),
        )
        return self.conclusion(best, self.mean(best))

    def conclusion(self, policy: str, figures: Figures) -> Conclusion:
        found = list(changes(self.mean(STOCK), figures, self.is_stuck))
        return Conclusion(
            policy,
            [text for is_gain, text in found if is_gain],
            [text for is_gain, text in found if not is_gain],
            self.doubts,
        )

    @property
    def is_stuck(self) -> bool:
        """A pod that always waits must not drown out the others' waiting."""
        return any(run.unplaceable for run in self.outcomes[STOCK])

    @property
    def doubts(self) -> tuple[str, ...]:
        return tuple({str(reason.code): None for reason in self.known if reason.code in _DOUBTS})

    def warnings(self) -> Iterator[Reason]:
        runs = (run for outcomes in self.outcomes.values() for run in outcomes)
        if names := sorted({name for run in runs for name in run.unplaceable}):
            message = (
                f"ebb found no node to provision for some pods of {listed(names)}, so they waited. "
                "`ebb fit` says why a pod does not fit"
            )
            yield Reason(Code.UNPLACEABLE_PODS, message, tuple(names))


def changes(stock: Figures, ebb: Figures, is_stuck: bool) -> Iterator[tuple[bool, str]]:
    """Each difference that matters, and whether it is a gain."""
    for before, after, less, more in (
        (stock.node_hours, ebb.node_hours, "fewer node-hours", "more node-hours"),
        (stock.cost, ebb.cost, "less cost", "more cost"),
    ):
        if before and abs(share := after / before - 1) >= MIN_SHARE:
            yield share < 0, f"{abs(share):.0%} {less if share < 0 else more}"
    for before, after, what in (
        (stock.over_skew_share, ebb.over_skew_share, "spreads over maxSkew"),
        (stock.zone_empty_share, ebb.zone_empty_share, "a zone empty"),
    ):
        if abs(after - before) >= _MIN_POINTS:
            yield after < before, f"{what} {after:.0%} of the time, not {before:.0%}"
    for before, after, what, state in (
        (stock.pending_pod_minutes, ebb.pending_pod_minutes, "pod-minute", " Pending"),
        (stock.evictions, ebb.evictions, "eviction", ""),
    ):
        if abs(after - before) >= max(1, 0 if is_stuck else MIN_SHARE * before):
            yield after < before, f"{counted(round(after), what)}{state}, not {before:,.0f}"
    before, after = round(stock.warm_up_evictions), round(ebb.warm_up_evictions)
    if before or after:
        compared = "as today" if before == after else f"not {before:,}"
        yield after < before, f"{counted(after, 'eviction')} in the warm-up, {compared}"
