"""The sample that stands for a large cluster in a first answer."""

from collections import Counter

import pytest

from ebb.autoscalers.catalogue import Catalog
from ebb.model.node_kinds import pool_name
from ebb.model.node_usage import must_move
from ebb.model.policies import Hpa, Pdb
from ebb.simulation.first_answer import coarse, is_quick_in_full, small_enough
from ebb.simulation.observed import Observed, as_if_stock
from ebb.simulation.run import Simulation
from ebb.simulation.sample.cluster import sample_of
from ebb.simulation.setup import DAY, HOUR, Setup
from harness import builders as b
from harness.cases.company import company
from harness.commands import answer_for
from harness.simulated import deployment

NODES = [f"{zone}{index}" for index in range(20) for zone in "abc"]


def observed(parts, history=None):
    cluster = as_if_stock(b.cluster(parts), b.NOW)
    return Observed(cluster, b.NOW, Catalog(cluster.nodes.values()), history)


def used_by_pool(cluster):
    requested, room = Counter(), Counter()
    for name, node in cluster.nodes.items():
        requested[pool_name(node)] += cluster.requested[name][0]
        room[pool_name(node)] += node.allocatable["cpu"]
    return {pool: requested[pool] / room[pool] for pool in room}


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_is_as_full_as_the_cluster_and_costs_as_much(seed):
    whole = observed(company(240, seed))
    sample = sample_of(whole, 0.25, Setup())
    assert 55 <= len(sample.cluster.nodes) <= 65
    assert used_by_pool(sample.cluster) == pytest.approx(used_by_pool(whole.cluster), abs=0.04)
    setup = Setup(warm_up=0, duration=60, step=60)
    costs = [
        Simulation(each.case(setup, 0)._replace(changes=[]), "stock", setup).run().cost_by_pool
        for each in (sample, whole)
    ]
    assert costs[0] == pytest.approx(costs[1], rel=0.03)


def test_a_large_workload_shrinks_with_its_hpa_its_history_and_its_pdb():
    parts = [
        b.nodes(" ".join(NODES)),
        b.workload("web", NODES * 2, spreads=[b.spread("web")]),
        b.autoscaler("web", 40, 200),
        b.budget("web", "web", minAvailable=120),
    ]
    history = {deployment("web"): [(0, 120), (HOUR, 80)]}
    sample = sample_of(observed(parts, history), 0.25, Setup())
    cluster = sample.cluster
    zones = Counter(cluster.nodes[pod.node_name].zone for pod in cluster.pods.values())
    assert zones == {"a": 10, "b": 10, "c": 10}
    assert {workload.replicas for workload in cluster.workloads.values()} == {30}
    [hpa], [pdb] = cluster.every(Hpa), cluster.every(Pdb)
    assert (hpa.min_replicas, hpa.max_replicas, pdb.min_available) == (10, 50, 30)
    assert sample.history == {deployment("web"): [(0, 30), (HOUR, 20)]}
    assert sample.scale.pods == 4


def test_pods_that_are_tied_to_their_nodes_keep_them():
    parts = [b.nodes(" ".join(NODES))]
    parts += (b.workload(f"db-{node}", node, nodeSelector={b.HOST: node}) for node in NODES)
    cluster = sample_of(observed(parts), 0.25, Setup()).cluster
    assert sorted(pod.node_name for pod in cluster.pods.values()) == sorted(cluster.nodes)


def test_a_pod_whose_companion_was_left_out_does_not_wait_for_ever():
    parts = [b.nodes(" ".join(NODES))]
    for index, node in enumerate(NODES):
        parts += b.workload(f"cache-{index}", node, cpu=f"{100 + index}m")
        parts += b.workload(f"web-{index}", node, near=[b.term(f"cache-{index}")])
    cluster = sample_of(observed(parts), 0.25, Setup()).cluster
    assert sum(map(must_move, cluster.pods.values())) > 15
    assert not cluster.pods_by_node[""]


def test_the_size_of_the_job_decides_how_it_is_played():
    tiny = [b.nodes("n1 n2"), b.workload("web", "n1 n2")]
    assert is_quick_in_full(observed(tiny), Setup())
    assert not is_quick_in_full(observed([tiny, b.autoscaler("web", 1, 1000)]), Setup())
    middling = observed(company(30))
    assert small_enough(middling, Setup()) is middling
    assert is_quick_in_full(middling, Setup(warm_up=0, duration=HOUR))
    setups = Setup(), Setup(warm_up=0, duration=7 * DAY), Setup(warm_up=0, duration=6 * HOUR)
    assert [coarse(setup, keeps_step=False).step for setup in setups] == [1800, 3600, 300]
    assert coarse(Setup(), keeps_step=True).step == 300


def test_a_first_answer_says_that_it_is_one_and_opens_with_the_whole_cost():
    parts, brief = company(80), ("--jobs=1", "--warm-up=0", "--duration=4h", "--policy=stock")
    first = answer_for(parts, "simulate", *brief)[1]
    full = answer_for(parts, "simulate", *brief, "--seeds=1", "--step=4h")[1]
    assert (first["firstAnswer"]["sampledNodes"] < 60, full["firstAnswer"]) == (True, None)
    assert first["currentMonthlyCost"] == full["currentMonthlyCost"]
    assert {each["today"]["monthlyCost"] for each in first["pools"]} == {None}
