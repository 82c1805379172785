"""A live drain follows its plan only while each move still holds."""

from harness import builders as b
from harness.cases.drains import KEEP
from harness.sandbox.live import act


def on_first_eviction(gateway, change):
    done = []

    def once(call):
        if call.path.endswith("/eviction") and not done:
            done.append(change())

    gateway.before = once


def test_a_move_whose_node_has_closed_since_the_plan_goes_to_another(api, gateway):
    api.load(b.nodes("n1 n2"), b.workload("x", "n1 n1 n1", strategy=b.rolling(1, 0)))

    def swap_nodes():
        api.create(b.node("n3"))
        api.patch("Node", "n2", {"spec": {"unschedulable": True}})

    on_first_eviction(gateway, swap_nodes)
    status, result = act(gateway, "drain", "n1")
    assert (status, result["emptied"], api.places("x")) == (0, ["n1"], "n2 n3 n3")


def test_a_stuck_pod_moves_once_it_has_room(api, gateway):
    small = b.node("n2", cpu="1")
    api.load(b.node("n1"), small, b.workload("x", "n1 n1"), b.workload("large", "n1", cpu="2"))
    on_first_eviction(gateway, lambda: api.create(b.node("n3")))
    status, result = act(gateway, "drain", "n1")
    assert (status, result["stuck"], api.places("large")) == (0, [], "n3")


def test_a_consolidation_of_more_pods_than_it_plays_through_each_time_ends(api):
    pods = [b.workload(f"w{index}", "n1 n1") for index in range(11)]
    api.load(b.node("n1"), b.node("n2", annotations=KEEP), pods)
    status, result = act(api, "consolidate")
    assert (status, result["emptied"], len(result["evicted"])) == (0, ["n1"], 22)


def test_a_large_consolidation_stops_as_soon_as_its_pods_no_longer_fit(api, gateway, tmp_path):
    pods = [b.workload(f"w{index}", "n1 n1") for index in range(15)]
    api.load(b.node("n1"), b.node("n2", annotations=KEEP), pods)
    intruder = b.pod("intruder", "n2", spec=b.pod_spec(cpu="1500m"))
    on_first_eviction(gateway, lambda: api.create(intruder))
    config = tmp_path / "config.yaml"
    config.write_text("evictions: {atOnce: 1}")
    status, result = act(gateway, "consolidate", "--config", config)
    assert (status, [each["node"] for each in result["givenUp"]]) == (1, ["n1"])
    assert len(result["evicted"]) <= 2
