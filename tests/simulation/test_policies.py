"""What each policy does, and what holds for all of them."""

import pytest

from ebb.autoscalers.rules import Consolidation
from ebb.inputs.files.scenario import built_in_scenarios
from ebb.model.markers import EBBING_TAINT
from ebb.simulation.comparison import Comparison
from ebb.simulation.policies.registry import POLICIES
from ebb.simulation.run import Figures, RunResult, Simulation
from ebb.simulation.setup import HOUR, Setup
from harness import builders as b
from harness.simulated import at_hour, places, play, shrunk

EBB = [name for name, policy in POLICIES.items() if policy.is_ebb]
COARSE = {"warm_up": 0, "step": 2 * HOUR}


def doubled_up_in_a(**settings):
    """Stock takes both pods of zone a, since they share a node."""
    web = b.workload("web", "a1 a1 b1 b2 c1 c2", spreads=[b.spread("web")], **settings)
    return [b.nodes("a1 b1 b2 c1 c2"), web, b.workload("fixed", "a1 b1 b2 c1 c2")]


def test_stock_empties_a_zone_and_the_meter_sees_it():
    figures, cluster = play(doubled_up_in_a(), at_hour(1.5, web=4))
    assert places(cluster, "web") == ["b1", "b2", "c1", "c2"]
    assert (figures.over_skew_share, figures.zone_empty_share) == pytest.approx((0.25, 0.25))
    assert (figures.scale_downs_over_skew_share, figures.api_writes) == (1, 0)


@pytest.mark.parametrize(
    ("policy", "evictions", "writes"),
    [("zone-counter", 0, 11), ("descheduler", 1, 1), ("ebb", 0, 3), ("ebb-standing", 0, 12)],
)
def test_these_keep_the_spread_at_their_own_price(policy, evictions, writes):
    figures, cluster = play(doubled_up_in_a(), at_hour(1, web=4), policy=policy)
    assert {node[0] for node in places(cluster, "web")} == {"a", "b", "c"}
    assert (figures.over_skew_share, figures.evictions, figures.api_writes) == (
        0,
        evictions,
        writes,
    )


def test_each_seed_breaks_stocks_ties_in_its_own_way():
    parts = [b.nodes("n1 n2 n3"), b.workload("web", "n1 n2 n3")]
    ends = [play(parts, at_hour(1, web=1), seed=seed)[1] for seed in range(12)]
    assert {places(end, "web")[0] for end in ends} == {"n1", "n2", "n3"}


def test_a_workload_that_opts_out_is_left_to_kubernetes():
    parts = doubled_up_in_a(annotations={"kube-ebb.io/enabled": "false"})
    assert "a1" not in places(play(parts, at_hour(1, web=4), policy="ebb")[1], "web")


@pytest.mark.parametrize("policy", ["stock", "rank-fewest-pods", *EBB])
def test_all_but_stock_empty_the_node_that_can_be_emptied(policy):
    web = b.workload("web", "n1 n1 n2 n2 n3")
    parts = [b.nodes("n1 n2 n3"), web, b.workload("fixed", "n1 n2"), b.autoscaler("web", 1)]
    _, cluster = play(parts, at_hour(1, web=4), policy=policy)
    assert ("n3" in cluster.nodes) == (policy == "stock")


@pytest.mark.parametrize(("policy", "goes_to"), [("ebb", "n2"), ("ebb-taint", "n1")])
def test_the_soft_taint_keeps_a_new_pod_off_an_ebbing_node(policy, goes_to):
    parts = [b.nodes("n1 n2"), b.workload("fixed", "n1 n1 n2", cpu="500m"), b.deployment("web", 0)]
    _, cluster = play(parts, at_hour(1, web=1), policy=policy)
    assert places(cluster, "web") == [goes_to]
    assert bool(cluster.nodes["n2"].taint(EBBING_TAINT)) == (policy == "ebb-taint")


