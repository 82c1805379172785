"""The simulated controllers, scheduler and autoscaler, on cases that are worked out by hand."""

from collections import Counter

import pytest

from ebb.autoscalers.node_types import NodeType
from ebb.autoscalers.rules import Consolidation
from ebb.scheduling.profile import SchedulerProfile
from ebb.simulation.setup import HOUR
from harness import builders as b
from harness.simulated import at_hour, daemon_set, places, play

_, UNDERUSED, POSSIBLE = Consolidation
GIB = 2**30


def test_an_empty_node_is_paid_for_until_the_delay_is_over():
    parts = [b.nodes("n1 n2"), b.workload("web", "n1 n2", cpu="3")]
    figures, cluster = play(parts, at_hour(1, web=1), hours=3, removal_delay=1800)
    assert (figures.node_hours, figures.node_hours_bound, len(cluster.nodes)) == (4.5, 4.5, 1)
    assert figures.cost == pytest.approx(4.5 * (4 * 0.032 + 16 * 0.004))


def test_pods_wait_for_a_new_node_which_costs_from_its_launch():
    parts = [b.nodes("n1"), b.workload("web", "n1", cpu="3")]
    figures, cluster = play(parts, at_hour(1, web=3), start_up=120)
    assert (figures.node_hours, figures.pending_pod_minutes) == pytest.approx((4, 4))
    assert sorted(cluster.nodes) == places(cluster, "web")


def test_daemon_sets_take_room_on_new_nodes_and_in_the_bound():
    parts = [b.nodes("n1"), daemon_set("agent", "n1", "2"), b.workload("web", "n1 n1", cpu="1")]
    figures, cluster = play(parts, at_hour(1, web=6))
    assert (figures.node_hours, figures.node_hours_bound) == pytest.approx((4, 4))
    assert places(cluster, "agent") == sorted(cluster.nodes)


def test_the_warm_up_is_not_counted():
    parts = [b.nodes("n1"), b.workload("web", "n1", cpu="3")]
    figures, _ = play(parts, at_hour(0.5, web=2), hours=1, warm_up=HOUR)
    assert (figures.node_hours, figures.pending_pod_minutes) == pytest.approx((2, 0))


@pytest.mark.parametrize(("strategy", "want"), [("LeastAllocated", "n2"), ("MostAllocated", "n1")])
def test_the_scheduler_scores_as_it_is_configured(strategy, want):
    others = [b.workload("x", "n1", cpu="2"), b.workload("y", "n2", cpu="1")]
    parts = [b.nodes("n1 n2"), others, b.deployment("web", 0)]
    schedulers = {"default-scheduler": SchedulerProfile(strategy=strategy)}
    assert places(play(parts, at_hour(1, web=1), schedulers=schedulers)[1], "web") == [want]


@pytest.mark.parametrize(
    ("settings", "pod", "evictions"),
    [
        pytest.param({}, {"cpu": "1"}, 0, id="when empty never evicts"),
        pytest.param({"consolidation": UNDERUSED}, {"cpu": "1"}, 1, id="underused"),
        pytest.param({"consolidation": UNDERUSED, "threshold": 0.2}, {"cpu": "1"}, 0, id="above"),
        pytest.param({"consolidation": POSSIBLE, "threshold": 0.2}, {"cpu": "1"}, 1, id="possible"),
        pytest.param({"consolidation": POSSIBLE}, {"cpu": "3"}, 0, id="no room"),
        pytest.param({"consolidation": POSSIBLE}, {"apart": [b.term("web")]}, 0, id="a rule"),
    ],
)
def test_consolidation(settings, pod, evictions):
    figures, cluster = play([b.nodes("n1 n2"), b.workload("web", "n1 n2", **pod)], **settings)
    assert (figures.evictions, len(cluster.nodes)) == (evictions, 2 - evictions)
    assert set(places(cluster, "web")) == set(cluster.nodes)


