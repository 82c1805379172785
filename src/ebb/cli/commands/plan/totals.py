"""What a plan opens with: the cost now, the one total that it saves, and that total's parts."""

from typing import NamedTuple

from ebb.advice.blockers.waiving import WaiverResult
from ebb.advice.savings import Savings
from ebb.model.money import Money, as_parts, cost_now
from ebb.model.reasons import counted
from ebb.moves.missing_input import why_partial

_COMPARED_WITH = (
    "The cost now is measured, and the savings are modelled against it at the present demand. "
    "Your autoscaler may make some by itself: `ebb simulate` shows what ebb adds to that."
)


class Totals(NamedTuple):
    """The sentences that the terminal and the page share."""

    savings: Savings
    waived: WaiverResult | None = None

    @property
    def cost_now(self) -> str:
        view = self.savings.view
        return cost_now(len(view.cluster.nodes), self._monthly(view.hourly_cost))

    @property
    def why_partial(self) -> str:
        return why_partial(self.savings.view.cluster)

    @property
    def saving(self) -> str:
        savings, waived = self.savings, self.waived
        if self.why_partial:
            return "For that part alone, the plan would be:"
        condition = "With no workload changed"
        if waived and waived.lifted:
            condition = f"With {counted(len(waived.lifted), 'blocker')} waived"
        if savings.hourly <= 0:
            return f"{condition}, nothing can be saved."
        share = savings.hourly / savings.view.hourly_cost
        said = f"{condition}, you could save {self._monthly(savings.hourly)}, or {share:.0%}."
        if waived and waived.lifted:
            gain = self._monthly(max(waived.gain.saving, 0))
            said += f" The waiver adds {gain.number} of that."
        return said

    @property
    def note(self) -> str:
        return f"{_COMPARED_WITH} {self.savings.view.catalog.pricing.note}"

    def parts(self, going: int) -> list[tuple[str, str]]:
        """Each amount, and where it comes from. `going` nodes are being removed already."""
        savings, plan = self.savings, self.savings.plan
        now, replaced, later = (
            each.number for each in as_parts([*map(self._monthly, savings.parts)])
        )
        asked = counted(len(plan.remove) + len(plan.keep), "node")
        said = f"{len(plan.remove)} of {asked} can go"
        parts = [
            (now, f"{said}, moving {counted(len(plan.moves), 'pod')}" if plan.remove else said)
        ]
        if swaps := savings.advice.swaps:
            new = counted(sum(len(each.new_nodes) for each in swaps), "cheaper node")
            moves = counted(sum(len(each.moves) for each in swaps), "pod")
            old = counted(len(savings.replaced), "node")
            parts.append((replaced, f"{old} can be replaced with {new}, moving {moves}"))
        if savings.later:
            moves = counted(sum(len(each.moves) for each in savings.later), "pod")
            parts.append(
                (later, f"{len(savings.later)} more can go in later rounds, moving {moves}")
            )
        if going:
            verb = "is" if going == 1 else "are"
            parts.append(
                ("", f"{counted(going, 'other node')} {verb} already going, and not counted")
            )
        return parts

    def data(self) -> dict[str, object]:
        savings = self.savings
        return {
            "currentMonthlyCost": self._monthly(savings.view.hourly_cost).data(),
            "totalSaving": None if self.why_partial else self._monthly(savings.hourly).data(),
            "saving": self._monthly(sum(savings.plan.prices)).data(),
        }

    def _monthly(self, hourly: float) -> Money:
        return self.savings.view.catalog.pricing.monthly(hourly)