@pytest.mark.parametrize(
    ("policy", "hours", "evictions"),
    [("ebb-taint", 1, 2), ("ebb-shelter", 1, 0), ("ebb-shelter", 5, 2)],
)
def test_shelter_spares_evictions_if_the_scale_down_comes_in_time(policy, hours, evictions):
    web = [b.workload("web", "n1 n2 n2", cpu="600m"), b.autoscaler("web", 1)]
    parts = [b.nodes("n1 n2"), web, b.workload("fixed", "n1", cpu="2")]
    settings = {"hours": hours + 1, "consolidation": Consolidation.WHEN_UNDERUSED}
    figures, cluster = play(parts, at_hour(hours, web=1), policy=policy, **settings)
    assert (figures.evictions, list(cluster.nodes)) == (evictions, ["n1"])


def test_stock_does_not_profit_from_what_a_running_ebb_has_written():
    marked = [b.at(node, cost=-5, annotations={b.MANAGED: "-5"}) for node in ("n2",)]
    tainted = b.node("n2", taints=[b.taint(EBBING_TAINT, "PreferNoSchedule")])
    parts = [b.node("n1"), tainted, b.workload("web", ["n1", "n1", *marked])]
    _, cluster = play(parts, at_hour(1, web=2))
    assert (places(cluster, "web"), cluster.nodes["n2"].taints) == (["n1", "n2"], ())


@pytest.mark.parametrize("mode", Consolidation)
@pytest.mark.parametrize("name", built_in_scenarios())
def test_no_run_beats_the_bound_overfills_a_node_or_loses_a_pod(name, mode):
    setup = Setup(mode, warm_up=0, step=4 * HOUR)
    case = shrunk(name, 5).case(setup, 1)
    turn = built_in_scenarios().index(name) * 3 + list(Consolidation).index(mode)
    simulation = Simulation(case, list(POLICIES)[turn % len(POLICIES)], setup)
    figures, cluster = simulation.run().figures, simulation.simulated.cluster
    assert figures.node_hours >= figures.node_hours_bound - 1e-6 > 0
    assert figures.cost >= figures.cost_bound - 1e-6 > 0
    for node in cluster.nodes.values():
        pods = cluster.pods_by_node[node.name].values()
        assert sum(pod.requests["cpu"] for pod in pods) <= node.allocatable["cpu"]
    wanted = {ref: case.cluster.workloads[ref].replicas for ref in cluster.refs("Deployment")}
    for change in case.changes:
        wanted |= change.replicas
    for ref, replicas in wanted.items():
        nodes = places(cluster, ref.name)
        assert (len(nodes), set(nodes) - cluster.nodes.keys()) == (replicas, set())


def test_on_a_daily_cycle_ebb_saves_nodes_and_keeps_spreads_without_evicting():
    setup = Setup(**COARSE)
    case = shrunk("daily", 16).case(setup, 0)
    runs = {policy: [Simulation(case, policy, setup).run()] for policy in ("stock", "ebb-taint")}
    comparison = Comparison(setup, [0], runs)
    stock, ebb = map(comparison.mean, runs)
    assert ebb.node_hours < 0.9 * stock.node_hours
    assert ebb.scale_downs_over_skew_share < 0.05 < 0.3 < stock.scale_downs_over_skew_share
    assert ebb.evictions == 0
    assert "fewer node-hours" in comparison.verdict().gains[0]


@pytest.mark.parametrize(
    ("cost", "evictions", "named"), [(94, 50, "ebb-shelter"), (95, 50, "ebb"), (94, 51, "ebb")]
)
def test_the_verdict_pays_a_little_to_halve_the_evictions(cost, evictions, named):
    def run(cost, evictions):
        nothing = Figures(*[0] * len(Figures._fields))
        return [RunResult(nothing._replace(cost=cost, evictions=evictions), None, [])]

    runs = {"stock": run(100, 100), "ebb": run(90, 90), "ebb-shelter": run(cost, evictions)}
    assert Comparison(Setup(), [0], runs).verdict().policy == named
