"""What a node costs, and what a plain list of types puts on offer."""

import json

import pytest

from ebb.model.markers import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL
from ebb.model.node_state import REPORTED_PRICES, NodePool, ReportedPrices
from ebb.model.spec.rules import Taint
from harness import builders as b
from harness.cases.swaps import TYPES, kind, sized
from harness.commands import run_ebb
from harness.views import view


def price(node, types=None, reported=None):
    seen = view(node, node_types=types)
    if reported:
        seen.cluster.put(reported)
    return seen.catalog.price_of(seen.cluster.nodes["a1"])


def bought_as(capacity):
    return sized("a1", "large", labels={CAPACITY_TYPE: capacity})


SPOT_ROW = kind("large", 2, 8, labels={CAPACITY_TYPE: "spot"})
METRICS = ReportedPrices(REPORTED_PRICES, {}, {("large", "on-demand", "a"): 7})


@pytest.mark.parametrize(
    ("capacity", "types", "reported", "want"),
    [
        pytest.param("on-demand", TYPES, METRICS, 3, id="the file comes first"),
        pytest.param("on-demand", None, METRICS, 7, id="then Karpenter's metrics"),
        pytest.param(
            "on-demand", None, ReportedPrices(REPORTED_PRICES, {"a1": 5}), 5, id="OpenCost"
        ),
        pytest.param("on-demand", None, None, 0.32, id="then the size"),
        pytest.param("spot", TYPES, None, 0.9, id="spot is cheaper than a plain row"),
        pytest.param("spot", [*TYPES, SPOT_ROW], None, 2, id="unless it has a row of its own"),
        pytest.param("reserved", TYPES, None, 0, id="a reservation is paid for"),
        pytest.param("reserved", None, ReportedPrices(REPORTED_PRICES, {"a1": 5}), 0, id="always"),
    ],
)
def test_a_nodes_price(capacity, types, reported, want):
    assert price(bought_as(capacity), types, reported) == pytest.approx(want, abs=0.005)


@pytest.mark.parametrize(
    ("room", "labels", "gpus"),
    [
        ({"nvidia.com/gpu": "2"}, {}, 2),
        ({"nvidia.com/gpu": "8"}, {"nvidia.com/gpu.replicas": "4"}, 2),
        ({"nvidia.com/gpu.shared": "4"}, {"nvidia.com/gpu.replicas": "4"}, 1),
        ({"nvidia.com/gpu.shared": "4"}, {}, 1),
        ({"nvidia.com/gpu": "3"}, {"cloud.google.com/gke-max-shared-clients-per-gpu": "3"}, 1),
    ],
)
def test_a_shared_gpu_costs_as_one(room, labels, gpus):
    extra = price(b.node("a1", room=room, labels=labels)) - price(b.node("a1"))
    assert extra == pytest.approx(0.8 * gpus)


def offered(*parts, types=TYPES):
    return view(*parts, node_types=types).catalog.offerings


def pool(name, *requirements, labels=(), taints=()):
    stated = b.node_pool(name, requirements=requirements)
    stated["spec"]["template"]["metadata"] = {"labels": dict(labels)}
    stated["spec"]["template"]["spec"]["taints"] = list(taints)
    return stated


def test_each_node_pool_offers_a_plain_type_with_its_own_labels_and_taints():
    either = {"key": CAPACITY_TYPE, "operator": "In", "values": ["spot", "on-demand"]}
    pools = [pool("general", either), pool("batch", labels={"team": "x"}, taints=[b.taint("x")])]
    found = offered(pools, sized("a1", "large", pool="general"), types=TYPES[:1])
    keys = NODE_POOL, CAPACITY_TYPE, "team"
    assert {(*map(each.labels.get, keys), each.type.taints, each.type.price) for each in found} == {
        ("general", "spot", None, (), 0.3),
        ("general", "on-demand", None, (), 1),
        ("batch", "on-demand", "x", (Taint("x", "", "NoSchedule"),), 1),
    }


@pytest.mark.parametrize(
    ("key", "operator", "values", "want"),
    [
        (ARCH, "In", ["arm64"], "m7g.large"),
        ("karpenter.k8s.aws/instance-category", "In", ["c"], "c5.large"),
        ("eks.amazonaws.com/instance-generation", "Gt", ["5"], "m6i.large m7g.large"),
        ("karpenter.k8s.aws/instance-family", "NotIn", ["m6i", "c5"], "m7g.large"),
    ],
)
def test_requirements_on_a_types_name_narrow_the_list(key, operator, values, want):
    types = [kind(name, 1, 2) for name in ("c5.large", "m6i.large", "m7g.large")]
    narrow = pool("general", {"key": key, "operator": operator, "values": values})
    found = offered(narrow, b.karpenter_node("a1"), types=types)
    assert " ".join(sorted(each.type.name for each in found)) == want


def test_a_snapshot_keeps_what_a_pool_gives_its_nodes():
    some = {"key": INSTANCE_TYPE, "operator": "Exists", "minValues": 2}
    stated = pool("batch", some, labels={"team": "x"}, taints=[b.taint("x")])
    stated["spec"]["limits"] = {"cpu": 100}
    saved = run_ebb("snapshot", "-f", "-", stdin=json.dumps(b.as_list(stated)).encode()).stdout
    [found] = b.cluster(json.loads(saved)["items"]).every(NodePool)
    assert found == b.cluster(stated).every(NodePool)[0]
    assert (found.labels, found.limits, found.has_min_values) == (
        {"team": "x"},
        {"cpu": 100_000},
        True,
    )


def test_a_node_group_offers_its_type_with_its_labels():
    member = sized("a1", "large", labels={"eks.amazonaws.com/nodegroup": "web"})
    [group] = (each for each in offered(member) if each.labels[INSTANCE_TYPE] == "large")
    assert (group.labels["eks.amazonaws.com/nodegroup"], group.type.price) == ("web", 3)


def test_a_type_that_the_cluster_runs_has_no_more_room_than_its_nodes():
    real = b.node("a1", cpu="7910m", labels={INSTANCE_TYPE: "large"})
    rooms = {each.type.name: each.type.allocatable["cpu"] for each in offered(b.node_pool(), real)}
    assert (rooms["large"], rooms["small"]) == (7910, 2000)
