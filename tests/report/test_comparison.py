"""When a difference between before and after is a saving, and what a period says of its gaps."""

import pytest
from msgspec.structs import replace

from ebb.model.money import PriceSource
from ebb.report.causes import Cause
from ebb.report.record import DailyRecord, Prices
from ebb.report.summary import summarise
from harness import builders as b
from harness.cases.days import DAY, LISTED, at, disruption, dry, on, record_of, written

METRICS = Prices(PriceSource.METRICS, "USD")
OTHER_LIST = replace(LISTED, digest="another list")
WEEK = dry(0, 7)


def reported(price, kind="large"):
    return {"prices": METRICS, "kinds": {kind: (5, 5 * price)}}


def usual_days(kind, first, last):
    """At weekends the same nodes carry a quarter of the requests."""
    return [kind(day, day + 1, cpus=25 if day % 7 > 4 else 100) for day in range(first, last)]


CASES = {
    "cheaper nodes": ([WEEK, on(7, 14, cost=8)], 0.2),
    "more pods on the same nodes": ([WEEK, on(7, 14, cpus=125)], 0.2),
    "a cluster that only shrank": ([WEEK, on(7, 14, cost=5, cpus=50)], 0),
    "dearer": ([WEEK, on(7, 14, cost=11)], -0.1),
    "turned on at noon": ([dry(0.5, 7.5), on(7.5, 14.5, cost=8)], 0.2),
    "no dry run": ([on(0, 14)], "no-baseline"),
    "a dry run only afterwards": ([on(0, 5), dry(5, 7)], "no-baseline"),
    "still a dry run": ([WEEK], "not-turned-on"),
    "a dry run of one night": ([dry(6.7, 7), on(7, 14, cost=8)], "too-short"),
    "just turned on": ([WEEK, on(7, 7.1, cost=8)], "too-short"),
    "a weekend against weekdays": (usual_days(dry, 5, 7) + usual_days(on, 7, 10), "too-short"),
    "a weekend against a week": (usual_days(dry, 5, 7) + usual_days(on, 7, 14), 0),
    "a period with two Sundays": (usual_days(dry, 0, 7) + usual_days(on, 7, 21), 0),
    "off for an hour": ([WEEK, on(7, 9, cost=8), dry(9, 9.04, cost=1), on(9.04, 14, cost=8)], 0.2),
    "off for a week": ([WEEK, on(7, 9), dry(9, 16, cost=16), on(16, 23, cost=8)], 0.5),
    "off since": ([WEEK, on(7, 10, cost=8), dry(10, 12, cost=1)], 0.2),
    "another list": ([WEEK, on(7, 14, cost=8, prices=OTHER_LIST)], "prices-changed"),
    "another source": ([WEEK, on(7, 14, cost=8, prices=METRICS)], "prices-changed"),
    "another currency": (
        [WEEK, on(7, 14, prices=replace(LISTED, currency="EUR"))],
        "prices-changed",
    ),
    "another list since yesterday": (
        [WEEK, on(7, 13, cost=8), on(13, 14, cost=1, prices=OTHER_LIST)],
        0.2,
    ),
    "steady metrics": ([dry(0, 7, **reported(2)), on(7, 14, cost=8, **reported(2))], 0.2),
    "spot got cheaper": ([dry(0, 7, **reported(2)), on(7, 14, cost=8, **reported(1.6))], 0),
    "spot got dearer": ([dry(0, 7, **reported(2)), on(7, 14, cost=10, **reported(2.5))], 0.2),
    "no type on both sides": (
        [dry(0, 7, **reported(2)), on(7, 14, cost=8, **reported(1, "small"))],
        "prices-changed",
    ),
    "nothing requested": ([dry(0, 7, cpus=0), on(7, 14)], "no-demand"),
}


@pytest.mark.parametrize(("runs", "want"), CASES.values(), ids=CASES)
def test_what_is_saved(runs, want):
    record = record_of(*runs)
    found = summarise(record, record.days[-1].last - 1, 7 * DAY).comparison
    if isinstance(want, str):
        assert (found.saved, found.why_not.code) == (None, want)
    else:
        assert (found.saved, found.why_not) == (pytest.approx(want, abs=1e-9), None)


def test_each_side_has_its_bill_its_requests_and_its_disruptions():
    """The bill rose, although a unit got cheaper. The period touches eight days."""
    record = DailyRecord()
    for day in range(15):
        each, is_dry_run = dry(day, day + 1) if day < 7 else on(day, day + 1, cost=12, cpus=150)
        count = 30 if is_dry_run else 3
        events = [disruption((day, n), at(day + 0.5), Cause.KARPENTER) for n in range(count)]
        record = written(record, [each], events, is_dry_run)
    found = summarise(record, at(15) - 1, 7 * DAY).comparison
    was, now = ((s.bill.amount, s.units, s.pods_a_day) for s in (found.before, found.after))
    assert (was, now) == (pytest.approx((7300, 100, 30)), pytest.approx((8760, 150, 3)))
    assert found.saved == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("runs", "now", "days_observed", "want"),
    [
        pytest.param([on(0, 20.5)], 20.5, 7.5, [], id="it takes in the whole first day"),
        pytest.param([on(18, 20)], 20, 2, ["record-shorter"], id="a young record"),
        pytest.param([on(0, 15), on(18, 20)], 20, 4, ["not-observed"], id="a gap"),
        pytest.param([on(0, 9), on(18, 20)], 20, 2, ["not-observed"], id="a gap at the start"),
        pytest.param([on(0, 19)], 20, 6, ["not-running"], id="stopped"),
        pytest.param([on(0, 9)], 20, 0, ["not-running", "no-record"], id="stopped long ago"),
    ],
)
def test_what_a_week_covers(runs, now, days_observed, want):
    summary = summarise(record_of(*runs), at(now), 7 * DAY)
    assert (summary.observed_seconds / DAY, b.codes(summary.warnings)) == (days_observed, want)
    assert sum(day.cost for day in summary.days) == 240 * days_observed


def test_no_record_at_all():
    summary = summarise(DailyRecord(), at(0), 7 * DAY)
    assert (summary.latest, list(summary.by_date())) == (None, [])
