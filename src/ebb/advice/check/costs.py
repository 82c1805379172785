"""What the workloads that keep nodes cost, as `ebb plan` works it out."""

from ebb.advice.blockers.grouping import Key
from ebb.advice.blockers.ranking import BlockerRanking, rank_blockers
from ebb.advice.check.findings import Cost, Finding, Severity
from ebb.advice.savings import savings_of
from ebb.model.money import Pricing
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import counted
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.view import ClusterView


def with_costs(
    view: ClusterView, findings: list[Finding], progress: Progress = no_progress
) -> list[Finding]:
    """Plans only if some finding is a blocker, since a large cluster's plan takes a while."""
    if not any(finding.cause for finding in findings):
        return findings
    options = PlanOptions()
    ranking = rank_blockers(savings_of(view, options, progress), options, progress)
    costs = _costs(ranking, view.catalog.pricing)
    priced = []
    for finding in findings:
        if cost := costs.get(Key(finding.cause, finding.workload)):
            finding = finding._replace(cost=cost, message=f"{finding.message}. {_sentence(cost)}")
        priced.append(finding)
    return priced


def gravest_first(findings: list[Finding]) -> list[Finding]:
    """Errors, then what costs most, then the other warnings and notes."""

    def rank(finding: Finding) -> tuple[bool, float, int, int]:
        is_error, cost = finding.severity is Severity.ERROR, finding.cost
        amount, step = (cost.saving.amount, cost.step or 0) if cost else (0, 0)
        return not is_error, -amount, finding.severity.rank, step

    return sorted(findings, key=rank)


def _costs(ranking: BlockerRanking, pricing: Pricing) -> dict[Key, Cost]:
    """A blocker in no step has a cost only if lifting it alone saves something."""
    alone = {key: pricing.monthly(hourly) for key, hourly in ranking.alone.items()}
    costs = {key: Cost(money, money) for key, money in alone.items() if money.amount > 0}
    for number, step in enumerate(ranking.steps, 1):
        saving = pricing.monthly(step.gain.saving)
        for key in step.keys:
            costs[key] = Cost(saving, alone.get(key), number, len(step.keys) - 1)
    return costs


def _sentence(cost: Cost) -> str:
    if cost.step is None:
        return f"Fixing only this saves {cost.saving}"
    fixed = f"it and {counted(cost.others, 'other blocker')}" if cost.others else "it"
    return f"Fixing {fixed} is step {cost.step} of `ebb plan`, which saves {cost.saving}"
