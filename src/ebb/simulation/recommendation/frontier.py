"""Cost against evictions for each setting that was tried, and the one to use."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from ebb.simulation.comparison import MIN_SHARE, mean_figures
from ebb.simulation.policies.registry import STOCK
from ebb.simulation.run import Figures, RunResult
from ebb.simulation.setup import HOUR, Trial


class Point(NamedTuple):
    """One setting's results."""

    trial: Trial
    runs: list[RunResult]

    @property
    def mean(self) -> Figures:
        return mean_figures(self.runs)

    @property
    def trade(self) -> tuple[float, float]:
        return round(self.mean.cost, 6), self.mean.evictions


class Frontier:
    """The first point that it is given is the cluster as it is."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.today = points[0]
        self.points = sorted(points, key=lambda point: point.trade)

    def is_beaten(self, point: Point) -> bool:
        """Another is cheaper or calmer, and no worse in the other."""
        cost, evictions = point.trade
        others = (other.trade for other in self.points if other.trade != point.trade)
        return any(theirs[0] <= cost and theirs[1] <= evictions for theirs in others)

    def before_and_after(self) -> list[Point]:
        """Today's setting, and the chosen one if it has ebb."""
        if self.chosen.trial.policy == STOCK:
            return [self.today]
        return [self.today, self.chosen]

    @property
    def eviction_price(self) -> float:
        """As the loop has it: what the average pod costs in `loops.paybackSeconds`."""
        cheapest, payback = self.points[0], self.today.trial.setup.loops.payback_seconds
        pod_hours = fmean(run.pod_hours for run in cheapest.runs)
        return cheapest.mean.cost / pod_hours * payback / HOUR if pod_hours else 0

    @cached_property
    def chosen(self) -> Point:
        """The cheapest, once evictions have their price. A near tie goes to stock."""
        price = self.eviction_price
        best = min(self.points, key=lambda point: point.mean.cost + point.mean.evictions * price)
        alike = (
            point
            for point in (self.today, *self.points)
            if point.trial.policy == STOCK
            and point.mean.cost <= best.mean.cost * (1 + MIN_SHARE)
            and point.mean.evictions <= best.mean.evictions * (1 + MIN_SHARE)
        )
        return next(alike, best)
