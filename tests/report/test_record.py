"""The stored record: it counts nothing twice, stays small, and opens whatever a release wrote."""

import pytest

from ebb.report.bounds import KEPT_DAYS, MOST_BYTES
from ebb.report.causes import Cause, NodeChange
from ebb.report.record import DailyRecord, NewerRecord, read_record
from ebb.report.shortages import Shortage
from ebb.report.summary import summarise
from harness import builders as b
from harness.cases.days import DAY, MONDAY, at, disruption, dry, on, record_of, span, written

WEB = "Deployment/default/web"
# Users have this text in their clusters. Do not change it.
VERSION_1 = """\
{"version":1,"latest":{"at":1772582400.0,"nodes":4,"hourlyCost":8.0,"prices":{"source":"metrics",\
"currency":"USD"},"units":100.0},"covered":[[1772409600.0,1772582400.0]],"counted":{"0a1b2c3d4e":\
1772500000},"forgottenUntil":1772400000.999,"short":{"Deployment/default/web":["karpenter",3]},\
"agedOut":{"pods/ebb-loop":5.0},"keptFrom":1772400000.0,"earlierEvictions":6}
{"first":1772409600.0,"last":1772496000.0,"prices":{"source":"metrics","currency":"USD"},\
"isDryRun":true,"turn":1,"seconds":86400.0,"nodeHours":120.0,"cost":240.0,"estimatedCost":24.0,\
"plainCost":200.0,"cpuHours":1200.0,"gibHours":9600.0,"kinds":{"9f8e7d6c5b":[120.0,200.0]}}
{"first":1772496000.0,"last":1772582400.0,"prices":{"source":"node-types","currency":"EUR",\
"digest":"1234567890"},"turn":1,"seconds":86400.0,"cost":192.0,"nodes":{"replaced":2},\
"disruptions":{"Deployment/default/web":{"ebb-loop":[2,0.0],"karpenter":[1,31.5]}}}"""


def test_a_record_of_version_1_opens_whole():
    record = read_record(VERSION_1, at(2))
    assert (record.text().replace("1772500000.0", "1772500000"), record.head.damaged_at) == (
        VERSION_1,
        0,
    )
    assert (record.loop_evictions, record.totals()["cost/EUR"]) == (7, 192)
    before = summarise(record, at(2), 7 * DAY).comparison.before
    assert before.unit_cost.amount == pytest.approx(730 * 200 / (1200 + 9600 / 8))


def test_a_newer_record_is_not_touched():
    with pytest.raises(NewerRecord, match="version 2"):
        read_record('{"version":2,"latest":[]}\n[1]', at(0))


@pytest.mark.parametrize(
    ("text", "costs"),
    [
        pytest.param(VERSION_1[:-20], [240], id="cut off"),
        pytest.param(VERSION_1[20:], [240, 192], id="no head"),
        pytest.param(VERSION_1.partition("\n")[2], [240, 192], id="head deleted"),
        pytest.param(VERSION_1.replace("240.0", "-1"), [192], id="a negative cost"),
        pytest.param("[" * 10_000, [], id="nothing of use"),
    ],
)
def test_damage_costs_only_the_lines_that_it_touches_and_is_reported(text, costs):
    record = read_record(read_record(text, at(2)).text(), at(2))
    assert [day.cost for day in record.days] == costs
    assert "record-damaged" in b.codes(summarise(record, at(2), 7 * DAY).warnings)


def test_without_its_head_a_record_still_takes_nothing_twice():
    record = read_record(VERSION_1[20:], at(2))
    again = written(record, [span(at(1.5), at(2))], [disruption(1, at(1.5), Cause.LOOP)])
    assert (again.totals()["seconds"], again.loop_evictions) == (2 * DAY, 2)


@pytest.mark.parametrize(
    ("writes", "seconds"),
    [
        pytest.param([(0, 10), (10, 20)], 20, id="one replica"),
        pytest.param([(0, 10), (0, 10)], 10, id="the answer to a write was lost"),
        pytest.param([(0, 10), (3, 14), (10, 20)], 20, id="two replicas"),
        pytest.param([(0, 5), (15, 20), (5, 18)], 20, id="an old replica writes last"),
        pytest.param([(0, 5), (15, 20)], 10, id="a gap is not filled"),
    ],
)
def test_each_moment_counts_once(writes, seconds):
    record = DailyRecord()
    for start, end in ((MONDAY + start, MONDAY + end) for start, end in writes):
        short = [Shortage(WEB, Cause.KARPENTER, start, end)]
        events = [
            disruption("pod", MONDAY + 1, Cause.KARPENTER),
            disruption("node", end, NodeChange.ADDED),
        ]
        record = written(record, [span(start, end, cost=3600, short=short)], events)
    assert record.totals() == pytest.approx(
        {
            **dict.fromkeys(["seconds", "cost/USD", "short/karpenter"], seconds),
            **dict.fromkeys(["pods/karpenter", "nodes/added"], 1),
        }
    )


def test_a_day_is_split_at_midnight_and_where_ebb_is_turned_on_or_off():
    record = record_of(dry(0.5, 1.25), on(1.25, 1.5), dry(1.5, 1.75), on(1.75, 2))
    assert [(day.is_dry_run, day.seconds / DAY, day.cost) for day in record.days] == [
        (True, 0.5, 120),
        *[(is_dry_run, 0.25, 60) for is_dry_run in (True, False, True, False)],
    ]


def test_a_burst_that_overflows_the_memory_of_events_is_not_counted_twice():
    events = [disruption(index, at(0) + index / 7, Cause.NODE_LOST) for index in range(5000)]
    record = written(written(DailyRecord(), events=events), events=events)
    assert (record.totals()["pods/node-lost"], len(record.head.counted) <= 1000) == (5000, True)


def test_old_days_go_but_the_baseline_and_the_totals_stay():
    record = record_of(dry(0, 30), *(on(day, day + 10, cost=8) for day in range(30, 400, 10)))
    assert len(record.days) == 8 + KEPT_DAYS
    assert record.totals()["seconds"] == 400 * DAY
    year = summarise(record, at(400), 365 * DAY)
    assert (year.comparison.saved, year.comparison.before.last) == (pytest.approx(0.2), at(30))
    assert (year.start, b.codes(year.warnings)) == (at(400 - KEPT_DAYS), ["record-shorter"])


def test_thousands_of_long_names_cost_names_and_no_sum():
    record = DailyRecord()
    for day in range(12):
        names = [f"StatefulSet/{'n' * 63}/{day:0>200}-{index}" for index in range(2000)]
        events = [disruption(name, at(day + 0.5), Cause.KARPENTER, name) for name in names]
        short = [Shortage(names[-1], Cause.KARPENTER, at(day), at(day) + 60)]
        record.head.short = dict.fromkeys(names, ("karpenter", 1))
        record = written(record, [span(at(day), at(day + 1), short=short)], events)
        assert len(record.text().encode()) <= MOST_BYTES
    summary = summarise(record, at(12), 12 * DAY)
    assert (summary.total.pods, b.codes(summary.warnings)) == (24_000, ["names-left-out"])
    assert [each.total.seconds for each in summary.workloads[:13]] == [60] * 12 + [0]


def test_a_controller_that_starts_again_and_again_leaves_a_small_record():
    record = record_of(
        *((dry if index % 2 else on)(index / 500, (index + 0.5) / 500) for index in range(400))
    )
    assert (len(record.days), len(record.head.covered)) == (130, 50)
    assert record.totals()["seconds"] == pytest.approx(0.4 * DAY)
