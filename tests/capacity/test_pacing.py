"""Which drains the loop makes, which it leaves, and why."""

import gc
import math
import random
import weakref

import pytest
from msgspec.structs import replace

from ebb.capacity.ebbing import choose_ebbing
from ebb.capacity.pacer import Pacer
from ebb.capacity.ranking import Ranking
from ebb.model.node_state import EbbingSet
from ebb.model.refs import Ref
from ebb.model.settings import LoopSettings, NodeSettings, Settings, Strategy
from ebb.moves.consolidation.batch import replan_drain
from ebb.moves.run_state import RunState
from ebb.moves.scope import Scope
from ebb.moves.view import ClusterView
from harness import builders as b
from harness.cases.drains import KEEP
from harness.views import view

HOUR, DAY = 3600, 86400
SCOPE = Scope.of_controller(all_workloads=True)


class Loop(Pacer):
    """The pacer, after the ebbing set has been brought up to date as the controller does it."""

    def __init__(self, settings):
        super().__init__(settings.loops)
        self.settings = settings

    def view(self, cluster, at=0, max_tainted=30, **run):
        evictions = replace(self.settings.evictions, max_fenced_nodes=max_tainted)
        settings = replace(self.settings, evictions=evictions)
        return ClusterView(cluster, b.NOW + at, settings, run=RunState(SCOPE, **run))

    def due(self, view):
        ebbing, self.tainted = choose_ebbing(view, self.limits(view))
        view.cluster.put(ebbing)
        return super().due(view)


def pacer(nodes=(), **loops):
    loops = LoopSettings(**{"removable_seconds": 0, "min_per_zone": 0, **loops})
    return Loop(Settings(nodes=NodeSettings(**dict(nodes)), loops=loops))


def verdicts(paced, cluster, at=0):
    paced.due(paced.view(cluster, at))
    return {name: str(reason.code) for name, reason in paced.reasons.items()}


def batch(paced, cluster, at=0, **options):
    seen = paced.view(cluster, at, **options)
    return paced.batch(seen, paced.due(seen))


def drained(found):
    return [removal.node for removal in found.plan.remove]


def two_nodes(on_n1, on_n2, *more):
    """Nodes of 4 cpus, and pods of 250m. Only n1 may go."""
    places = " ".join(["n1"] * on_n1 + ["n2"] * on_n2)
    nodes = [b.node("n1"), b.node("n2", annotations=KEEP)]
    return b.cluster(nodes, b.workload("web", places, cpu="250m"), *more)


def test_with_nothing_learned_a_spare_node_is_drained():
    paced = pacer()
    assert drained(batch(paced, two_nodes(2, 8))) == ["n1"]
    assert paced.reasons["n1"].message.endswith("it takes 2 moves")


def test_a_node_whose_room_is_needed_is_not_weighed():
    assert verdicts(pacer(), two_nodes(8, 9)) == {}


def test_a_node_that_scale_downs_are_emptying_is_left():
    paced, hpa = pacer(), b.autoscaler("web", 1)
    for step, pods in enumerate([6, 5, 4, 3]):
        found = verdicts(paced, two_nodes(pods, 8, hpa), step * 300)
    assert found["n1"] == "emptying"


def test_it_is_drained_once_the_scale_downs_have_ended():
    paced, hpa = pacer(), b.autoscaler("web", 1)
    verdicts(paced, two_nodes(6, 8, hpa))
    cluster = two_nodes(3, 8, hpa)
    found = [verdicts(paced, cluster, at)["n1"] for at in range(300, 3 * HOUR, 300)]
    assert (found[0], found[-1]) == ("emptying", "drain-pays")


def test_a_node_that_never_gets_emptier_is_drained_though_pods_come_and_go():
    paced, hpa = pacer(), b.autoscaler("web", 1)
    clusters = [two_nodes(3, 8, hpa), two_nodes(3, 5, hpa)]
    found = [verdicts(paced, clusters[step % 2], step * 300)["n1"] for step in range(49)]
    assert (found[1], found[-1]) == ("emptying", "drain-pays")


