"""What the flags that `ebb drain` shares with kubectl do to real pods."""

import pytest

from harness import builders as b
from harness.commands import codes_in
from harness.sandbox.live import act, names
from harness.sandbox.moves import Recording

NODES = b.nodes("a1 a2")


@pytest.mark.parametrize(
    ("how", "flags", "seconds"),
    [
        pytest.param("replace-first", [], 45, id="by default the pod's own"),
        pytest.param("replace-first", ["--grace-period=7"], 7, id="shorter, after a surge"),
        pytest.param("evict-first", ["--grace-period=90"], 90, id="longer, when evicted first"),
        pytest.param("evict-first", ["--grace-period=0"], 0, id="none at all"),
    ],
)
def test_the_grace_period_that_an_evicted_pod_gets(api, how, flags, seconds):
    settings = {"annotations": {b.MOVE: how}, "terminationGracePeriodSeconds": 45}
    api.load(NODES, b.workload("web", "a1 a2", **settings))
    with Recording(api) as seen:
        status, result = act(api, "drain", "a1", *flags)
    assert (status, [each["how"] for each in result["moves"]]) == (0, [how])
    assert seen.grace_periods == {"web-r1-0": seconds}


def test_pods_that_the_selector_leaves_out_stay_on_the_cordoned_node(api):
    api.load(NODES, b.workload("web", "a1 a1"), b.workload("db", "a1"), b.pod("bare", "a1"))
    before = api.evictions()
    status, result = act(api, "drain", "a1", "--pod-selector", "app=web")
    assert (status, result["stuck"], result["emptied"]) == (0, [], [])
    assert (api.places("web"), api.evictions() - before) == ("a2 a2", 2)
    assert names(pod for pod in api.pods() if pod["spec"]["nodeName"] == "a1") == {
        "db-r1-0",
        "bare",
    }
    assert api.get("Node", "a1")["spec"]["unschedulable"]


def test_a_pod_with_an_empty_dir_stays_until_the_flag_gives_up_its_data(api):
    scratch = [{"name": "scratch", "emptyDir": {}}]
    api.load(NODES, b.workload("cache", "a1", volumes=scratch), b.workload("web", "a1"))
    status, result = act(api, "drain", "a1")
    [stuck] = result["stuck"]
    assert (status, codes_in(stuck["reasons"])) == (1, ["local-storage"])
    assert (api.places("cache"), api.places("web")) == ("a1", "a2")
    status, result = act(api, "drain", "a1", "--delete-emptydir-data")
    assert (status, result["emptied"], api.places("cache")) == (0, ["a1"], "a2")
