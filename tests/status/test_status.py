"""What `ebb status` makes of an install, and how the replicas' counts add up."""

import pytest

from ebb.cli.commands.status.report import print_status
from ebb.controller.telemetry.record import Record, ReplicaRecord, record_in, with_news
from ebb.model.markers import EMPTIED
from ebb.model.settings import Settings
from ebb.report.causes import Cause
from ebb.report.record import DailyRecord
from ebb.status.diagnosis import diagnose
from ebb.status.install import Install
from ebb.status.probe import ProbeAnswer
from harness import builders as b
from harness.cases.days import disruption, written

WEB = b.workload("web", "a1 a1 b1", annotations=b.ENABLED)
LEADER = "host_1"
SILENT = {"record": None, "answer": None, "why_not_probed": "forbidden"}


def own(mode="admission", *flags, heard=b.NOW, **fields):
    return ReplicaRecord("1", mode, flags, heard=heard, **fields)


def chart(*arguments):
    container = {"args": ["run", "--webhook-service=kube-ebb/kube-ebb", *arguments]}
    spec = {"replicas": 2, "template": {"spec": {"containers": [container]}}}
    return {"metadata": {"name": "kube-ebb", "namespace": "kube-ebb"}, "spec": spec}


def found(parts=WEB, nodes=None, **changes):
    healthy = {
        "deployment": None,
        "webhook": {"webhooks": []},
        "lease": {"spec": {}},
        "record": Record(replicas={LEADER: own()}),
        "leader": LEADER,
        "answer": ProbeAnswer(LEADER, True, ()),
        "events": [],
        "cluster": b.cluster(nodes or b.nodes("a1 b1"), parts),
    }
    return diagnose(Install("kube-system", **healthy | changes), b.NOW, Settings())


def last_seen(**ages):
    last = {count: b.NOW - age for count, age in ages.items()}
    return SILENT | {"record": Record(last=last, replicas={LEADER: own()})}


def standing(*flags, **fields):
    record = Record(replicas={LEADER: own("standing", *flags, **fields)})
    return {"webhook": None, "answer": None, "record": record}


def failing(age):
    last = {"misses": b.NOW - age}
    return {"record": Record(last=last, failures_in_a_row=3, replicas={LEADER: own()})}


PLAIN = {"parts": b.workload("web", "a1")}
ALONE = {"leader": None, "lease": None}
VERDICTS = {
    "healthy": ({}, True),
    "between leaders": ({"leader": None}, True),
    "killed": ({"leader": None, "answer": None}, "not-running"),
    "behind a firewall": ({"answer": None}, "webhook-not-reached"),
    "registration deleted": ({"answer": None, "webhook": None}, "webhook-not-reached"),
    "stale": ({"answer": ProbeAnswer(LEADER, False, ())}, "cache-stale"),
    "dry run": ({"answer": ProbeAnswer(LEADER, True, ("--dry-run",))}, "dry-run"),
    "nothing opted in": (PLAIN, "not-opted-in"),
    "all workloads": (PLAIN | {"answer": ProbeAnswer(LEADER, True, ("--all-workloads",))}, True),
    "keeps missing": (failing(60), "keeps-failing"),
    "missed yesterday": (failing(86400), True),
    "may not probe": ({"answer": None, "why_not_probed": "forbidden"}, None),
    "standing": (standing(), True),
    "standing, stale": (standing(has_cache=False), "cache-stale"),
    "standing, killed": (standing() | {"leader": None}, "not-running"),
    "no Lease": (standing("--no-leader-elect") | ALONE, True),
    "no Lease, silent": (standing("--no-leader-elect", heard=0) | ALONE, "not-running"),
    "may not probe, with hits": (last_seen(unreviewed=9, hits=1), True),
    "may not probe, uncalled": (last_seen(hits=9, unreviewed=1), "webhook-not-reached"),
    "no record, flags unknown": (SILENT | PLAIN, None),
    "no record, from the chart": (SILENT | PLAIN | {"deployment": chart()}, "not-opted-in"),
    "chart whose pods never start": (SILENT | ALONE | {"deployment": chart()}, "not-running"),
}


@pytest.mark.parametrize(("changes", "want"), VERDICTS.values(), ids=VERDICTS)
def test_the_verdict(changes, want):
    status = found(**changes)
    expected = (False, [want]) if isinstance(want, str) else (want, [])
    assert (status.is_steering, [problem.code for problem in status.problems]) == expected


def test_the_charts_pods_are_the_replicas():
    pods = b.workload("kube-ebb", "a1 b1", ns="kube-ebb")
    leader = "kube-ebb-r1-1_0a"
    status = found(
        [WEB, pods], deployment=chart(), leader=leader, answer=ProbeAnswer(leader, True, ())
    )
    assert [(each.node, each.is_leader) for each in status.replicas] == [
        ("a1", False),
        ("b1", True),
    ]
    assert status.workloads == 1


