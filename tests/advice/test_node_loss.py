import pytest

from ebb.advice.node_loss import lose_nodes
from ebb.model.spec.selectors import parse_selector
from harness import builders as b
from harness.builders import ZONE, at, budget, nodes, spread, term, workload
from harness.views import view

NODES = nodes("a1 b1 b2 c1")
KARPENTER = [b.karpenter_node(name) for name in ("a1", "b1", "b2", "c1")]
ZERO, STUCK = "error drops-to-zero", "error nowhere-to-go"
WAITS = "warning waits-for-node-deletion"


def lose(*parts, labels=f"{ZONE}=b", namespace=None):
    return lose_nodes(view(*parts), [parse_selector(labels)], namespace)


def said(loss):
    return ", ".join(f"{finding.severity} {finding.code}" for finding in loss.findings)


def web(places="a1 b1 c1", **rules):
    return workload("web", places, **rules)


def owned(kind, places, **rules):
    spec = b.pod_spec(**rules)
    owner = b.controller(kind, "db", len(places.split()), {"app": "db"}, spec)
    pods = (
        b.pod(f"db-{index}", place, owner=owner, labels={"app": "db"}, spec=spec)
        for index, place in enumerate(places.split())
    )
    return [owner, *pods]


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        ([web()], ""),
        ([web("b1 b2")], ZERO),
        ([web(["b1", at("a1", ready=False)])], ZERO),
        ([web([at("b1", ready=False)])], ""),
        ([b.pod("debug", "b1")], ZERO),
        ([b.job("b1"), owned("DaemonSet", "b1")], ""),
        ([web(), budget("web", "web", minAvailable=2)], ""),
        ([web("a1 b1 b2"), budget("web", "web", minAvailable=2)], "warning below-budget"),
        ([web("a1 b1 b2"), budget("web", "web", maxUnavailable=1)], "warning below-budget"),
        ([web(apart=[term("web", ZONE)])], STUCK),
        ([web(cpu="3")], STUCK),
        ([web(spreads=[spread("web", minDomains=3)])], STUCK),
        ([web(spreads=[spread("web")])], WAITS),
        ([web(spreads=[spread("web", nodeTaintsPolicy="Honor")])], ""),
        ([web(spreads=[spread("web", skew=2)])], ""),
        ([owned("StatefulSet", "a1 b1")], WAITS),
        (
            [owned("StatefulSet", "b1", volumes=[b.mount("d")]), b.bound_claim("d", zone="b")],
            f"{ZERO}, {STUCK}",
        ),
        ([web(schedulerName="other")], "warning fit-unknown"),
    ],
)
def test_losing_a_zone(parts, want):
    assert said(lose(NODES, parts)) == want


def test_it_provisions_for_what_does_not_fit_and_only_elsewhere():
    loss = lose(KARPENTER, web("a1 b1 b2 c1", cpu="3"), workload("small", "a1 b1"))
    added = loss.advice.provisioning
    assert (said(loss), loss.nodes, loss.pods, loss.placed) == (
        "warning nowhere-to-go",
        ["b1", "b2"],
        3,
        1,
    )
    assert sorted(node.offering.zone for node in added.nodes) == ["a", "c"]
    assert not added.unplaced


def test_no_node_is_bought_for_a_pod_that_it_would_not_help():
    loss = lose(KARPENTER, web(apart=[term("web", ZONE)]))
    assert (said(loss), loss.advice.provisioning.nodes) == (STUCK, [])
    assert "No new node would help" in loss.findings[0].message


def test_one_lost_node_can_be_replaced_in_its_zone():
    loss = lose(nodes("a1 b1"), web("a1 b1", apart=[term("web", ZONE)]), labels=f"{b.HOST}=b1")
    assert [node.offering.zone for node in loss.advice.provisioning.nodes] == ["b"]


def test_other_namespaces_compete_for_the_room():
    parts = nodes("a1 b1 b2"), web("a1 b1", cpu="1"), workload("big", "b2", cpu="3", ns="shop")
    assert said(lose(*parts, namespace="default")) == STUCK


def test_losing_every_node():
    loss = lose(NODES, web(), labels=ZONE)
    assert (said(loss), loss.placed) == (f"{ZERO}, {STUCK}", 0)
