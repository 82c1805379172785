"""The sentences and tables of `ebb status --since`, which the terminal and the page share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ebb.model import money
from ebb.model.money import HOURS_A_MONTH, Money, PriceSource, Pricing
from ebb.model.printable import printable
from ebb.model.reasons import counted
from ebb.model.times import format_span, format_time
from ebb.report import units
from ebb.report.causes import Cause, NodeChange
from ebb.report.comparison import WEEKDAYS, unit_cost, weekday_of
from ebb.report.record import DAY_SECONDS, UNNAMED, Day, sum_of
from ebb.report.summary import Summary, WorkloadImpact

_CAUSES: dict[str, str] = {
    Cause.LOOP: "ebb's loops",
    Cause.COMMAND: "ebb's commands",
    Cause.EVACUATION: "Evacuations",
    Cause.KARPENTER: "Karpenter",
    Cause.CLUSTER_AUTOSCALER: "Cluster Autoscaler",
    Cause.OTHER_EVICTION: "Other evictions",
    Cause.PREEMPTION: "Preemption",
    Cause.KUBELET: "The kubelet",
    Cause.NODE_LOST: "Lost nodes",
    Cause.TAINT: "NoExecute taints",
    Cause.OTHER: "Other causes",
}
UNIT_NOTE = (
    f"{units.DEFINITION} A unit-month is one unit for {HOURS_A_MONTH} hours. DaemonSets' requests "
    "and GPU nodes are left out."
)
NODES_NOTE = "A node that ebb has drained counts only once the node autoscaler has removed it."
SHORT_NOTE = (
    "A workload is short while it has too few Ready pods after a disruption. A plain deletion of "
    "a pod looks like a scale-down, so it is not counted."
)


class Table(NamedTuple):
    """The columns from `figures[0]` up to `figures[1]` hold numbers."""

    headers: Sequence[str]
    rows: list[list[str]]
    figures: tuple[int, int]


def cost_now(summary: Summary) -> str:
    if (latest := summary.latest) is None:
        return "This cluster has no record of what its nodes cost."
    cost = latest.prices.pricing.monthly(latest.hourly_cost)
    if summary.is_current:
        return money.cost_now(latest.nodes, cost)
    nodes = counted(latest.nodes, "node")
    return f"The {nodes} cost {cost} when ebb last saw the cluster, at {_time(latest.at)} UTC."


def bill(summary: Summary) -> str:
    sums = " and ".join(
        f"{_cost(days)} {currency}" for currency, days in summary.by_currency().items()
    )
    observed = format_span(summary.observed_seconds)
    period = f"From {_time(summary.start)} to {_time(summary.end)} UTC"
    said = f"{period}, the nodes cost {sums} in the {observed} that ebb observed."
    if summary.begins_early:
        return f"{said} The record keeps whole days, so this includes all of the first."
    return said


def price_notes(summary: Summary) -> Iterator[str]:
    yield "Node time is measured."
    pricings = list(dict.fromkeys(day.prices.pricing for day in summary.days))
    if len({day.prices for day in summary.days}) > 1:
        yield "The prices changed in this period, and each day has those of its time."
    yield from dict.fromkeys(map(_price_note, pricings))
    for days in summary.by_currency().values():
        estimated, cost = sum(day.estimated_cost for day in days), sum(day.cost for day in days)
        if estimated and any(day.prices.source is not PriceSource.BY_SIZE for day in days):
            yield f"Estimates make up {estimated / cost:.1%} of the {days[0].prices.currency} sum."


def _price_note(pricing: Pricing) -> str:
    if pricing.source is PriceSource.BY_SIZE:
        return "Prices are estimates by size; give the controller real ones with --node-types."
    return pricing.note


def sides(summary: Summary) -> Iterator[tuple[str, str, str]]:
    """Each with its name, its cost for each unit, and the time that it stands for."""
    comparison = summary.comparison
    for name, side in (("Before", comparison.before), ("After", comparison.after)):
        if side:
            cost = _unit_cost(side.unit_cost)
            when = f"{_time(side.first)} to {_time(side.last)}"
            yield name, cost, f"{when}, {format_span(side.seconds)} observed"


def _unit_cost(cost: Money | None) -> str:
    """With its cents, since a few per cent of a unit's cost are less than a whole dollar."""
    if cost is None:
        return "nothing requested"
    about = "an estimated " if cost.pricing.source is PriceSource.BY_SIZE else ""
    return f"{about}{cost.amount:,.2f} {cost.pricing.currency} per unit-month"


def verdict(summary: Summary) -> str:
    comparison = summary.comparison
    if comparison.why_not:
        return f"No saving is claimed: {comparison.why_not.message}."
    assert comparison.saved is not None
    way = "less" if comparison.saved >= 0 else "more"
    return f"A unit costs {abs(comparison.saved):.1%} {way} than before ebb was turned on."


