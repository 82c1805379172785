"""What `ebb simulate` prints."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ebb.cli.commands.simulate.answer import Answer
from ebb.cli.commands.simulate.figures import BALANCE, DISRUPTION, NODES, FigureColumn, cost_column
from ebb.cli.commands.simulate.pools import pool_table, pools_data
from ebb.cli.commands.simulate.settings_to_copy import next_steps
from ebb.cli.output import screen
from ebb.cli.output.columns import aligned
from ebb.cli.output.console import emit, table
from ebb.simulation.comparison import Comparison, Range
from ebb.simulation.policies.registry import POLICIES, STOCK
from ebb.simulation.run import Figures, RunResult

_BOUNDS = {"node_hours": "node_hours_bound", "cost": "cost_bound"}


def print_comparison(form: str, answer: Answer, names_policies: bool) -> None:
    """Whoever names policies gets every figure of each."""
    verdict = answer.verdict
    data = {**header_data(answer), "verdict": verdict._asdict() if verdict else None}

    def for_people() -> Iterator[RenderableType]:
        yield from opening(answer)
        if answer.why_partial:
            return
        if names_policies:
            if answer.verdict is None:
                yield from ("", f"{answer.period}:")
            for columns in ((*NODES, cost_column(answer.comparison)), BALANCE, DISRUPTION):
                yield from ("", _table(answer.comparison, columns))
        yield from notes(answer)
        if steps := next_steps(answer):
            yield from ("", *screen.wrapped(steps))

    emit(form, data, answer.warnings, for_people)


def opening(answer: Answer) -> Iterator[str]:
    for sentence in answer.bills():
        yield from screen.wrapped(sentence)
    if answer.why_partial:
        return
    if changes := answer.gains_and_losses():
        lines = [
            ("" if index else heading, text)
            for heading, texts in changes.items()
            for index, text in enumerate(texts)
        ]
        yield from ("", f"{answer.period}:", *aligned(lines))
    headers, *rows = pool_table(answer)
    yield from ("", *aligned([[header.upper() for header in headers], *rows]))


def notes(answer: Answer) -> Iterator[str]:
    yield ""
    for note in answer.notes():
        yield from screen.wrapped(note, "- ", "  ")


def header_data(answer: Answer) -> dict[str, object]:
    comparison, start = answer.comparison, answer.start
    setup, stock = comparison.setup, comparison.outcomes[STOCK]
    first_answer = {"stepSeconds": setup.step, "sampledNodes": start.sampled_nodes}
    return {
        "currentMonthlyCost": answer.cost_now.data(),
        "monthlySaving": answer.saving.data() if answer.saving else None,
        "consolidate": setup.consolidation.value,
        "warmUpSeconds": setup.warm_up,
        "durationSeconds": setup.duration,
        "seeds": list(comparison.seeds),
        "firstAnswer": first_answer if setup.is_coarse else None,
        "pools": pools_data(answer),
        "lowerBound": {_camel(name): _range_data(stock, bound) for name, bound in _BOUNDS.items()},
        "policies": [
            {
                "policy": policy,
                "meaning": POLICIES[policy].meaning,
                "consolidate": comparison.setup_of(policy).consolidation.value,
                **figures_data(comparison, runs),
            }
            for policy, runs in comparison.outcomes.items()
        ],
    }


def figures_data(comparison: Comparison, runs: Sequence[RunResult]) -> dict[str, object]:
    shown = (field for field in Figures._fields if field not in _BOUNDS.values())
    cost = comparison.monthly(fmean(run.figures.cost for run in runs))
    ranges = {_camel(field): _range_data(runs, field) for field in shown}
    return {**ranges, "monthlyCost": cost.data()}


def _camel(name: str) -> str:
    return name[0] + name.title().replace("_", "")[1:]


def _range_data(runs: Sequence[RunResult], figure: str) -> dict[str, object]:
    values = [round(getattr(run.figures, figure), 6) for run in runs]
    mean, least, most = Range.of(values)
    return {"mean": round(mean, 6), "min": least, "max": most, "bySeed": values}


def _table(comparison: Comparison, columns: Sequence[FigureColumn]) -> Table:
    rows = {
        policy: [comparison.range(policy, column.figure) for column in columns]
        for policy in comparison.outcomes
    }
    if columns[0] is NODES[0]:
        hours, cost = (comparison.range(STOCK, bound) for bound in _BOUNDS.values())
        rows["(lower bound)"] = [hours, Range(1, 1, 1), cost]
    widths = [
        max(len(column.mean(row[index])) for row in rows.values())
        for index, column in enumerate(columns)
    ]
    result = table("POLICY", *(column.heading.upper() for column in columns))
    for name, ranges in rows.items():
        cells = (
            Text.assemble(
                column.mean(values).rjust(width),
                (f" ({span})" if (span := column.span(values)) else "", "dim"),
            )
            for column, values, width in zip(columns, ranges, widths, strict=True)
        )
        result.add_row(name, *cells)
    return result
