"""Cost for each unit requested, before and after ebb was turned on, and what was saved."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ebb.model.money import Money
from ebb.model.reasons import Code, Reason
from ebb.report.record import DAY_SECONDS, Day, Prices
from ebb.report.units import units

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# A week that begins in the middle of a day touches eight.
_BASELINE_DAYS = 8
_NEARLY_A_WEEK_SECONDS = 6.5 * DAY_SECONDS
# Nodes are fuller at some hours than at others, so a part of a day proves nothing.
_NEARLY_A_DAY_HOURS = 20


class Side(NamedTuple):
    """The time before, or the time after."""

    first: float
    last: float
    seconds: float
    unit_cost: Money | None
    """None if nothing was requested."""
    bill: Money
    """The mean cost of all nodes, as for a month."""
    units: float
    pods_a_day: float
    """Those that were disrupted."""
    seconds_short_a_day: float


class Comparison(NamedTuple):
    """It has either `saved` or `why_not`."""

    before: Side | None
    after: Side | None
    why_not: Reason | None = None
    saved: float | None = None
    """As a share of the cost before. It is negative if a unit costs more now."""
    weekdays: tuple[str, ...] = ()
    """Both sides are then of just these, and each weighs the same."""
    price_change: float = 0
    """How much dearer the same nodes have become. It is taken out of the cost after."""


def unit_cost(day: Day) -> Money | None:
    unit_hours = _unit_hours(day)
    return day.prices.pricing.monthly(day.plain_cost / unit_hours) if unit_hours else None


def baselines(days: Iterable[Day]) -> list[list[Day]]:
    """For each set of prices, the last week of its best dry run. The best of them comes first.

    That is the latest one that lasted a week, or else the longest. So turning ebb off for an hour
    costs no baseline, and a week of dry run makes a new one.
    """
    runs: defaultdict[tuple[int, Prices], list[Day]] = defaultdict(list)
    for day in days:
        if day.is_dry_run and day.seconds:
            runs[day.turn, day.prices].append(day)

    def rank(run: list[Day]) -> tuple[float, float]:
        return min(sum(day.seconds for day in run), _NEARLY_A_WEEK_SECONDS), run[-1].last

    best: dict[Prices, list[Day]] = {}
    for run in sorted((run[-_BASELINE_DAYS:] for run in runs.values()), key=rank, reverse=True):
        best.setdefault(run[0].prices, run)
    return list(best.values())


def compare(every_day: Sequence[Day], period: Sequence[Day]) -> Comparison:
    """The time after is taken from the `period`. The baseline may be older."""
    on = [day for day in period if not day.is_dry_run and day.seconds]
    found = baselines(day for day in every_day if not on or day.turn <= on[-1].turn)
    if not on:
        why = Reason(Code.NOT_TURNED_ON, "ebb was not turned on in this period")
        return Comparison(_side(found[0]) if found else None, None, why)
    for latest in reversed(on):
        for before in found:
            if before[0].prices == latest.prices and before[0].turn <= latest.turn:
                alike = (day for day in on if day.prices == latest.prices)
                return _like_for_like(before, [day for day in alike if day.turn >= before[0].turn])
    after = _side([day for day in on if day.prices == on[-1].prices])
    if not found:
        message = "no dry run was recorded before ebb was turned on, so there is no baseline"
        return Comparison(None, after, Reason(Code.NO_BASELINE, message))
    message = f"{_difference(found[0][0].prices, on[-1].prices)} has changed since the dry run"
    return Comparison(_side(found[0]), after, Reason(Code.PRICES_CHANGED, message))


def _like_for_like(before: list[Day], after: list[Day]) -> Comparison:
    shared = sorted(_whole_weekdays(before) & _whole_weekdays(after))
    if not shared:
        message = (
            f"no weekday was observed for {_NEARLY_A_DAY_HOURS} hours both before and after, "
            "and shorter times differ by themselves"
        )
        return Comparison(_side(before), _side(after), Reason(Code.TOO_SHORT, message))
    was, now = _side(before, shared), _side(after, shared)
    if not (was.unit_cost and was.unit_cost.amount and now.unit_cost):
        message = "no pod requested cpu or memory on a node with a price and no accelerator"
        return Comparison(was, now, Reason(Code.NO_DEMAND, message))
    # Spot prices move all the time, and that is not ebb's doing.
    drift = _drift(before, after)
    if drift is None:
        message = "no type of node ran both before and after, to show how far prices have moved"
        return Comparison(was, now, Reason(Code.PRICES_CHANGED, message))
    at_old_prices = now.unit_cost._replace(amount=now.unit_cost.amount / (1 + drift))
    saved = 1 - at_old_prices.amount / was.unit_cost.amount
    weekdays = tuple(WEEKDAYS[index] for index in shared)
    return Comparison(was, now._replace(unit_cost=at_old_prices), None, saved, weekdays, drift)


def _side(days: Sequence[Day], weekdays: Sequence[int] = ()) -> Side:
    """Each of `weekdays` weighs the same. Else two Sundays would look dearer than two Mondays."""
    if weekdays:
        days = [day for day in days if _weekday(day) in weekdays]
        by_weekday = _seconds_by_weekday(days)
        spans = [by_weekday[_weekday(day)] * len(weekdays) for day in days]
    else:
        spans = [sum(day.seconds for day in days)] * len(days)

    def hourly(amounts: Iterable[float]) -> float:
        return 3600 * sum(amount / span for amount, span in zip(amounts, spans, strict=True))

    pricing, impacts = days[0].prices.pricing, [day.total for day in days]
    plain_cost, requested = hourly(day.plain_cost for day in days), hourly(map(_unit_hours, days))
    return Side(
        days[0].first,
        days[-1].last,
        sum(day.seconds for day in days),
        unit_cost=pricing.monthly(plain_cost / requested) if requested else None,
        bill=pricing.monthly(hourly(day.cost for day in days)),
        units=requested,
        pods_a_day=24 * hourly(each.pods for each in impacts),
        seconds_short_a_day=24 * hourly(each.seconds for each in impacts),
    )


def weekday_of(day_number: int) -> int:
    """Day 0 was a Thursday."""
    return (day_number + 3) % 7


def _weekday(day: Day) -> int:
    return weekday_of(day.number)


def _seconds_by_weekday(days: Iterable[Day]) -> dict[int, float]:
    seconds: defaultdict[int, float] = defaultdict(float)
    for day in days:
        seconds[_weekday(day)] += day.seconds
    return seconds


def _whole_weekdays(days: Iterable[Day]) -> set[int]:
    observed = _seconds_by_weekday(days).items()
    return {weekday for weekday, seconds in observed if seconds >= _NEARLY_A_DAY_HOURS * 3600}


def _unit_hours(day: Day) -> float:
    return units(day.cpu_hours, day.gib_hours)


def _drift(before: Iterable[Day], after: Iterable[Day]) -> float | None:
    """How much dearer the kinds of node that ran on both sides have become, if any did."""
    old, new = _kinds(before), _kinds(after)
    if not (old or new):
        return 0  # Only prices from metrics have kinds, and the others stay as they are.
    shared = [kind for kind in new if kind in old and all((*old[kind], *new[kind]))]
    if not shared:
        return None
    at_old_prices = sum(new[kind][0] * old[kind][1] / old[kind][0] for kind in shared)
    return round(sum(new[kind][1] for kind in shared) / at_old_prices - 1, 4)


def _kinds(days: Iterable[Day]) -> dict[str, tuple[float, float]]:
    sums: dict[str, tuple[float, float]] = {}
    for day in days:
        for kind, (hours, cost) in day.kinds.items():
            hours_so_far, cost_so_far = sums.get(kind, (0, 0))
            sums[kind] = hours_so_far + hours, cost_so_far + cost
    return sums


def _difference(old: Prices, new: Prices) -> str:
    if old.source != new.source:
        return "the source of the prices"
    return "the currency" if old.currency != new.currency else "the price list"
