"""The simulated autoscaler keeps its own rules, so ebb gets no credit for ebb's cautions."""

import pytest

from ebb.autoscalers.rules import Consolidation
from ebb.inputs.files.scenario import load_scenario
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from ebb.simulation.setup import Setup
from harness import builders as b
from harness.simulated import play
from harness.views import view

MESH = {"volumes": [{"name": "istio-data", "emptyDir": {}}]}
POSSIBLE, UNDERUSED = Consolidation.WHEN_POSSIBLE, Consolidation.WHEN_UNDERUSED
KARPENTER = [b.karpenter_node("n1"), b.karpenter_node("n2")]
NOT_SAFE = [b.at(name, annotations={b.SAFE: "false"}) for name in ("n1", "n2")]


@pytest.mark.parametrize(
    ("parts", "mode", "left"),
    [
        pytest.param([b.workload("x", "n1 n2", **MESH)], POSSIBLE, 1, id="Karpenter and a mesh"),
        pytest.param([b.workload("x", "n1 n2", **MESH)], UNDERUSED, 2, id="upstream and a mesh"),
        pytest.param([b.job("n1 n2", backoffLimit=0)], POSSIBLE, 1, id="a Job"),
        pytest.param([KARPENTER, b.workload("x", NOT_SAFE)], POSSIBLE, 1, id="another's opt-out"),
        pytest.param(
            [KARPENTER, b.node_pool(consolidateAfter="Never"), b.workload("x", "n1")],
            POSSIBLE,
            2,
            id="Never",
        ),
        pytest.param(
            [b.autoscaler_status({"asg": 2}), b.workload("x", "n1")], UNDERUSED, 2, id="a minimum"
        ),
    ],
)
def test_which_nodes_the_autoscaler_removes(parts, mode, left):
    _, cluster = play([b.nodes("n1 n2"), parts], consolidation=mode, hours=1)
    assert len(cluster.nodes) == left


@pytest.mark.parametrize(
    ("parts", "mode"),
    [
        ([b.nodes("n1")], None),
        ([b.nodes("n1"), b.autoscaler_status()], UNDERUSED),
        ([b.nodes("n3"), KARPENTER, b.node_pool()], POSSIBLE),
        ([KARPENTER, b.node_pool(consolidationPolicy="WhenEmpty")], Consolidation.WHEN_EMPTY),
    ],
)
def test_the_mode_is_that_of_the_clusters_own_autoscaler(parts, mode):
    tunings = view(parts).autoscalers.tunings(Setup().tuning)
    assert [tuning.mode for tuning in tunings.values()] == ([mode] if mode else [])


def test_on_the_karpenter_scenario_a_plan_frees_karpenters_nodes_and_no_fixed_one():
    cluster, now, *_ = load_scenario("karpenter").case(Setup(warm_up=0, duration=600), 0)
    assert all(pod.node_name for pod in cluster.pods.values())
    for pod in [pod for pod in cluster.pods.values() if pod.name.startswith("service-1")]:
        cluster.remove(pod.ref)
    result = make_plan(view(cluster, now=now), PlanOptions(max_nodes=2))
    codes = {kept.node: b.codes(kept.reasons) for kept in result.keep}
    assert len(result.remove) == 2
    assert [why[0] for name, why in codes.items() if name.startswith("fixed")] == ["fixed-node"] * 3
    others = {code for name, why in codes.items() if name.startswith("node") for code in why}
    assert others.isdisjoint({"local-storage", "system-pod", "unowned-pod"})
