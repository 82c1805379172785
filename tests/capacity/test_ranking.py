"""Node ranking, the ebbing set, and the tier of the order that uses them."""

import pytest

from ebb.capacity.ebbing import next_ebbing
from ebb.capacity.ranking import Ranking
from ebb.capacity.room import Capacity
from ebb.errors import InputError
from ebb.model.policies import Hpa
from ebb.model.refs import Ref
from ebb.model.settings import NodeSettings, Settings, Strategy, parse_settings
from ebb.model.times import format_time
from ebb.model.whatif import WhatIf
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from ebb.steering.framework import ScaleDown
from ebb.steering.plugins.make_room import MakeRoom
from harness import builders as b
from harness.views import view

KEEP = {"karpenter.sh/do-not-disrupt": "true"}
SETTINGS = NodeSettings(headroom=0.1, hold_seconds=120)


def ranked(*parts, **settings):
    order = Ranking(view(*parts, node_settings=NodeSettings(**settings))).in_order()
    return " ".join(node.name for node in order)


@pytest.mark.parametrize(
    "pin",
    [
        pytest.param(b.node("n1", annotations=KEEP), id="do-not-disrupt on the node"),
        pytest.param(
            b.node(
                "n1", annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
            ),
            id="scale-down-disabled",
        ),
        pytest.param(b.workload("db", [b.at("n1", annotations=KEEP)]), id="on a pod"),
        pytest.param(b.pod("bare", "n1"), id="a pod that will never leave"),
        pytest.param(b.workload("db", "n1", volumes=[{"name": "d", "emptyDir": {}}]), id="data"),
    ],
)
def test_a_node_that_cannot_be_emptied_is_not_ranked_and_loses_its_pods_last(pin):
    parts = [b.nodes("n1 n2"), pin, b.workload("web", "n1 n2"), b.workload("x", "n2 n2 n2")]
    assert ranked(parts) == "n2"
    assert b.nodes_of(b.choose(parts, 1).victims) == "n2"


def test_local_data_does_not_pin_a_pod_that_a_scale_down_may_take():
    web = b.workload("web", "n1 n1", volumes=[{"name": "d", "emptyDir": {}}])
    assert ranked(b.nodes("n1"), web, b.autoscaler("web", 1)) == "n1"


@pytest.mark.parametrize(
    ("strategy", "order"),
    [
        ("fewest-pods", "n2 n1 n3"),
        ("most-unallocated-cpu-per-pod", "n3 n2 n1"),
        ("smallest", "n1 n2 n3"),
        ("largest", "n3 n2 n1"),
    ],
)
def test_strategies(strategy, order):
    nodes = [b.node("n1", cpu="2"), b.node("n2", cpu="4"), b.node("n3", cpu="16")]
    parts = [nodes, b.workload("web", "n1 n2 n3"), b.workload("other", "n1 n3 n3")]
    assert ranked(parts, ranking=Strategy(strategy)) == order
    profiles = b.chooser_factory(Settings(nodes=NodeSettings(ranking=Strategy(strategy))))
    assert b.nodes_of(b.choose(parts, 2, choosers=profiles).victims) == order[:2]


