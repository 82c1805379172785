"""`ebb check` says each kind of finding once, and puts first what costs most."""

import json

from harness import builders as b
from harness.cases.blocked import DO_NOT_DISRUPT, annotated
from harness.lint import pdb, web


def pinned(name, places):
    return annotated(b.workload(name, places), DO_NOT_DISRUPT)


ANCHOR = {"nodeSelector": {b.HOST: "n0"}}
CLUSTER = [
    [b.node("n0", cpu="64"), b.node("n1"), b.node("n2", cpu="16"), b.node("n3", cpu="8")],
    [b.workload(f"idle-{i}", "n0", spreads=[b.spread("typo")], **ANCHOR) for i in range(8)],
    pinned("cheap", "n1"),
    pinned("dear", "n2"),
    pinned("one", "n3"),
    pinned("two", "n3"),
]


def test_the_money_is_that_of_the_plan(ebb):
    plan = ebb(CLUSTER, "plan", "-ojson")
    want = {
        each["workload"]: (each["step"], plan["steps"][each["step"] - 1]["saving"], each["alone"])
        for each in plan["blockers"]
        if each["step"]
    }
    findings = ebb(CLUSTER, "check", "-ojson")["findings"]
    assert {f["workload"]: (f["step"], f["saving"], f["alone"]) for f in findings[:4]} == want
    assert [finding["code"] for finding in findings[4:]] == ["rule-does-nothing"] * 8


def test_costly_notes_stand_above_one_group_of_warnings(ebb):
    said = ebb(CLUSTER, "check")
    assert [" ".join(line.split()) for line in said.splitlines()[:6]] == [
        "info pins-node 4 workloads",
        "420 USD a month step 1 opted-out Deployment/default/dear",
        "234 USD a month step 2 opted-out Deployment/default/one",
        "with the above step 2 opted-out Deployment/default/two",
        "140 USD a month step 3 opted-out Deployment/default/cheap",
        "warning rule-does-nothing 8 workloads",
    ]
    assert all(f"Deployment/default/idle-{index}" in said for index in range(8))
    assert said.count("its spread") == 1


def test_an_error_stands_above_the_money(ebb):
    broken = b.workload("crowded", "n0 n0", apart=[b.term("crowded")])
    assert ebb([CLUSTER, broken], "check").startswith("error    anti-affinity-broken")


def test_wide_and_sarif_have_every_finding(ebb):
    wide = ebb(CLUSTER, "check", "-owide")
    assert (wide.count("its spread"), wide.count("USD a month")) == (8, 4)
    assert len(json.loads(ebb(CLUSTER, "check", "-osarif"))["runs"][0]["results"]) == 12


def test_findings_in_manifests_are_grouped_with_their_lines(ebb):
    parts = [[web(1, name), pdb(name, name, minAvailable=1)] for name in ("api", "db", "web")]
    said, wide = ebb(parts, "check"), ebb(parts, "check", "-owide")
    assert (said.count("drains hang"), said.count("cluster.json:1")) == (1, 3)
    assert wide.count("drains hang") == 3
