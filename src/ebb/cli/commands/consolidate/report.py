"""What `ebb consolidate` prints."""

from collections.abc import Iterator

from ebb.actions.disruption.result import DisruptionResult
from ebb.cli.commands.plan.report import plan_data, plan_tables
from ebb.cli.output.console import emit, reasons_data, warn
from ebb.cli.output.disruption import outcome_data, show_beforehand
from ebb.model.reasons import Code, counted, listed
from ebb.moves.consolidation.plan import Plan

_FOR_NOW = {Code.BUDGET_SHARED, Code.NEXT_BATCH}


def show_plan(form: str, plan: Plan) -> None:
    show_beforehand(form, plan_tables(plan))
    warn(plan.warnings)


def question(plan: Plan, deletes: bool) -> str:
    verb = "Drain and delete" if deletes else "Drain"
    return f"{verb} {_work(plan)}?"


def _work(plan: Plan) -> str:
    return f"{counted(len(plan.remove), 'node')}, evicting {counted(len(plan.moves), 'pod')}"


def print_consolidation(
    form: str, plan: Plan, result: DisruptionResult | None, dry_run: bool
) -> None:
    done = result or DisruptionResult()
    data = {
        **plan_data(plan),
        **outcome_data(result, dry_run),
        "emptied": sorted(done.emptied),
        "deleted": sorted(done.deleted),
        "givenUp": [
            {"node": node, "reasons": reasons_data(reasons)}
            for node, reasons in sorted(done.given_up.items())
        ],
    }
    warnings = [] if result and form == "table" else plan.warnings + done.warnings
    outcome = _done(result) if result else _not_done(plan)
    emit(form, data, warnings, lambda: [*outcome, *_more(plan)])


def _more(plan: Plan) -> Iterator[str]:
    later = [kept for kept in plan.keep if {why.code for why in kept.reasons} <= _FOR_NOW]
    if plan.remove and later:
        yield f"A further run may free more: {counted(len(later), 'node')} had to wait for these."


def _not_done(plan: Plan) -> Iterator[str]:
    yield from plan_tables(plan)
    if plan.remove:
        yield f"It would drain {_work(plan)}. Nothing was changed."
    else:
        yield "No node can be drained. Nothing was evicted."


def _done(result: DisruptionResult) -> Iterator[str]:
    evicted, emptied = counted(len(result.evictions), "pod"), sorted(result.emptied)
    names = f": {listed(emptied, 10)}" if emptied else ""
    yield f"Evicted {evicted}, and emptied {counted(len(emptied), 'node')}{names}."
    if result.deleted:
        yield f"Deleted {counted(len(result.deleted), 'Node object')}."
    elif emptied:
        yield "A soft taint keeps new pods away until your autoscaler removes the node."