@pytest.mark.parametrize(("mode", "left"), [(UNDERUSED, 1), (POSSIBLE, 2)])
@pytest.mark.parametrize("key", [b.ZONE, b.HOST])
def test_only_karpenter_takes_a_soft_spread_for_a_hard_one(key, mode, left):
    web = b.workload("web", "a1 b1", spreads=[b.spread("web", key, hard=False)])
    _, cluster = play([b.nodes("a1 b1"), web], consolidation=mode)
    assert len(cluster.nodes) == left


@pytest.mark.parametrize("mode", [UNDERUSED, POSSIBLE])
def test_a_hard_spread_keeps_a_zones_last_node(mode):
    web = b.workload("web", "a1 b1", spreads=[b.spread("web")])
    figures, _ = play([b.nodes("a1 b1"), web], consolidation=mode)
    assert figures.evictions == 0


@pytest.mark.parametrize(("mode", "minutes"), [(POSSIBLE, 10), (UNDERUSED, 15)])
def test_only_cluster_autoscaler_removes_nothing_soon_after_a_launch(mode, minutes):
    parts = [b.node("n1"), b.node("n2", cpu="1"), b.workload("web", "n1", cpu="3")]
    figures, _ = play(parts, at_hour(5 / 60, web=2), consolidation=mode, hours=1)
    assert figures.node_hours == pytest.approx((60 + 55 + minutes) / 60)


def test_the_autoscaler_respects_opt_outs_and_budgets():
    keep = {"karpenter.sh/do-not-disrupt": "true"}
    parts = [
        [b.node("n1", annotations=keep), b.nodes("n2 n3")],
        b.workload("kept", [b.at("n2", annotations=keep)]),
        [b.workload("db", "n3"), b.budget("db", "db", minAvailable=1)],
    ]
    figures, _ = play(parts, consolidation=POSSIBLE)
    assert (figures.evictions, figures.node_hours) == pytest.approx((0, 6))


def test_a_large_node_gives_way_to_a_cheaper_one():
    types = [
        NodeType("small", 1, {"cpu": 1000, "memory": 4 * GIB, "pods": 110}),
        NodeType("large", 4, {"cpu": 4000, "memory": 16 * GIB, "pods": 110}),
    ]
    parts = [b.nodes("n1"), b.workload("web", "n1")]
    figures, cluster = play(parts, types=types, consolidation=POSSIBLE, start_up=300)
    assert [node.allocatable["cpu"] for node in cluster.nodes.values()] == [1000]
    assert figures.cost == pytest.approx(4 * 15 / 60 + 1 * 110 / 60)


def test_a_rollout_replaces_every_pod_and_keeps_its_spread():
    rule = b.spread("web", matchLabelKeys=["pod-template-hash"])
    parts = [b.nodes("a1 b1 c1"), b.workload("web", "a1 a1 b1 b1 c1 c1", spreads=[rule])]
    figures, cluster = play(parts, at_hour(1, rollouts=["web"]), policy="ebb")
    assert Counter(places(cluster, "web")) == {"a1": 2, "b1": 2, "c1": 2}
    assert all(pod.created > b.NOW for pod in cluster.pods.values())
    assert (len(cluster.refs("ReplicaSet")), figures.evictions) == (1, 0)


@pytest.mark.parametrize(("surge", "unavailable"), [(0, 1), (0, "10%"), (1, 0)])
def test_a_rollout_follows_its_strategy(surge, unavailable):
    web = b.workload("web", "n1 n1 n1 n1", cpu="1", strategy=b.rolling(surge, unavailable))
    figures, cluster = play([b.node("n1", cpu="4"), web], at_hour(1, rollouts=["web"]))
    assert all(pod.created > b.NOW for pod in cluster.pods.values())
    assert (figures.node_hours > 2.001) == bool(surge)


def test_a_pod_that_no_node_holds_waits_and_buys_nothing():
    parts = [b.nodes("n1"), b.workload("web", "n1"), b.deployment("huge", 0, cpu="64")]
    figures, _ = play(parts, at_hour(1, huge=1))
    assert (figures.node_hours, figures.node_hours_bound) == pytest.approx((2, 2))
    assert figures.pending_pod_minutes == pytest.approx(60)
