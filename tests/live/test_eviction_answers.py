"""Refusals of an eviction that are no reason to stop."""

import itertools

import pytest
from aiohttp import web

from harness import builders as b
from harness.cases.drains import KEEP
from harness.sandbox.live import act, path_of

TERMINATING = {
    "kind": "Status",
    "code": 403,
    "reason": "Forbidden",
    "message": "unable to create new content in namespace default because it is being terminated",
    "details": {"causes": [{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]},
}


@pytest.fixture
def gateway(api, gateway):
    api.load(b.node("a1"), b.node("a2", annotations=KEEP), b.workload("x", "a1 a2"))
    return gateway


def evictions(gateway):
    return [call for call in gateway.calls if call.path.endswith("/eviction")]


def test_an_eviction_waits_as_long_as_the_server_asks(api, gateway):
    def overloaded_at_first(call):
        if evictions(gateway) == [call]:
            return web.Response(status=429, text="Too many requests", headers={"Retry-After": "3"})
        return None

    gateway.before = overloaded_at_first
    status, result = act(gateway, "consolidate")
    assert (status, result["emptied"], api.places("x")) == (0, ["a1"], "a2 a2")
    [(refused, granted)] = itertools.pairwise(evictions(gateway))
    assert granted.at - refused.at >= 3


@pytest.mark.parametrize("how", ["replace-first", "evict-first"])
def test_one_refused_eviction_holds_up_no_other(api, gateway, how):
    api.annotate("Deployment", "x", {b.MOVE: how})
    api.load(b.workload("y", "a1 a2", starts_in=1))

    def refuse_x(call):
        is_refused = call.path.endswith("/x-r1-0/eviction") and "a1" in api.places("y")
        return web.Response(status=429, text="DisruptionBudget") if is_refused else None

    gateway.before = refuse_x
    status, result = act(gateway, "drain", "a1", "--timeout=60s")
    assert status == 0, result["stopped"]
    assert [each["pod"] for each in result["evicted"]] == ["default/y-r1-0", "default/x-r1-0"]


def terminating(call):
    return web.json_response(TERMINATING, status=403) if call.path.endswith("/eviction") else None


def test_a_pod_in_a_terminating_namespace_is_waited_for(api, gateway):
    def gone_by_the_second_try(call):
        if evictions(gateway)[1:] == [call]:
            api.call("DELETE", path_of("Deployment", "x"))
        return terminating(call)

    gateway.before = gone_by_the_second_try
    status, result = act(gateway, "consolidate")
    assert (status, result["emptied"], result["evicted"]) == (0, ["a1"], [])


def test_a_namespace_that_never_finishes_is_named_and_not_a_permission(api, gateway):
    gateway.before = terminating
    status, result = act(gateway, "consolidate", "--timeout", "5s")
    assert (status, result["stopped"]["code"], api.taints()) == (1, "timeout", {})
    assert "to go with its namespace" in result["stopped"]["message"]