def test_what_holds_an_ebbing_node_and_what_is_moving():
    keep = {"karpenter.sh/do-not-disrupt": "true"}
    parts = [
        b.ebbing_state("a1", "c1"),
        b.detach(b.copied(WEB), "web-r1-2", until=b.OLD),
        b.autoscaler("web", 1),
        b.workload("least", "a1", annotations=b.ENABLED),
        b.autoscaler("least", 1),
        b.workload("fixed", "a1", annotations=b.ENABLED),
        b.workload("plain", "a1"),
        b.pod("kept", "a1", annotations=keep),
    ]
    status = found(parts, b.nodes("a1 b1 c1"))
    held, empty = status.ebbing
    assert "do-not-disrupt" in held.holds[0].message
    lasting_first = ["not-opted-in", "no-hpa", "at-minimum", "awaits-scale-down"]
    assert (held.pods, [hold.code for hold in held.holds[1:]]) == (6, lasting_first)
    assert [hold.code for hold in empty.holds] == ["awaits-removal"]
    assert [(move.pod, move.state) for move in status.moves] == [("default/web-r1-2", "lent")]
    assert [warning.code for warning in status.warnings] == ["move-overdue"]


@pytest.mark.parametrize(
    ("disruption", "want"),
    [
        ({"consolidationPolicy": "WhenEmpty"}, []),
        ({"consolidateAfter": "Never"}, ["pool-never-shrinks"]),
        ({"budgets": [{"nodes": "0"}]}, ["pool-never-shrinks"]),
        ({}, ["pool-repacks"]),
        ({"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}, []),
    ],
)
def test_a_node_pool_that_defeats_ebb_is_named_once(disruption, want):
    status = found([WEB, b.node_pool(**disruption)], [*map(b.karpenter_node, ("a1", "b1"))])
    assert [warning.code for warning in status.warnings] == want
    assert all("general" in warning.message for warning in status.warnings)


def test_opt_ins_that_do_nothing():
    parts = [
        b.workload("typo", "a1", annotations={"kube-ebb.io/enabled": "yes"}),
        b.workload("dns", "a1", ns="kube-system", annotations=b.ENABLED),
        b.controller("StatefulSet", "db", 0, {"app": "db"}, b.pod_spec(), annotations=b.ENABLED),
    ]
    assert sorted(name for warning in found([WEB, parts]).warnings for name in warning.objects) == [
        "Deployment/default/typo",
        "Deployment/kube-system/dns",
        "StatefulSet/default/db",
    ]


def test_a_large_cluster_fits_one_screen(capsys):
    names = [f"a{index}" for index in range(40)]
    parts = [b.workload(f"w{index}", " ".join(names), annotations=b.ENABLED) for index in range(9)]
    print_status("table", found([parts, b.ebbing_state(*names)], b.nodes(" ".join(names))), b.NOW)
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines) <= 40, max(map(len, lines)) <= 100) == (True, True)
    assert "and 35 more" in lines[-1]


def test_counts_add_up_over_replicas_and_a_repeated_write_adds_nothing():
    record = Record()
    for name, hits, is_leaving in (
        ("a", 2, False),
        ("a", 2, False),
        ("b", 3, False),
        ("a", 4, True),
    ):
        record = with_news(record, name, own(counts={"hits": hits}), {}, is_leaving)
    assert (record.counts, list(record.replicas)) == ({"hits": 7}, ["b"])


def test_killed_replicas_do_not_pile_up_and_a_forgotten_one_is_not_counted_twice():
    record = Record()
    for index in range(100):
        record = with_news(record, str(index), own(heard=index, counts={"misses": 1}), {}, False)
    record = with_news(record, "0", own(counts={"misses": 2}), {"misses": 1}, False)
    assert (record.counts["misses"], record.failures_in_a_row) == (101, 101)
    assert len(record.replicas) == 21
    assert with_news(record, "new", own(counts={"hits": 1}), {}, False).failures_in_a_row == 0


@pytest.mark.parametrize("data", [{"ebbing": "{}"}, {"status": "{"}, {"status": '{"counts": 3}'}])
def test_a_config_map_without_a_readable_record(data):
    assert record_in({"data": data}) is None


def test_a_drained_node_is_shown_until_it_goes_or_fills_again(capsys):
    mark = {EMPTIED: "2026-01-01T00:00:00Z"}
    nodes = [b.node("a1"), b.node("b1", annotations=mark), b.node("c1", annotations=mark)]
    print_status("table", found(nodes=nodes), b.NOW)
    assert "Drained    c1: empty, and waiting" in capsys.readouterr().out


def test_the_share_that_opted_in_is_a_lower_bound_without_the_flags(capsys):
    for changes, is_bound in (({}, False), ({"record": None, "answer": None}, True)):
        print_status("table", found(**PLAIN, **changes), b.NOW)
        assert ("(more if ebb runs with" in capsys.readouterr().out) is is_bound


def test_the_loops_evictions_come_from_the_daily_record(capsys):
    days = written(DailyRecord(), events=[disruption(key, b.NOW, Cause.LOOP) for key in "ab"])
    days.head.earlier_evictions = 5
    # A leader that is killed in mid-drain has not counted that drain's evictions.
    record = Record(counts={"evictions": 6}, replicas={LEADER: own()})
    print_status("table", found(record=record, days=days), b.NOW)
    assert "7 pods evicted by the loops\n             5 of those pods" in capsys.readouterr().out
