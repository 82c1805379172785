"""NodePools and Cluster Autoscaler's status, read from a real API server."""

import json

import pytest

from ebb.inputs.decoding.resources import AUTOSCALER_STATUS, BUILT_IN, NODE_POOL
from harness import builders as b
from harness.commands import run_ebb
from harness.sandbox.live import act

ALWAYS = {"nodes": "0", "schedule": "* * * * *", "duration": "1h"}
GROUP = {"eks.amazonaws.com/nodegroup": "system"}


@pytest.fixture(scope="module")
def node_pools(control_plane):
    with control_plane.custom_kind("karpenter.sh/v1", "NodePool", "Cluster"):
        yield


@pytest.fixture
def frozen(api, node_pools):
    """A frozen NodePool, and a node group at its minimum. Each has room for both pods."""
    api.load(b.karpenter_node("a1"), b.node("a2", labels=GROUP), b.workload("x", "a1 a2"))
    api.create(b.node_pool(budgets=[ALWAYS]), b.autoscaler_status({"eks-system-1": 1}))
    yield api
    api.call("DELETE", NODE_POOL.path())
    api.call("DELETE", AUTOSCALER_STATUS.path("kube-system", AUTOSCALER_STATUS.only_name))


def plan(*arguments, **options):
    done = run_ebb("plan", "-o", "json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def why_kept(result):
    return {kept["node"]: [why["code"] for why in kept["reasons"]] for kept in result["keep"]}


def test_a_plan_reads_them_live_and_from_a_snapshot(frozen):
    expected = {"a1": ["pool-frozen"], "a2": ["group-minimum"]}
    assert why_kept(plan(KUBECONFIG=frozen.kubeconfig)) == expected
    snapshot = run_ebb("snapshot", KUBECONFIG=frozen.kubeconfig).stdout
    assert why_kept(plan("-f", "-", stdin=snapshot.encode())) == expected


def test_nothing_is_evicted_until_a_freeze_ends(frozen):
    before = frozen.evictions()
    status, result = act(frozen, "consolidate")
    assert (status, why_kept(result)["a1"]) == (0, ["pool-frozen"])
    assert (frozen.evictions(), frozen.taints()) == (before, {})
    frozen.patch("NodePool", "general", {"spec": {"disruption": {"budgets": [{"nodes": "1"}]}}})
    status, result = act(frozen, "consolidate")
    assert (status, result["emptied"], frozen.places("x")) == (0, ["a1"], "a2 a2")


def test_a_missing_permission_is_a_warning_that_a_snapshot_keeps(frozen, tmp_path):
    def missing(result):
        found = (why for why in result["warnings"] if why["code"] == "missing-permission")
        return " ".join(why["message"] for why in found)

    rules = [
        {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": ["list"]}
        for kind in BUILT_IN
    ]
    user = {"token": frozen.account("sees-no-manager", rules)}
    kubeconfig = frozen.kubeconfig_with(tmp_path / "config", user=user)
    snapshot = run_ebb("snapshot", KUBECONFIG=kubeconfig)
    live, saved = plan(KUBECONFIG=kubeconfig), plan("-f", "-", stdin=snapshot.stdout.encode())
    for said in (missing(live), missing(saved), snapshot.stderr):
        assert "nodepools" in said
        assert "cluster-autoscaler-status" in said
