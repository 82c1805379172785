"""What `ebb simulate` prints."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from statistics import fmean

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ebb.cli.commands.simulate.figures import (
    BALANCE,
    DISRUPTION,
    NODES,
    FigureColumn,
    conditions,
    cost_column,
    verdict_saving,
)
from ebb.cli.output.console import emit, table
from ebb.model.reasons import Reason
from ebb.simulation.comparison import Comparison, Range
from ebb.simulation.policies.registry import POLICIES, STOCK
from ebb.simulation.run import Figures, RunResult

_BOUNDS = {"node_hours": "node_hours_bound", "cost": "cost_bound"}


def print_comparison(form: str, comparison: Comparison, warnings: list[Reason]) -> None:
    verdict = comparison.verdict()
    best = comparison.mean(verdict.policy) if verdict else None
    data = {**header_data(comparison, best), "verdict": verdict._asdict() if verdict else None}
    emit(form, data, warnings, lambda: _for_people(comparison))


def header_data(comparison: Comparison, best: Figures | None) -> dict[str, object]:
    setup, stock = comparison.setup, comparison.outcomes[STOCK]
    saved = comparison.monthly(comparison.mean(STOCK).cost - best.cost) if best else None
    return {
        "monthlySaving": saved.data() if saved else None,
        "consolidate": setup.consolidation.value,
        "warmUpSeconds": setup.warm_up,
        "durationSeconds": setup.duration,
        "seeds": list(comparison.seeds),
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


def _for_people(comparison: Comparison) -> Iterator[RenderableType]:
    yield wrapped(conditions(comparison))
    for columns in ((*NODES, cost_column(comparison)), BALANCE, DISRUPTION):
        yield ""
        yield _table(comparison, columns)
    if verdict := comparison.verdict():
        yield "\n" + wrapped(str(verdict))
        yield "\n" + wrapped(verdict_saving(comparison, verdict.policy))
    else:
        yield "\n" + comparison.pricing.note


def wrapped(text: str) -> str:
    if not sys.stdout.isatty():
        return text
    return textwrap.fill(text, min(shutil.get_terminal_size().columns, 100))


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
