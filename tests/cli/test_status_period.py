"""The table, the JSON, the page and the metrics show the same figures."""

import json
import re

import pytest
from msgspec.structs import replace

from ebb.cli.commands.status.period_page import write_period_page
from ebb.cli.commands.status.period_report import print_period
from ebb.controller.telemetry.daily_metrics import DailyMetrics
from ebb.report.causes import Cause, NodeChange
from ebb.report.record import DailyRecord
from ebb.report.shortages import Shortage
from ebb.report.summary import summarise
from harness import builders as b
from harness.cases.days import DAY, LISTED, at, disruption, dry, on, record_of, span, written
from harness.clock import SimulatedClock
from harness.commands import run_ebb

MARKUP = "Thing/default/<b>x</b>\x1b[2J"


def week():
    events = [
        *(disruption(n, at(12), Cause.LOOP, f"Deployment/shop/app-{n}") for n in range(30)),
        disruption("odd", at(12), Cause.KARPENTER, MARKUP),
        disruption("web", at(12), Cause.KARPENTER),
        disruption("node", at(12), NodeChange.REPLACED),
    ]
    short = [Shortage("Deployment/default/web", Cause.KARPENTER, at(12), at(12) + 42)]
    record = record_of(dry(0, 7), on(7, 10, cost=8))
    return written(record, [span(at(11), at(14), cost=8, short=short)], events)


def printed(capsys, form, record, now=14):
    print_period(form, summarise(record, at(now), 7 * DAY))
    return capsys.readouterr().out


def test_every_output_has_the_same_figures(capsys, tmp_path):
    write_period_page(tmp_path / "page.html", summarise(week(), at(14), 7 * DAY))
    page, table = (tmp_path / "page.html").read_text(), printed(capsys, "table", week())
    assert table.startswith("The 5 nodes cost 5,840 USD a month now.\n")
    for said in (
        "the nodes cost 1,152.00 USD in the 6d that ebb observed",
        "A unit costs 20.0% less",
        "73.00 USD per unit-month",
        "32 pods were disrupted, and workloads were short for 42.0 seconds",
        "ebb had replaced 1",
    ):
        assert (said in table.replace("\n", " "), said in page) == (True, True), said
    assert re.search(r"\nThu 2026-03-12 +0s( +-){5}\n", table)
    assert re.search(r"\nAll others +17 ", table)
    assert ("<b>x" in page, "&lt;b&gt;x" in page, "\x1b" in page + table) == (False, True, False)
    assert not re.search(r"https?:|<script", page)

    found = json.loads(printed(capsys, "json", week()))
    assert (found["cost"], found["unitCost"]["saved"]) == (
        [{"amount": 1152, "currency": "USD"}],
        0.2,
    )
    whole = found["disruptions"]
    for parts in (found["days"], whole["workloads"], whole["causes"].values()):
        assert sum(part["pods"] for part in parts) == whole["pods"] == 32
        assert sum(part["secondsShort"] or 0 for part in parts) == whole["secondsShort"] == 42

    clock = SimulatedClock()
    clock.elapsed, metrics = at(14) - b.NOW, DailyMetrics(clock)
    assert not any(family.samples for family in metrics.collect())
    metrics.record = week()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in metrics.collect()
        for sample in family.samples
    }
    want = {
        ("ebb_monthly_cost", "USD", "node-types"): 5840,
        ("ebb_monthly_unit_cost", "before", "USD", "node-types"): 73,
        ("ebb_saved_ratio",): 0.2,
        ("ebb_node_cost_total", "USD"): 7 * 240 + 1152,
        ("ebb_disruptions_total", "ebb-loop"): 30,
        ("ebb_workload_short_seconds", "Deployment", "default", "web"): 42,
    }
    assert {key: samples[key] for key in want} == pytest.approx(want)


@pytest.mark.parametrize(
    ("record", "said"),
    [
        pytest.param(DailyRecord(), "This cluster has no record", id="no record"),
        pytest.param(record_of(on(7, 13)), "when ebb last saw the cluster", id="stopped"),
        pytest.param(record_of(on(7, 14)), "No saving is claimed: no dry run", id="no baseline"),
        pytest.param(
            record_of(dry(7, 10), on(10, 14, prices=replace(LISTED, currency="EUR"))),
            "cost 720.00 USD and 960.00 EUR",
            id="currencies are not added up",
        ),
    ],
)
def test_what_it_says_when_it_cannot_say_all(capsys, tmp_path, record, said):
    write_period_page(tmp_path / "page.html", summarise(record, at(14), 7 * DAY))
    assert said in printed(capsys, "table", record)
    assert said in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("since", ["7", "0d", "-1d", "week", ""])
def test_a_bad_period_is_refused_before_any_cluster_is_asked(since):
    done = run_ebb("status", f"--since={since}")
    assert (done.returncode, "--since takes a span above 0, such as 7d" in done.stderr) == (2, True)
