"""The codes with which ebb explains a scale-down."""

import pytest

from ebb.model.settings import parse_settings
from harness import builders as b
from harness.commands import answer_for, codes_in
from harness.reference.rollouts import mid_rollout

NODES = b.nodes("a1 b1")
MARKED = {b.COST: "-1", b.MANAGED: "-1", b.UNTIL: "2100-01-01T00:00:00Z"}


def explain(web, replicas):
    return answer_for([NODES, web], "explain", "deploy/web", f"--replicas={replicas}")[1]


def test_the_victim_of_an_earlier_step_goes_first():
    web = b.workload("web", ["a1", "b1", b.at("b1", annotations=MARKED)])
    [victim] = b.choose([NODES, web], 2).victims
    assert (victim.pod.name, b.codes(victim.reasons)) == ("web-r1-2", ["already-chosen"])


@pytest.mark.parametrize(
    ("places", "code"),
    [
        pytest.param(["a1", "a1", b.at("b1", cost=-5)], "deletion-cost", id="the lowest cost"),
        pytest.param(["a1", "a1", "b1"], "doubled-up", id="the crowded node"),
    ],
)
def test_why_kubernetes_alone_would_take_a_pod(places, code):
    [victim] = b.chooser(b.cluster(NODES, b.workload("web", places))).stock_victims(2)
    assert b.codes(victim.reasons) == [code]


@pytest.mark.parametrize(
    ("web", "replicas", "codes"),
    [
        pytest.param(b.workload("web", "a1 b1"), 1, [], id="nothing is amiss"),
        pytest.param(b.workload("web", "a1 b1"), 2, ["no-scale-down"], id="no pod has to go"),
        pytest.param(b.workload("web", "a1 c1"), 1, ["unknown-node"], id="a node is missing"),
        pytest.param(
            b.workload("web", "a1 a1 a1", apart=[b.term("web")]),
            2,
            ["anti-affinity-conflict"],
            id="too few go to end a conflict",
        ),
        pytest.param(
            b.workload(
                "web", ["a1", "a1", b.at("b1", ready=False)], spreads=[b.spread("web", hard=False)]
            ),
            2,
            ["over-soft-max-skew", "single-zone", "single-node"],
            id="the unready pod is the last of its zone",
        ),
    ],
)
def test_the_warnings_of_a_scale_down(web, replicas, codes):
    assert codes_in(explain(web, replicas)["warnings"]) == codes


def test_a_ranking_other_than_by_pods_is_named_as_the_reason():
    choosers = b.chooser_factory(parse_settings({"nodes": {"ranking": "smallest"}}, "ebb.yaml"))
    parts = [b.node("n1", cpu="2"), b.node("n2", cpu="8"), b.workload("web", "n1 n1 n2 n2")]
    [victim] = b.choose(parts, 3, choosers=choosers).victims
    assert (victim.pod.node_name, victim.reasons[0].code) == ("n1", "node-rank")


@pytest.mark.parametrize("first", ["web-r1-0", "web-r1-1"])
def test_between_equal_pods_a_standing_order_stays_as_it_is(first):
    chooser = b.chooser(b.cluster(NODES, b.workload("web", "a1 a1")))
    keys = sorted((pod.key for pod in chooser.pods), key=lambda key: not key.endswith(first))
    victim, _ = chooser.full_order(keys).victims
    assert (victim.pod.name, b.codes(victim.reasons)) == (first, ["kept-order"])


def test_in_a_rollout_an_old_pod_makes_room_where_new_pods_lack():
    cluster, old = mid_rollout(6, 1, "aabbcc", "a")
    [victim] = b.chooser_factory().create(cluster, old, b.NOW).victims(5).victims
    assert "rollout-spread" in b.codes(victim.reasons)
