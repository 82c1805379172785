"""Which nodes are kept from Cluster Autoscaler, by which pod, and for how long."""

import pytest
from msgspec.structs import replace

from ebb.capacity.shelter import Shelters
from ebb.errors import InputError
from ebb.model.settings import NodeSettings, parse_settings
from ebb.model.times import format_time
from harness import builders as b
from harness.cases.drains import KEEP
from harness.views import view

HOUR = 3600
ONE, TWO = "default/web-r1-0", "default/web-r1-1"


def sheltering(until):
    return b.at("n1", annotations={b.SAFE: "false", b.SHELTER: format_time(until)})


def half_full(places="n1 n1", cpu="1", least=1, node=None):
    return [node or b.node("n1"), b.workload("web", places, cpu=cpu), b.autoscaler("web", least)]


def shelters(cluster, is_steered=True):
    return cluster, Shelters(lambda _: is_steered)


def changes(keeper, now=b.NOW):
    cluster, sheltering = keeper
    seen = view(cluster, now=now, node_settings=NodeSettings(shelter_seconds=HOUR))
    return [(pod.key, until) for pod, until in sheltering.changes(seen)]


@pytest.mark.parametrize(
    ("cpu", "is_sheltered"), [("500m", False), ("501m", True), ("1", True), ("1001m", False)]
)
def test_one_pod_shelters_a_node_between_a_quarter_and_half_full(cpu, is_sheltered):
    found = changes(shelters(b.cluster(half_full(cpu=cpu))))
    assert found == [(ONE, b.NOW + HOUR)] * is_sheltered


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(half_full()[:2], id="no HPA"),
        pytest.param(half_full(least=2), id="at its minimum"),
        pytest.param(
            [half_full(cpu="100m"), b.workload("fixed", "n1", cpu="1100m")], id="mostly static"
        ),
        pytest.param(
            half_full(node=b.node("n1", taints=[b.taint("ToBeDeletedByClusterAutoscaler")])),
            id="going already",
        ),
        pytest.param(
            half_full([b.at("n1", annotations={b.SAFE: value}) for value in ("true", "true")]),
            id="its pods state their own value",
        ),
        pytest.param(
            half_full(["n1", b.at("n1", annotations={b.SAFE: "false"})]), id="a pod keeps it"
        ),
        pytest.param(half_full(node=b.node("n1", annotations=KEEP)), id="it has opted out"),
        pytest.param(half_full(node=b.node("n1", unschedulable=True)), id="cordoned"),
    ],
)
def test_there_is_no_shelter_where_waiting_would_not_help(parts):
    assert changes(shelters(b.cluster(parts))) == []


def test_a_workload_that_is_not_steered_carries_no_shelter():
    cluster = b.cluster(half_full(["n1", sheltering(b.NOW + 60)]))
    assert changes(shelters(cluster, is_steered=False)) == [(TWO, None)]


def test_a_new_leader_keeps_the_deadline_and_the_node_is_not_sheltered_twice():
    cluster = b.cluster(half_full(["n1", sheltering(b.NOW + 60)]))
    keeper = shelters(cluster)
    assert (changes(keeper), changes(keeper, b.NOW + 60)) == ([], [(TWO, None)])
    cluster.put(replace(cluster.pods[TWO], annotations={}))
    assert changes(keeper, b.NOW + 61) == []
    # Once it has been busy, it has a new turn.
    busy = b.cluster(b.pod("guest", "n1", spec=b.pod_spec(cpu="1"))).pods["default/guest"]
    cluster.put(busy)
    assert changes(keeper, b.NOW + 62) == []
    cluster.remove(busy.ref)
    assert changes(keeper, b.NOW + 63) == [(ONE, b.NOW + 63 + HOUR)]


def test_when_its_pod_is_scaled_away_the_shelter_moves_with_its_deadline():
    cluster = b.cluster(half_full([sheltering(b.NOW + 60), "n1", "n1"], cpu="600m"))
    keeper = shelters(cluster)
    assert changes(keeper) == []
    cluster.remove(cluster.pods[ONE].ref)
    assert changes(keeper) == [(TWO, b.NOW + 60)]


@pytest.mark.parametrize(
    "notes",
    [
        pytest.param({}, id="the opt-out removed"),
        pytest.param({b.SAFE: "true"}, id="the opt-out changed"),
        pytest.param({b.SAFE: "false", b.SHELTER: b.OLD}, id="the deadline brought forward"),
    ],
)
def test_a_person_can_end_one_nodes_shelter(notes):
    cluster = b.cluster(half_full([sheltering(b.NOW + 60), "n1"]))
    keeper = shelters(cluster)
    assert changes(keeper) == []
    edited = b.at("n1", annotations={b.SHELTER: format_time(b.NOW + 60), **notes})
    cluster.put(b.cluster(half_full([edited, "n1"])).pods[ONE])
    assert changes(keeper) == [(ONE, None)]
    cluster.put(replace(cluster.pods[ONE], annotations={}))
    assert changes(keeper) == []


def test_ebb_yields_to_a_writer_that_keeps_removing_the_shelter():
    keeper = shelters(b.cluster(half_full()))
    assert [len(changes(keeper)) for _ in range(5)] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("stated", ["soon", "2999-01-01T00:00:00Z"])
def test_a_strange_deadline_never_makes_a_shelter_last_longer(stated):
    carrier = b.at("n1", annotations={b.SAFE: "false", b.SHELTER: stated})
    keeper = shelters(b.cluster(half_full([carrier, "n1"])))
    changes(keeper)
    assert changes(keeper, b.NOW + HOUR) == [(ONE, None)]


@pytest.mark.parametrize(
    ("notes", "is_pinned"),
    [({b.SHELTER: b.OLD, b.SAFE: "false"}, False), ({b.SAFE: "false"}, True)],
)
def test_to_ebb_only_an_opt_out_without_its_mark_pins_a_node(notes, is_pinned):
    cluster = b.cluster(half_full([b.at("n1", annotations=notes)]))
    assert any(view(cluster).checks.blockers_on(cluster.nodes["n1"])) == is_pinned


def test_a_range_that_shelters_nothing_is_refused():
    with pytest.raises(InputError, match=r"shelterDownTo must be below nodes\.shelterFrom"):
        parse_settings({"nodes": {"shelterFrom": 0.2}}, "config")