@pytest.mark.parametrize(
    ("bought", "expected"), [("on-demand", "drain-pays"), ("spot", "needed-soon")]
)
def test_a_move_buys_less_on_a_spot_node(bought, expected):
    paced, node = pacer(), b.node("n1", labels={"karpenter.sh/capacity-type": bought})
    for hour, pods in enumerate([10, 11, 12]):
        cluster = two_nodes(3, pods)
        cluster.put(b.cluster(node).nodes["n1"])
        found = verdicts(paced, cluster, hour * HOUR)
    assert found["n1"] == expected


@pytest.mark.parametrize(("is_new", "expected"), [(False, "drain-pays"), (True, "needed-soon")])
def test_a_node_that_was_just_launched_is_left_while_demand_rises(is_new, expected):
    paced, alone = pacer(), b.cluster(b.node("n2"), b.workload("web", "n2 " * 12, cpu="250m"))
    verdicts(paced, alone if is_new else two_nodes(1, 11))
    assert verdicts(paced, two_nodes(1, 12), HOUR)["n1"] == expected


def test_pods_at_their_minimum_are_not_waited_for():
    paced, hpa = pacer(), b.autoscaler("web", 11)
    for step, pods in enumerate([6, 5, 4, 3]):
        found = verdicts(paced, two_nodes(pods, 8, hpa), step * 300)
    assert found["n1"] == "drain-pays"


def test_a_node_that_rising_demand_will_need_is_left():
    paced = pacer()
    for step, pods in enumerate([8, 9, 10, 11]):
        found = verdicts(paced, two_nodes(3, pods), step * 300)
    assert found["n1"] == "needed-soon"


