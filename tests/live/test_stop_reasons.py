"""The code with which a command says why it has left work undone."""

import json

import pytest
from aiohttp import web

from harness import builders as b
from harness.cases.drains import never_ready, skewed
from harness.commands import codes_in, run_ebb
from harness.sandbox.live import act, eventually, marked, per_zone, started_ebb
from harness.sandbox.moves import detached


def forbidding(path_end):
    def answer(call):
        is_forbidden = call.changes_something and call.path.endswith(path_end)
        return web.Response(status=403, text="denied") if is_forbidden else None

    return answer


@pytest.mark.parametrize(
    ("forbidden", "code"),
    [
        pytest.param("/eviction", "eviction-refused", id="the eviction"),
        pytest.param("/nodes/a1", "cluster-error", id="the cordon"),
    ],
)
def test_a_drain_stops_at_a_write_that_is_forbidden(api, gateway, forbidden, code):
    api.load(b.nodes("a1 a2"), b.workload("web", "a1 a2", annotations={b.MOVE: "evict-first"}))
    gateway.before = forbidding(forbidden)
    status, result = act(gateway, "drain", "a1")
    assert (status != 0, result["stopped"]["code"], api.places()) == (True, code, "a1 a2")


def test_a_drain_stops_when_an_object_appears_that_it_cannot_read(api):
    with api.custom_kind("karpenter.sh/v1", "NodePool", "Cluster"):
        api.load(b.nodes("a1 a2"), never_ready("web", "a1"))
        with started_ebb(api, "drain", "a1", "--yes") as drain:
            eventually(lambda: detached(api))
            api.create(b.node_pool(budgets="all"))
            status, result = drain.finish()
    assert (status, result["stopped"]["code"], result["evicted"]) == (1, "unreadable-object", [])
    assert detached(api) == []


def test_rebalancing_stops_when_a_replacement_comes_back_to_the_same_node(api, gateway):
    rules = {"spreads": [b.spread("web", hard=False)], "annotations": {b.MOVE: "evict-first"}}
    api.load(b.nodes("a1 b1"), b.workload("web", "a1 a1", **rules))

    def bind_new_pods_to_a1(call):
        """As an admission webhook might, of which ebb knows nothing."""
        if call.path.endswith("/eviction"):
            template = {"spec": {"template": {"spec": {"nodeName": "a1"}}}}
            api.patch("Deployment", "web", {"spec": {"paused": True}})
            api.patch("ReplicaSet", "web-r1", template)

    gateway.before = bind_new_pods_to_a1
    status, result = act(gateway, "rebalance", "--preferences")
    assert (status, result["stopped"]["code"], len(result["evicted"])) == (1, "misjudged", 1)


def test_rebalancing_says_when_its_limit_leaves_more_to_do(api):
    api.load(skewed())
    _, result = act(api, "rebalance", "--max-evictions=1")
    assert (codes_in(result["warnings"]), len(result["evicted"])) == (["max-evictions"], 1)
    assert per_zone(api.wait_for("web", 6))[0] == 5


def test_cleanup_reports_the_mark_that_it_may_not_remove(api, gateway):
    mark = {b.COST: "-1", b.MANAGED: "-1"}
    api.load(b.node("a1"), [b.pod(name, "a1", annotations=mark) for name in ("free", "locked")])
    gateway.before = forbidding("/pods/locked")
    done = run_ebb("cleanup", "-ojson", KUBECONFIG=gateway.kubeconfig)
    result = json.loads(done.stdout)
    assert (codes_in(result["warnings"]), result["pods"]) == (["left-undone"], ["default/free"])
    assert (done.returncode != 0, len(marked(api.pods()))) == (True, 1)
