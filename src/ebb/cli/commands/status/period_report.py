"""What `ebb status --since` prints."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from ebb.cli.commands.status import period_wording as wording
from ebb.cli.output.columns import aligned
from ebb.cli.output.console import emit, reasons_data
from ebb.model.times import format_time
from ebb.report.causes import NodeChange
from ebb.report.comparison import Side, unit_cost
from ebb.report.record import DAY_SECONDS, Day, Impact
from ebb.report.summary import Summary
from ebb.report.units import GIB_PER_UNIT, units

_WIDTH, _MOST_WORKLOADS = 100, 15


def print_period(form: str, summary: Summary) -> None:
    emit(form, _data(summary), summary.warnings, lambda: _for_people(summary))


def _for_people(summary: Summary) -> Iterator[str]:
    yield wording.cost_now(summary)
    if not summary.days:
        return
    yield _paragraph(wording.bill(summary), *wording.price_notes(summary))
    yield ""
    yield _paragraph(wording.verdict(summary), *wording.before_and_after(summary))
    yield from aligned([[f"  {name}", cost, when] for name, cost, when in wording.sides(summary)])
    yield _paragraph(*wording.comparison_notes(summary))
    yield ""
    yield from _table(wording.day_table(summary))
    yield ""
    yield wording.node_changes(summary)
    yield wording.disruptions(summary)
    if summary.workloads:
        yield ""
        yield from _table(wording.cause_table(summary))
        yield ""
        yield from _table(wording.workload_table(summary, _MOST_WORKLOADS))
    yield ""
    yield _paragraph(wording.NODES_NOTE, wording.SHORT_NOTE)


def _paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(sentences), _WIDTH, break_on_hyphens=False)


def _table(table: wording.Table) -> list[str]:
    rows = [[header.upper() for header in table.headers], *map(list, table.rows)]
    for column in range(*table.figures):
        width = max(len(row[column]) for row in rows)
        for row in rows:
            row[column] = row[column].rjust(width)
    return aligned(rows)


def _data(summary: Summary) -> dict[str, Any]:
    latest, comparison, has_days = summary.latest, summary.comparison, bool(summary.days)
    return {
        "now": latest
        and {
            "at": format_time(latest.at),
            "nodes": latest.nodes,
            "monthlyCost": latest.prices.pricing.monthly(latest.hourly_cost).data(),
            "units": round(latest.units, 3),
        },
        "from": format_time(summary.start) if has_days else None,
        "to": format_time(summary.end) if has_days else None,
        "observedSeconds": round(summary.observed_seconds, 3),
        "cost": [
            {"amount": round(sum(day.cost for day in days), 6), "currency": currency}
            for currency, days in summary.by_currency().items()
        ],
        "unitCost": {
            "gibPerUnit": GIB_PER_UNIT,
            "before": _side(comparison.before),
            "after": _side(comparison.after),
            "saved": None if comparison.saved is None else round(comparison.saved, 4),
            "weekdays": list(comparison.weekdays),
            "priceChange": comparison.price_change,
            "whyNot": reasons_data([comparison.why_not])[0] if comparison.why_not else None,
        },
        "days": [_day(day) for day in summary.days],
        "nodes": _nodes(summary.nodes),
        "disruptions": {
            **_impact(summary.total),
            "causes": _causes(summary.causes),
            "workloads": [
                {
                    "workload": each.name or None,
                    **_impact(each.total, each.can_be_short),
                    "causes": _causes(each.by_cause, each.can_be_short),
                }
                for each in summary.workloads
            ],
        },
    }


def _side(side: Side | None) -> dict[str, Any] | None:
    if side is None:
        return None
    return {
        "from": format_time(side.first),
        "to": format_time(side.last),
        "observedSeconds": round(side.seconds, 3),
        "monthlyUnitCost": side.unit_cost.data() if side.unit_cost else None,
        "monthlyCost": side.bill.data(),
        "units": round(side.units, 3),
        "podsPerDay": round(side.pods_a_day, 3),
        "secondsShortPerDay": round(side.seconds_short_a_day, 3),
    }


def _day(day: Day) -> dict[str, Any]:
    each = unit_cost(day)
    return {
        "date": format_time(day.number * DAY_SECONDS)[:10],
        "dryRun": day.is_dry_run,
        "observedSeconds": round(day.seconds, 3),
        "nodeHours": round(day.node_hours, 6),
        "cost": {
            "amount": round(day.cost, 6),
            "estimated": round(day.estimated_cost, 6),
            "currency": day.prices.currency,
            "source": day.prices.source.value,
        },
        "unitHours": round(units(day.cpu_hours, day.gib_hours), 6),
        "monthlyUnitCost": each.data() if each else None,
        "nodes": _nodes(day.nodes),
        **_impact(day.total),
    }


def _nodes(changes: Mapping[str, int]) -> dict[str, int]:
    counts = {change.value: changes.get(change, 0) for change in NodeChange}
    added = counts.pop(NodeChange.ADDED)
    return {"added": added, "removed": sum(counts.values()), **counts}


def _impact(impact: Impact, can_be_short: bool = True) -> dict[str, float | None]:
    return {"pods": impact.pods, "secondsShort": impact.seconds if can_be_short else None}


def _causes(by_cause: Mapping[str, Impact], can_be_short: bool = True) -> dict[str, Any]:
    return {cause: _impact(impact, can_be_short) for cause, impact in by_cause.items()}