def before_and_after(summary: Summary) -> Iterator[str]:
    """Only for sides that can be compared."""
    was, now = summary.comparison.before, summary.comparison.after
    if not (was and now) or summary.comparison.why_not:
        return
    yield (
        f"The nodes cost {was.bill} before and {now.bill.number} after, while pods requested "
        f"{was.units:,.0f} units and {now.units:,.0f}."
    )
    yield (
        f"Each day, {was.pods_a_day:,.1f} pods were disrupted before and {now.pods_a_day:,.1f} "
        f"after, and workloads were short for {_seconds(was.seconds_short_a_day)} seconds and "
        f"{_seconds(now.seconds_short_a_day)}."
    )


def comparison_notes(summary: Summary) -> Iterator[str]:
    weekdays = summary.comparison.weekdays
    if len(weekdays) == len(WEEKDAYS):
        yield "Each weekday weighs the same, before and after."
    elif weekdays:
        names = ", ".join(f"{name}s" for name in WEEKDAYS if name not in weekdays)
        yield f"This leaves out {names}, which were not observed in full both before and after."
    if change := summary.comparison.price_change:
        yield (
            f"The same types of node cost {abs(change):.1%} {'more' if change > 0 else 'less'} "
            "than in the dry run. A unit's cost after is at the old prices, and the bills are not."
        )
    yield UNIT_NOTE


def node_changes(summary: Summary) -> str:
    nodes = summary.nodes
    replaced, emptied = nodes[NodeChange.REPLACED], nodes[NodeChange.EMPTIED]
    removed = replaced + emptied + nodes[NodeChange.OTHER]
    said = f"{counted(nodes[NodeChange.ADDED], 'node')} joined, and {removed} left."
    if not removed:
        return said
    return f"{said} Of those that left, ebb had replaced {replaced} and consolidated {emptied}."


def disruptions(summary: Summary) -> str:
    total = summary.total
    if not summary.workloads:
        return "No pod was disrupted."
    pods = f"{counted(total.pods, 'pod')} {'was' if total.pods == 1 else 'were'} disrupted"
    return f"{pods}, and workloads were short for {_seconds(total.seconds)} seconds in all."


def day_table(summary: Summary) -> Table:
    currencies = summary.by_currency()
    is_mixed = len(currencies) > 1
    heading = "" if is_mixed else "".join(f" ({currency})" for currency in currencies)
    rows = []
    for number, day in summary.by_date():
        if day is None:
            rows.append([date(number), "", "0s", *["-"] * 5])
            continue
        suffix = f" {day.prices.currency}" if is_mixed else ""
        each, impact = unit_cost(day), day.total
        rows.append(
            [
                date(number),
                "dry run" if day.is_dry_run else "on",
                format_span(day.seconds),
                f"{day.node_hours * 3600 / day.seconds:,.1f}" if day.seconds else "-",
                _cost([day]) + suffix,
                f"{each.amount:,.2f}{suffix}" if each else "-",
                f"{impact.pods:,}",
                _seconds(impact.seconds),
            ]
        )
    headers = "Day (UTC)", "ebb", "Observed", "Mean nodes", f"Cost{heading}", "Per unit-month"
    return Table([*headers, "Disrupted", "Seconds short"], rows, (2, 8))


def cause_table(summary: Summary) -> Table:
    rows = [
        [_cause(cause), f"{impact.pods:,}", _seconds(impact.seconds)]
        for cause, impact in summary.causes.items()
    ]
    return Table(["Cause", "Disrupted", "Seconds short"], rows, (1, 3))


def workload_table(summary: Summary, most: int) -> Table:
    """The last row sums up the rest, so that the columns still add up to the totals."""
    shown, rest = summary.workloads[:most], summary.workloads[most:]
    rows = [_workload_row(workload) for workload in shown]
    if rest:
        total = sum_of(workload.total for workload in rest)
        rows.append(
            ["All others", f"{total.pods:,}", _seconds(total.seconds), "-o json lists them"]
        )
    return Table(["Workload", "Disrupted", "Seconds short", "Causes"], rows, (1, 3))


def _workload_row(workload: WorkloadImpact) -> list[str]:
    return [
        "Not named in the record" if workload.name == UNNAMED else printable(workload.name),
        f"{workload.total.pods:,}",
        _seconds(workload.total.seconds) if workload.can_be_short else "-",
        ", ".join(f"{_cause(cause)} ({each.pods:,})" for cause, each in workload.by_cause.items()),
    ]


def date(day_number: int) -> str:
    return f"{WEEKDAYS[weekday_of(day_number)][:3]} {format_time(day_number * DAY_SECONDS)[:10]}"


def _cause(cause: str) -> str:
    """A later ebb may have recorded one that this ebb does not know."""
    return _CAUSES.get(cause, cause)


def _time(seconds: float) -> str:
    return format_time(seconds)[:16].replace("T", " ")


def _cost(days: Sequence[Day]) -> str:
    return f"{sum(day.cost for day in days):,.2f}"


def _seconds(seconds: float) -> str:
    return f"{seconds:,.1f}"
