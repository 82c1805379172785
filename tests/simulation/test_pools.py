"""Each pool keeps its own settings, in the model and in the advice."""

import json
import math

import pytest

from ebb.autoscalers.rules import Consolidation
from ebb.simulation.setup import Setup
from harness import builders as b
from harness.commands import answer_for, run_ebb
from harness.views import view

EMPTY, UNDERUSED, POSSIBLE = Consolidation
POOL = "karpenter.sh/nodepool"
BRIEF = "simulate", "--jobs=1", "--seeds=1", "--step=1h", "--warm-up=6h", "--duration=2h"
A_NODE = 140.16


def pool(name, count, policy, after):
    """Its pods would all fit on one of its nodes."""
    nodes = [f"n-{name}-{index}" for index in range(count)]
    return [
        b.node_pool(name, consolidationPolicy=policy, consolidateAfter=after),
        [b.karpenter_node(node, name) for node in nodes],
        b.workload(name, nodes, nodeSelector={POOL: name}),
    ]


MIXED = [pool("general", 4, "WhenEmptyOrUnderutilized", "1m"), pool("calm", 3, "WhenEmpty", "45m")]


def nodes_by_pool(result, which):
    return {
        each["pool"]: round(each[which]["monthlyCost"]["amount"] / A_NODE, 2)
        for each in result["pools"]
    }


def test_only_a_pool_that_repacks_is_repacked_and_ebb_saves_in_the_other():
    result = answer_for(MIXED, *BRIEF)[1]
    assert nodes_by_pool(result, "today") == {"general": 1, "calm": 3}
    assert nodes_by_pool(result, "chosen") == {"general": 1, "calm": 1}
    assert result["currentMonthlyCost"]["amount"] == pytest.approx(7 * A_NODE)
    assert result["monthlySaving"]["amount"] == pytest.approx(2 * A_NODE)
    assert [(each["today"]["setting"], each["chosen"]["setting"]) for each in result["pools"]] == [
        ("WhenEmptyOrUnderutilized, 1m", "WhenEmpty, 1m"),
        ("WhenEmpty, 45m", "WhenEmpty, 45m"),
    ]


def test_moves_in_the_warm_up_are_counted_and_named_as_a_loss():
    result = answer_for(pool("calm", 3, "WhenEmpty", "45m"), *BRIEF)[1]
    ebb = result["policies"][-1]
    assert (ebb["evictions"]["mean"], ebb["warmUpEvictions"]["mean"]) == (0, 2)
    assert result["verdict"]["losses"] == ["2 evictions in the warm-up, not 0"]


@pytest.mark.parametrize(
    ("flags", "hours"),
    [
        pytest.param((), {"quick": 0.5, "slow": 3, "never": 4}, id="its own"),
        pytest.param(("--removal-delay=1h",), {"quick": 1, "slow": 1, "never": 4}, id="the flag"),
    ],
)
def test_an_empty_node_lasts_for_its_pools_consolidate_after(flags, hours):
    parts = [b.karpenter_node("n0", "busy"), b.node_pool("busy"), b.workload("web", "n0", cpu="3")]
    for name, after in (("quick", "30m"), ("slow", "3h"), ("never", "Never")):
        parts += [b.karpenter_node(f"n-{name}", name), b.node_pool(name, consolidateAfter=after)]
    played = "--jobs=1", "--seeds=1", "--warm-up=0", "--duration=4h", "--policy=stock"
    found = nodes_by_pool(answer_for(parts, "simulate", *played, *flags)[1], "today")
    assert {name: found[name] * 4 for name in hours} == pytest.approx(hours, abs=0.03)


def test_the_advice_changes_only_the_pool_that_repacks_and_keeps_its_delay():
    result = answer_for(MIXED, *BRIEF, "--recommend")[1]
    advice = result["recommendation"]["autoscaler"]
    assert {name: each["spec"]["disruption"] for name, each in advice["nodePools"].items()} == {
        "general": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m"},
        "calm": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "45m"},
    }
    assert advice["nodePool"] == {"spec": {"disruption": {"consolidationPolicy": "WhenEmpty"}}}
    stock = (each for each in result["frontier"] if each["policy"] == "stock")
    assert min(each["monthlyCost"]["amount"] for each in stock) == pytest.approx(4 * A_NODE)
    said = run_ebb(*BRIEF, "--recommend", "-f-", stdin=json.dumps(b.as_list(MIXED)).encode()).stdout
    assert ("In NodePool general:" in said, "NodePool calm" in said) == (True, False)
    assert "when-" not in said


@pytest.mark.parametrize(
    ("parts", "tuning"),
    [
        pytest.param(b.cluster_autoscaler(), (UNDERUSED, 0.5, 600), id="its defaults"),
        pytest.param(
            b.cluster_autoscaler(
                "--scale-down-utilization-threshold=0.7 --scale-down-unneeded-time=3m"
            ),
            (UNDERUSED, 0.7, 180),
            id="its flags",
        ),
        pytest.param(
            b.cluster_autoscaler("--scale-down-utilization-threshold=0.01"),
            (EMPTY, 0.5, 600),
            id="only empty nodes",
        ),
        pytest.param(
            [b.karpenter_node("k1"), b.node_pool(replicas=1)],
            (POSSIBLE, 0.5, math.inf),
            id="a static NodePool",
        ),
    ],
)
def test_todays_setting_is_read_from_the_cluster(parts, tuning):
    [found] = view([b.nodes("n1"), parts]).autoscalers.tunings(Setup().tuning).values()
    assert found[:3] == tuning


def test_a_pool_with_a_budget_of_no_nodes_gets_no_advice():
    _, *others = pool("pci", 3, "WhenEmptyOrUnderutilized", "5m")
    frozen = b.node_pool(
        "pci", consolidationPolicy="WhenEmptyOrUnderutilized", budgets=[{"nodes": "0"}]
    )
    result = answer_for([frozen, others, MIXED[0]], *BRIEF)[1]
    [pci] = (each for each in result["pools"] if each["pool"] == "pci")
    assert pci["today"] == pci["chosen"]
    assert (pci["today"]["setting"], nodes_by_pool(result, "today")["pci"]) == (
        "a budget of 0 nodes",
        3,
    )


def test_a_pdb_that_a_finished_job_has_broken_keeps_its_nodes_in_the_model():
    job, done = b.job("n-general-0", "migrate")
    done["metadata"]["labels"] = {"app": "general"}
    done["status"]["phase"] = "Succeeded"
    pdb = b.budget("general", "general", maxUnavailable=1)
    pdb["status"] = {
        "disruptionsAllowed": 0,
        "currentHealthy": 4,
        "desiredHealthy": 3,
        "conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}],
    }
    result = answer_for([MIXED[0], pdb, job, done], *BRIEF)[1]
    assert nodes_by_pool(result, "today") == nodes_by_pool(result, "chosen") == {"general": 4}
    assert "budget-sync-failed" in [each["code"] for each in result["warnings"]]