def test_the_random_order_follows_its_seed():
    nodes = [b.node(f"n{index}") for index in range(12)]
    first, again, other = (ranked(nodes, ranking=Strategy.RANDOM, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_default_prefers_pods_that_can_be_scaled_away_to_fewer_that_cannot():
    parts = [
        b.nodes("n1 n2 n3"),
        b.workload("static", "n1"),
        b.workload("web", "n2 n2" + " n3" * 18),
    ]
    assert ranked(parts, b.autoscaler("web", 1)).startswith("n2 n1")
    assert ranked(parts, b.autoscaler("web", 20)).startswith("n1 n2")


def test_an_unknown_strategy_is_named():
    with pytest.raises(InputError, match="Did you mean fewest-pods"):
        parse_settings({"nodes": {"ranking": "fewest-pod"}}, "config")


@pytest.mark.parametrize(
    ("claim", "code"),
    [
        (b.node_claim("n2", "Drifted"), "node-unwanted"),
        (b.node_claim("n2", "DisruptionReason"), "node-going"),
        (b.node_claim("n2", created=format_time(b.NOW - 84_000), life="24h"), "node-unwanted"),
        (b.node_claim("n2", created=format_time(b.NOW - 70_000), life="24h"), None),
        (b.node_claim("n2", "Consolidatable"), None),
    ],
)
def test_nodes_that_karpenter_will_replace_come_first(claim, code):
    parts = [b.nodes("n1 n2"), claim, b.workload("web", "n1 n2"), b.workload("x", "n2 n2")]
    assert ranked(parts) == ("n2 n1" if code else "n1 n2")
    [victim] = b.choose(parts, 1).victims
    assert b.codes(victim.reasons) == [code or "emptiest-node"]


def loaded(pods_per_zone):
    """Two zones of four nodes, each of which holds four of these pods."""
    places = [f"{zone}{index % 4}" for zone in "ab" for index in range(pods_per_zone)]
    return b.cluster(b.nodes("a0 a1 a2 a3 b0 b1 b2 b3"), b.workload("web", places, cpu="1"))


def after(*steps):
    """The size of the set after each (seconds, pods per zone)."""
    sizes, ebbing = [], None
    for seconds, pods in steps:
        cluster = loaded(pods)
        if ebbing:
            cluster.put(ebbing)
        ebbing = next_ebbing(view(cluster, now=b.NOW + seconds, node_settings=SETTINGS))
        sizes.append(len(ebbing.nodes))
    return sizes


def test_the_set_is_what_each_zone_can_spare_and_never_all_of_a_zone():
    assert after((0, 16), (1, 10), (2, 7), (3, 0)) == [0, 2, 4, 6]


def test_it_is_given_back_at_once_and_does_not_flap():
    assert after((0, 7), (1, 8), (2, 7), (3, 8), (4, 7), (1000, 7)) == [4, 2, 2, 2, 2, 4]


def test_a_member_stays_though_another_node_ranks_better_now():
    cluster = b.cluster(b.nodes("a0 a1"), b.workload("web", "a0 a0 a1"), b.ebbing_state("a0"))
    assert next_ebbing(view(cluster, node_settings=SETTINGS)) == cluster.ebbing
    assert list(cluster.ebbing.nodes) == ["a0"]


def test_a_scale_up_takes_nodes_back_before_its_pods_exist():
    top, replica_set, *pods = b.workload("web", "a1", cpu="1")
    replica_set["spec"]["replicas"] = 6
    cluster = b.cluster(b.nodes("a0 a1"), top, replica_set, pods, b.ebbing_state("a0"))
    assert not next_ebbing(view(cluster, node_settings=SETTINGS)).nodes


def test_a_pod_that_fits_no_node_holds_none_back():
    cluster = b.cluster(b.nodes("a0 a1"), b.workload("huge", [b.at(None)], cpu="64"))
    assert len(next_ebbing(view(cluster, node_settings=SETTINGS)).nodes) == 1


def test_room_in_another_pool_does_not_count():
    pools = [
        b.node(f"a{index}", labels={"karpenter.sh/nodepool": f"pool-{index}"}) for index in (0, 1)
    ]
    assert not next_ebbing(view(pools, node_settings=SETTINGS)).nodes


def test_scale_downs_draw_from_ebbing_nodes_but_not_against_a_spread():
    web = b.workload("web", "a1 a2 b1", spreads=[b.spread("web")])
    parts = [b.nodes("a1 a2 b1"), web, b.workload("x", "a2 a2"), b.ebbing_state("a2", "b1")]
    [victim] = b.choose(parts, 2).victims
    assert (victim.pod.node_name, b.codes(victim.reasons)[-1]) == ("a2", "ebbing-node")


def test_no_other_config_map_is_read():
    other = b.ebbing_state("a1")
    other["metadata"]["name"] = "settings"
    cluster = b.cluster(b.nodes("a1"), other, other)
    assert not cluster.ebbing.nodes
    assert cluster.get(Ref("ConfigMap", "", "settings")) is None


@pytest.mark.parametrize(
    ("cpu", "waiting", "replicas", "victims"),
    [
        pytest.param("1", 1, 5, "n3", id="one is enough"),
        pytest.param("2", 1, 4, "n3 n3", id="it takes two from one node"),
        pytest.param("1", 1, 4, "n1 n3", id="then the rank decides again"),
        pytest.param("1", 2, 4, "n3 n3", id="two are waiting"),
        pytest.param("4", 1, 5, "n1", id="no choice helps"),
    ],
)
def test_making_room(cpu, waiting, replicas, victims):
    stuck = b.workload("stuck", [b.at(None)] * waiting, cpu=cpu, nodeSelector={b.HOST: "n3"})
    web = b.workload("web", "n1 n2 n2 n3 n3 n3", cpu="1")
    chosen = b.choose([b.nodes("n1 n2 n3"), web, b.workload("x", "n3", cpu="1"), stuck], replicas)
    assert b.nodes_of(chosen.victims) == victims
    assert ("makes-room" in b.codes(chosen.victims[0].reasons)) == ("n3" in victims)


def test_a_reason_is_given_also_when_the_room_is_no_longer_needed():
    stuck = b.workload("stuck", [b.at(None)], cpu="4")
    cluster = b.cluster(b.nodes("n1 n2"), b.workload("web", "n1 n2", cpu="1"), stuck)
    replica_set = cluster.workloads[Ref("ReplicaSet", "default", "web-r1")]
    first, second = pods = cluster.active_pods(replica_set)
    [room] = MakeRoom(DEFAULT_SCHEDULERS).scorers(
        ScaleDown(replica_set, pods, WhatIf(cluster), b.NOW)
    )
    room.shift(room.group(first), -1)
    assert room.reason(room.group(second)).message == "it makes room on n2 for Pending pods"


def test_a_frozen_cluster_does_not_follow():
    cluster = loaded(4)
    frozen = cluster.frozen()
    cluster.remove(Ref("Pod", "default", "web-r1-0"))
    assert (len(frozen.pods_by_node["a0"]), frozen.requested["a0"][0]) == (1, 1000)
    assert "a0" not in cluster.requested


def test_zones_are_given_back_in_step():
    def members(pods_in_b):
        places = ["a0"] * 4 + ["b0"] * pods_in_b
        parts = (
            b.nodes("a0 a1 b0 b1"),
            b.workload("web", places, cpu="1"),
            b.ebbing_state("a1", "b1"),
        )
        return list(next_ebbing(view(*parts, node_settings=SETTINGS)).nodes)

    assert (members(3), members(1)) == ([], ["b1"])


def test_a_ranking_follows_a_change_to_an_hpa():
    parts = [
        b.nodes("n1 n2 n3"),
        b.workload("static", "n1"),
        b.workload("web", "n2 n2" + " n3" * 18),
    ]
    cluster, firsts = b.cluster(parts), []
    for least in (1, 20, 1):
        cluster.put(*b.cluster(b.autoscaler("web", least)).every(Hpa))
        firsts.append(next(Ranking(view(cluster, node_settings=SETTINGS)).in_order()).name)
    assert firsts == ["n2", "n1", "n2"]


def test_a_surge_is_no_rise_in_demand():
    def requested(parts):
        [pool] = Capacity(view(b.nodes("n1 n2"), parts)).pools.values()
        return pool.requested.tolist()

    surging = b.detach(b.workload("x", "n1 n2"), "x-r1-0")
    for workload in surging[:2]:
        workload["spec"]["replicas"] = 1
    assert requested(surging) == requested(b.workload("x", "n1"))