@pytest.mark.parametrize(("hour", "expected"), [(31, "drain-pays"), (43, "needed-soon")])
def test_yesterday_foretells_a_rise_that_has_not_begun(hour, expected):
    """Demand is high from hour 20 to hour 23. The HPA's minimum says that no pod will leave."""
    paced, hpa = pacer(), b.autoscaler("web", 50)
    low, high = two_nodes(6, 8, hpa), two_nodes(14, 14, hpa)
    for at in range(0, hour * HOUR + HOUR * 3 // 4, 900):
        found = verdicts(paced, high if 20 <= at % DAY / HOUR < 23 else low, at)
    assert found["n1"] == expected


def test_a_decline_is_not_taken_for_a_dip():
    paced, hpa = pacer(), b.autoscaler("web", 50)
    yesterday, today = two_nodes(15, 15, hpa), two_nodes(7, 8, hpa)
    for hour in range(30):
        found = verdicts(paced, yesterday if hour < 20 else today, hour * HOUR)
    assert found["n1"] == "drain-pays"


def test_a_payback_of_zero_drains_whatever_is_spare():
    paced = pacer(payback_seconds=0)
    for step, pods in enumerate([8, 9, 10, 11]):
        found = verdicts(paced, two_nodes(3, pods), step * 300)
    assert found["n1"] == "drain-pays"


def test_a_clock_that_is_set_back_stops_nothing():
    paced, cluster = pacer(removable_seconds=60), two_nodes(2, 8)
    due = [paced.due(paced.view(cluster, at)) for at in (0, -DAY, 60 - DAY)]
    assert due == [[], [], ["n1"]]


def test_a_blocked_node_has_its_blocker_for_a_reason():
    cluster = two_nodes(1, 8, b.pod("debug", "n1"))
    paced = pacer()
    assert verdicts(paced, cluster)["n1"] == "unowned-pod"
    assert paced.due(paced.view(cluster)) == []


def test_an_empty_node_is_room_only_if_nothing_would_remove_it():
    assert drained(batch(pacer(), two_nodes(2, 0))) == ["n1"]
    going = b.cluster(b.nodes("n1 n2"), b.workload("web", "n1 n1"))
    assert verdicts(pacer(), going) == {}


def test_an_empty_node_is_fenced_while_another_is_drained():
    nodes = [b.nodes("n1 n2"), b.node("n3", annotations=KEEP)]
    cluster, paced = b.cluster(nodes, b.workload("x", "n1 n3 n3")), pacer()
    found = batch(paced, cluster)
    [step] = replan_drain(view(cluster), paced.options, found, ["n1"], []).commands
    assert (drained(found), step.keep_off) == (["n1"], ("n2",))
    assert not drained(batch(pacer(), cluster, max_tainted=0))


def test_a_node_that_cannot_be_drained_does_not_stand_in_the_way():
    pinned = b.workload("pinned", "n1", cpu="1", nodeSelector={b.HOST: "n1"})
    cluster = b.cluster(b.nodes("n1 n2 n3"), pinned, b.workload("web", "n2 n2 n3 n3 n3", cpu="1"))
    paced = pacer()
    assert [drained(batch(paced, cluster, at)) for at in (0, 60)] == [[], ["n2"]]
    assert paced.reasons["n1"].code != "drain-pays"


def test_of_two_nodes_the_one_without_a_busy_pod_goes_first():
    nodes = [b.nodes("n1 n2"), b.node("n3", annotations=KEEP)]
    cluster = b.cluster(nodes, b.workload("web", "n1 n2 n3"))
    busy = dict.fromkeys(cluster.pods_by_node["n1"], 1)
    assert drained(batch(pacer(), cluster)) == ["n1"]
    assert drained(batch(pacer(), cluster, busy=busy)) == ["n2"]


def test_a_pause_starts_the_wait_again():
    paced, cluster = pacer(removable_seconds=120), two_nodes(2, 8)
    paced.due(paced.view(cluster))
    paced.pause()
    assert (paced.due(paced.view(cluster, 120)), paced.next_due) == ([], b.NOW + 240)
    assert (paced.due(paced.view(cluster, 240)), paced.next_due) == (["n1"], math.inf)


def random_cluster(seed):
    rng = random.Random(seed)
    names = [f"{zone}{index}" for zone in "ab" for index in range(4)]
    parts = [b.node(name, unschedulable=rng.random() < 0.1) for name in names]
    for index in range(6):
        places = rng.choices(names, k=rng.randint(1, 10))
        namespace = "kube-system" if index == 0 and seed % 2 else "default"
        parts.append(b.workload(f"w{index}", places, cpu="500m", ns=namespace))
        if index > 2:
            parts.append(b.autoscaler(f"w{index}", rng.randint(1, 3)))
    return b.cluster(parts)


@pytest.mark.parametrize("strategy", Strategy)
def test_due_nodes_are_ebbing_in_the_order_of_their_rank_and_never_anchors(strategy):
    count = 0
    for seed in range(20):
        cluster, paced = random_cluster(seed), pacer({"ranking": strategy})
        for at in (0, HOUR):
            seen = paced.view(cluster, at)
            due = paced.due(seen)
            ranked = [node.name for node in Ranking(seen, loop=paced.limits(seen)).ebbing()]
            assert due == [name for name in ranked if name in due]
            assert cluster.ebbing.anchors.keys().isdisjoint(cluster.ebbing.nodes)
            count += len(due)
    assert count > 20


@pytest.mark.parametrize(
    "stored",
    [
        pytest.param(EbbingSet(), id="it is not ebbing"),
        pytest.param(EbbingSet({"n1": b.NOW}, anchors={"n1": 1}), id="it is also an anchor"),
    ],
)
def test_the_loop_follows_the_stored_set(stored):
    cluster, paced = two_nodes(2, 8), pacer()
    cluster.put(stored)
    assert Pacer(paced.settings.loops).due(paced.view(cluster)) == []


def one_to_spare(on_n1, **n1):
    """n1 has the fewest pods, and the cluster can spare either n1 or n2."""
    nodes = [b.node("n1", **n1), b.node("n2", labels={"team": "x"}), b.node("n3")]
    return b.cluster(nodes, b.workload("web", "n2 n2 n3 n3 n3", cpu="1"), on_n1)


DNS = [
    b.workload("dns", "n1", ns="kube-system", cpu="2500m"),
    b.budget("dns", "dns", ns="kube-system", maxUnavailable=1),
]
ONE_LARGE = b.workload("one", "n1", cpu="2500m")


@pytest.mark.parametrize(
    ("on_n1", "loops", "goes", "said_of_n1"),
    [
        pytest.param(ONE_LARGE, {}, "n1", "drain-pays", id="nothing is in the way"),
        pytest.param(DNS, {}, "n2", "not-opted-in", id="a pod in kube-system"),
        pytest.param(ONE_LARGE, {"node_selector": "team=x"}, "n2", None, id="not selected"),
        pytest.param(ONE_LARGE, {"threshold": 0.55}, "n2", None, id="over the threshold"),
    ],
)
def test_a_node_that_the_loop_leaves_makes_way(on_n1, loops, goes, said_of_n1):
    cluster, paced = one_to_spare(on_n1), pacer(**loops)
    cluster.put(EbbingSet({"n1": b.NOW - HOUR}))
    found = verdicts(paced, cluster)
    assert list(cluster.ebbing.nodes) == [goes]
    assert (found[goes], found.get("n1")) == ("drain-pays", said_of_n1)


def test_a_new_member_keeps_its_place_for_the_hold():
    cluster, paced = one_to_spare(ONE_LARGE), pacer()
    cluster.put(EbbingSet({"n2": b.NOW}))
    assert [paced.due(paced.view(cluster, at)) for at in (60, 120)] == [["n2"], ["n1"]]


def test_a_cordoned_node_is_left_and_its_pods_need_room():
    cordon = b.taint("node.kubernetes.io/unschedulable", "NoSchedule")
    cluster = one_to_spare(ONE_LARGE, unschedulable=True, taints=[cordon])
    assert verdicts(pacer(), cluster) == {"n1": "cordoned"}


def test_of_two_like_nodes_the_expensive_one_goes():
    spot = b.node("n1", labels={"karpenter.sh/capacity-type": "spot"})
    cluster = b.cluster(spot, b.node("n2"), b.workload("web", "n1 n2 n2"))
    assert verdicts(pacer(), cluster) == {"n2": "drain-pays"}


@pytest.mark.parametrize(
    ("loops", "ebbing"),
    [
        pytest.param({}, ["a1"], id="the other zone has room"),
        pytest.param({"headroom": 0.2}, [], id="but not with the loop's headroom"),
        pytest.param({"min_per_zone": 2}, [], id="the zone must keep its nodes"),
    ],
)
def test_a_node_that_only_the_pool_can_spare_ebbs_without_the_taint(loops, ebbing):
    web = b.workload("web", "a1 a1 a2 a2 a2 b1 b1 b1 b2 b2 b2", cpu="1")
    cluster, paced = b.cluster(b.nodes("a1 a2 b1 b2"), web), pacer(**loops)
    assert paced.due(paced.view(cluster)) == ebbing
    assert (list(cluster.ebbing.nodes), paced.tainted) == (ebbing, set())


def test_a_failed_plan_is_not_taken_for_a_rise_in_demand():
    pinned = b.workload("pinned", "a1", nodeSelector={b.HOST: "a1"})
    cluster = b.cluster(b.node("a1"), b.node("b1", annotations=KEEP), pinned)
    paced = pacer()
    assert [drained(batch(paced, cluster, at)) for at in (0, 60)] == [[], []]
    assert cluster.ebbing == EbbingSet({"a1": b.NOW})


def test_a_cluster_without_nodes_has_none_to_drain():
    assert verdicts(pacer(), b.cluster(b.workload("web", [b.at(None)]))) == {}


def test_a_deleted_workload_is_forgotten():
    paced, cluster = pacer(), two_nodes(4, 8, b.workload("old", "n2 n2"))
    ref = Ref("Deployment", "default", "old")
    verdicts(paced, cluster)
    cluster.put(replace(cluster.workloads[ref], replicas=1))
    verdicts(paced, cluster, 60)
    assert verdicts(paced, two_nodes(4, 8), 120)["n1"] == "drain-pays"


def test_a_pass_frees_its_copy_of_the_cluster_without_the_garbage_collector():
    """Full collections are rare in the controller, so copies in a cycle would pile up."""
    paced = pacer()
    cluster = two_nodes(2, 8, b.budget("web", "web", minAvailable=1), b.quota({"pods": "50"}))
    copy = weakref.ref(cluster)
    gc.disable()
    try:
        assert paced.due(paced.view(cluster)) == ["n1"]
        del cluster
        assert copy() is None
    finally:
        gc.enable()
