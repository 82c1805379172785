"""Which nodes to provision for Pending pods, and where a cheaper node pays."""

import pytest

from ebb.autoscalers.node_types import NodeType
from ebb.capacity.provisioning.advice import advise
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.spec.rules import Taint
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from harness import builders as b
from harness.simulated import daemon_set
from harness.views import view


def kind(name, price, cpus, **fields):
    return NodeType(name, price, {"cpu": cpus * 1000, "memory": 16 << 30, "pods": 110}, **fields)


SMALL, LARGE = kind("small", 1, 2), kind("large", 3, 8)
SPECIAL = kind("special", 0.5, 8, labels={"disk": "fast"}, taints=(Taint("x", "", "NoSchedule"),))
FULL = [b.nodes("a1 b1"), b.workload("fixed", "a1 b1", cpu="3500m")]


def advice(*parts, types=(SMALL, LARGE, SPECIAL), **options):
    cluster, options = b.cluster(*parts), PlanOptions(**options)
    plan = make_plan(view(cluster), options)
    return advise(view(cluster, node_types=types), plan, options)


def waiting(count, cpu="1", **rules):
    return b.workload("web", [b.at(None)] * count, cpu=cpu, **rules)


def bought(result):
    return " ".join(sorted(node.offering.type.name for node in result.provisioning.nodes))


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        pytest.param(waiting(2, "500m"), "", id="the room that there is comes first"),
        pytest.param(waiting(2), "small", id="the cheapest that holds them"),
        pytest.param(waiting(8), "large", id="one large is cheaper than four small"),
        pytest.param(waiting(10), "large small", id="the last node shrinks"),
        pytest.param(
            [waiting(2), daemon_set("agent", "a1 b1", "500m")], "small small", id="DaemonSets count"
        ),
        pytest.param(
            [waiting(2), daemon_set("agent", "", "500m", nodeSelector={"disk": "fast"})],
            "small",
            id="but only where they run",
        ),
        pytest.param(waiting(2, apart=[b.term("web")]), "small small", id="anti-affinity"),
        pytest.param(
            waiting(2, tolerations=[{"key": "x", "operator": "Exists"}]), "special", id="taint"
        ),
        pytest.param(waiting(1, nodeSelector={INSTANCE_TYPE: "large"}), "large", id="selector"),
    ],
)
def test_what_is_provisioned(parts, want):
    result = advice(FULL, parts)
    assert (bought(result), result.provisioning.unplaced) == (want, [])


@pytest.mark.parametrize(
    ("parts", "zones"),
    [
        pytest.param(waiting(2, spreads=[b.spread("web")]), ["a", "b"], id="a spread"),
        pytest.param(
            [waiting(1, volumes=[b.mount("data")]), b.bound_claim("data", zone="b")],
            ["b"],
            id="a zonal volume",
        ),
    ],
)
def test_rules_choose_the_zones(parts, zones):
    assert sorted(node.offering.zone for node in advice(FULL, parts).provisioning.nodes) == zones


def test_a_pod_that_no_type_holds_is_explained():
    result = advice(FULL, waiting(1, "64"))
    [(pod, reasons)] = result.provisioning.unplaced
    assert (bought(result), pod.name) == ("", "web-r1-0")
    assert "needs 64 of cpu" in reasons[0].message


def test_by_default_the_clusters_own_shapes_are_on_offer():
    result = advice(FULL, waiting(5), types=None)
    assert bought(result) == "4cpu-16Gi 4cpu-16Gi"
    assert result.provisioning.price == pytest.approx(2 * (4 * 0.032 + 16 * 0.004))


def test_a_node_without_a_price_is_warned_of():
    other = b.node("a1", labels={INSTANCE_TYPE: "unlisted"})
    assert b.codes(advice(other, b.workload("web", "a1")).warnings) == ["unpriced-nodes"]
