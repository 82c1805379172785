"""What a simulation comes to, in the sentences that the terminal and the page share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ebb.cli.commands.simulate.figures import span_text
from ebb.cli.commands.simulate.start import SimulationInput
from ebb.model.money import Money, cost_now
from ebb.model.node_usage import must_move
from ebb.model.reasons import Reason, counted
from ebb.model.settings import NodeAutoscaler
from ebb.moves.missing_input import why_partial
from ebb.simulation.comparison import MIN_SHARE, Comparison, Conclusion
from ebb.simulation.policies.consolidating import left_by_the_loop
from ebb.simulation.policies.registry import CONSOLIDATE, STOCK
from ebb.simulation.recommendation.frontier import Frontier, Point
from ebb.simulation.setup import HOUR, Trial


@dataclass(frozen=True)
class Answer:
    """With a `frontier`, the comparison has the cluster as it is, and what is recommended."""

    start: SimulationInput
    comparison: Comparison
    frontier: Frontier | None = None

    @cached_property
    def warnings(self) -> list[Reason]:
        warnings = [*self.start.warnings, *self.comparison.warnings()]
        if CONSOLIDATE in self.comparison.outcomes and not self.start.is_scenario:
            warnings += left_by_the_loop(self.start.now)
        return warnings

    @cached_property
    def why_partial(self) -> str:
        return "" if self.start.is_scenario else why_partial(self.start.now.cluster)

    @cached_property
    def verdict(self) -> Conclusion | None:
        """None if only stock and the alternatives to ebb were played."""
        if self.frontier:
            chosen = self.frontier.chosen
            return self.comparison.conclusion(chosen.trial.policy, chosen.mean)
        return self.comparison.verdict()

    @property
    def today(self) -> Point:
        return self._point(STOCK)

    @property
    def chosen(self) -> Point | None:
        if self.frontier:
            return self.frontier.chosen
        return self._point(self.verdict.policy) if self.verdict else None

    @property
    def chosen_name(self) -> str:
        return "as advised" if self.frontier else "with ebb"

    @property
    def cost_now(self) -> Money:
        return self.start.pricing.monthly(self.start.now.hourly_cost)

    @property
    def saving(self) -> Money | None:
        if self.chosen is None or self.why_partial:
            return None
        return self.comparison.monthly(self.today.mean.cost - self.chosen.mean.cost)

    def bills(self) -> Iterator[str]:
        yield cost_now(len(self.start.now.cluster.nodes), self.cost_now)
        if self.why_partial:
            yield self.why_partial
            return
        before = self.comparison.monthly(self.today.mean.cost)
        yield f"Without ebb, the modelled bill is {before}."
        if self.chosen is None or self.chosen.trial == self.today.trial:
            return
        after = self.comparison.monthly(self.chosen.mean.cost)
        said = f"{self.chosen_name.capitalize()}, the modelled bill is {after.number}"
        share = after.amount / before.amount - 1 if before.amount else 0
        if abs(share) < MIN_SHARE:
            yield f"{said}, which is the same within the model's error."
        elif share < 0:
            yield f"{said}. That saves {before.less(after)}, or {-share:.0%}."
        else:
            yield f"{said}. That costs {after.less(before)} more, or {share:.0%}."

    @property
    def period(self) -> str:
        """What the counts are for. Money is always for a month."""
        seeds = len(self.comparison.seeds)
        said = f"In {span_text(self.start.setup.duration)} of the model"
        return f"{said}, as the mean of {seeds} runs" if seeds > 1 else said

    def gains_and_losses(self) -> dict[str, list[str]]:
        if self.verdict is None or self.chosen == self.today:
            return {}
        return {"Gains": self.verdict.gains or ["none"], "Losses": self.verdict.losses or ["none"]}

    def notes(self) -> Iterator[str]:
        """How the figures were made, and why they differ from others."""
        start, comparison = self.start, self.comparison
        caveat = " Some of it may be missing: see the warnings." if comparison.doubts else ""
        yield start.demand + caveat
        if not start.is_scenario:
            yield self._why_not_the_cost_now()
            yield (
                "The saving is against the bill without ebb. `ebb plan` compares with the cost "
                "now, so it also counts what your autoscaler would save by itself, and moves that "
                "ebb's loop would not make."
            )
            if start.autoscaler is NodeAutoscaler.UNKNOWN:
                yield (
                    "ebb does not recognise your node autoscaler, so today's setting is assumed. "
                    "--consolidate states it."
                )
        if start.setup.warm_up:
            yield (
                f"The model first plays a warm-up of {span_text(start.setup.warm_up)}, from the "
                "nodes as they are. One-off moves fall there."
            )
        if start.setup.is_coarse:
            sample = f", on a sample of {start.sampled_nodes} nodes" if start.sampled_nodes else ""
            yield (
                f"This is a first answer, in steps of {span_text(start.setup.step)}{sample}. "
                "Its evictions can be off by a factor of two or three. --seeds 1 plays all of it "
                "in full, which takes longer."
            )
        yield start.pricing.note

    def _point(self, policy: str) -> Point:
        comparison = self.comparison
        return Point(Trial(policy, comparison.setup_of(policy)), [*comparison.outcomes[policy]])

    def _why_not_the_cost_now(self) -> str:
        now = sum(map(must_move, self.start.now.cluster.pods.values()))
        mean = fmean(run.pod_hours for run in self.today.runs) * HOUR / self.start.setup.duration
        return (
            "The cost now is measured. The bill without ebb differs from it because the model runs "
            f"{counted(round(mean), 'pod')} on average, against {now:,} now, and because its "
            "autoscaler keeps adding and removing nodes."
        )
