"""What `ebb consolidate` prints."""

from collections.abc import Iterator
from typing import NamedTuple

from ebb.actions.disruption.result import DisruptionResult
from ebb.capacity.replacement.check import Replacement
from ebb.cli.commands.plan.one_screen import move_lines
from ebb.cli.commands.plan.provisioning_report import named, replacements_data
from ebb.cli.commands.plan.report import plan_data, plan_tables
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, reasons_data, warn
from ebb.cli.output.disruption import outcome_data, show_beforehand
from ebb.model.printable import printable
from ebb.model.reasons import Code, counted, listed
from ebb.moves.commands import Move
from ebb.moves.consolidation.batch import DrainBatch
from ebb.moves.consolidation.plan import Plan
from ebb.moves.view import ClusterView

_FOR_NOW = {Code.BUDGET_SHARED, Code.NEXT_BATCH}


class Work(NamedTuple):
    """What one run is to do: first the removals, and then each replacement."""

    batch: DrainBatch
    replacements: list[Replacement]
    view: ClusterView
    """The cluster that it was planned for."""

    @property
    def plan(self) -> Plan:
        return self.batch.plan

    @property
    def moves(self) -> list[Move]:
        return [*self.plan.moves, *(move for each in self.replacements for move in each.moves)]


def show_plan(form: str, work: Work) -> None:
    show_beforehand(form, _tables(work))
    warn(work.plan.warnings)


def question(work: Work, deletes: bool) -> str:
    verb = "Drain and delete" if deletes else "Drain"
    return f"{verb} {_summary(work)}?"


def _summary(work: Work) -> str:
    old = len(work.plan.remove) + sum(len(each.removals) for each in work.replacements)
    new = sum(len(each.new_nodes) for each in work.replacements)
    ordering = f" and ordering {counted(new, 'new node')}" if new else ""
    return f"{counted(old, 'node')}, evicting {counted(len(work.moves), 'pod')}{ordering}"


def _tables(work: Work) -> Iterator[str]:
    replaced = {name for each in work.replacements for name in each.swap.nodes}
    keep = [kept for kept in work.plan.keep if kept.node not in replaced]
    yield from plan_tables(work.view, work.plan._replace(keep=keep))
    for each in work.replacements:
        rows = [(old.node, "\n".join(map(printable, move_lines(old)))) for old in each.removals]
        new = ", ".join(
            f"{node.name} ({named(placeholder.offering)})"
            for node, placeholder in zip(each.new_nodes, each.swap.add, strict=True)
        )
        yield columns(("REPLACE", "MOVES"), rows)
        saving = work.view.catalog.pricing.monthly(each.swap.saving)
        yield f"With {printable(new)}. That saves {saving}.\n"


def print_consolidation(
    form: str, work: Work, result: DisruptionResult | None, dry_run: bool
) -> None:
    plan = work.plan
    done = result or DisruptionResult()
    data = {
        **plan_data(work.view, plan),
        "replace": replacements_data(work.replacements),
        **outcome_data(result, dry_run),
        "added": sorted(done.added),
        "emptied": sorted(done.emptied),
        "deleted": sorted(done.deleted),
        "givenUp": [
            {"node": node, "reasons": reasons_data(reasons)}
            for node, reasons in sorted(done.given_up.items())
        ],
    }
    warnings = [] if result and form == "table" else plan.warnings + done.warnings
    outcome = _done(result) if result else _not_done(work)
    emit(form, data, warnings, lambda: [*outcome, *_more(plan)])


def _more(plan: Plan) -> Iterator[str]:
    later = [kept for kept in plan.keep if {why.code for why in kept.reasons} <= _FOR_NOW]
    if plan.remove and later:
        yield f"A further run may free more: {counted(len(later), 'node')} had to wait for these."


def _not_done(work: Work) -> Iterator[str]:
    yield from _tables(work)
    if work.plan.remove or work.replacements:
        yield f"It would drain {_summary(work)}. Nothing was changed."
    else:
        yield "No node can be drained. Nothing was evicted."


def _done(result: DisruptionResult) -> Iterator[str]:
    evicted, emptied = counted(len(result.evictions), "pod"), sorted(result.emptied)
    names = f": {listed(emptied, 10)}" if emptied else ""
    yield f"Evicted {evicted}, and emptied {counted(len(emptied), 'node')}{names}."
    if result.added:
        yield f"Your autoscaler launched {listed(sorted(result.added), 10)}."
    if result.deleted:
        yield f"Deleted {counted(len(result.deleted), 'Node object')}."
    elif emptied:
        yield "A soft taint keeps new pods away until your autoscaler removes the node."
