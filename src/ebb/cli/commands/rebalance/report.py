"""What `ebb rebalance` prints."""

from collections.abc import Iterator

from ebb.actions.disruption.result import DisruptionResult
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, message_lines, reasons_data
from ebb.cli.output.disruption import outcome_data
from ebb.model.printable import printable
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.moves.rebalance import RebalancePlan, Repair


def print_rebalancing(
    form: str,
    dry_run: bool,
    namespace: str | None,
    warnings: list[Reason],
    plan: RebalancePlan,
    result: DisruptionResult | None,
) -> None:
    data = {
        "planned": [
            {
                "pod": repair.move.pod.key,
                "node": repair.move.pod.node_name,
                "to": repair.move.to,
                "how": repair.move.how.value,
                "warnings": reasons_data(repair.move.warnings),
                "fence": list(repair.keep_off),
                "reasons": reasons_data([repair.rule]),
            }
            for repair in plan.evictions
        ],
        **outcome_data(result, dry_run),
        "left": [
            {
                "workload": str(rule.workload),
                "rule": reasons_data([rule.rule])[0],
                "reasons": reasons_data(rule.reasons),
            }
            for rule in plan.left
        ],
    }
    warnings = list(warnings)
    if plan.is_cut_short:
        warnings.append(Reason(Code.MAX_EVICTIONS, "more can be fixed: run again"))
    if result:
        warnings += result.warnings
    emit(form, data, warnings, lambda: _for_people(plan, result, namespace))


def _for_people(
    plan: RebalancePlan, result: DisruptionResult | None, namespace: str | None
) -> Iterator[str]:
    if result is None:
        yield from plan_lines(plan)
    if plan.left:
        rows = [
            (str(left.workload), message_lines([left.rule, *left.reasons])) for left in plan.left
        ]
        yield columns(("STAYS BROKEN", "RULE, AND WHY"), rows) + "\n"
    if result:
        yield f"Evicted {counted(len(result.evictions), 'pod')}."
    elif plan.evictions:
        yield f"It would evict {counted(len(plan.evictions), 'pod')}. Nothing was changed."
    else:
        where = f"in namespace {namespace} (-A looks at all)" if namespace else "in any namespace"
        verdict = "No eviction is safe and sure to help" if plan.left else "Nothing is to be fixed"
        yield f"{verdict} {where}."


def plan_lines(plan: RebalancePlan) -> Iterator[str]:
    if plan.evictions:
        rows = list(map(_row, plan.evictions))
        yield columns(("MOVE", "FROM", "LIKELY TO", "HOW", "FOR"), rows) + "\n"


def _row(repair: Repair) -> tuple[str, ...]:
    move, why = repair.move, [repair.rule.message]
    if repair.keep_off:
        why.append(f"(with a taint on {listed(list(repair.keep_off))} meanwhile)")
    why += (warning.message for warning in move.warnings)
    return move.pod.key, move.pod.node_name, move.to, move.how, "\n".join(map(printable, why))
