import pytest

from harness import builders as b
from harness.cases.drains import BROKEN, skewed
from harness.commands import run_ebb
from harness.sandbox.live import act, per_zone


@pytest.mark.parametrize(("parts", "fewest"), BROKEN.values(), ids=BROKEN)
def test_rules_are_mended_and_a_second_run_evicts_nothing(api, parts, fewest):
    api.load(parts)
    before = api.evictions()
    status, result = act(api, "rebalance")
    assert (status, len(result["evicted"]), result["left"]) == (0, fewest, [])
    assert act(api, "rebalance")[1]["planned"] == []
    assert (api.evictions() - before, api.taints()) == (fewest, {})


def test_a_taint_overrules_a_scheduler_that_would_put_the_pod_back(api):
    rules = {"spreads": [b.spread("web", hard=False)]}
    busy = b.workload("busy", "b1", cpu="3800m")
    api.load(b.nodes("a1 b1"), busy, b.workload("web", "a1 a1", **rules))
    assert act(api, "rebalance")[1]["planned"] == []
    status, result = act(api, "rebalance", "--preferences")
    assert (status, result["planned"][0]["fence"]) == (0, ["a1"])
    assert (api.places("web"), api.taints()) == ("a1 b1", {})


def test_a_budget_paces_it(api):
    api.load(skewed(), b.budget("web", "web", maxUnavailable=1))
    assert (
        "would evict 4 pods" in run_ebb("rebalance", "--dry-run", KUBECONFIG=api.kubeconfig).stdout
    )
    assert act(api, "rebalance")[0] == 0
    assert per_zone(api.wait_for("web", 6)) == [2, 2, 2]
