"""The controller's work on nodes: the ebbing set, and the two loops that evict."""

import json
import time
from collections import Counter

from harness import builders as b
from harness.cases.drains import BLOCKED, KEEP, PREFERS_APART, never_ready, one_each, skewed
from harness.commands import run_ebb
from harness.sandbox.live import Controller, annotations, eventually, per_zone

FOREIGN = b.taint("example.com/theirs", "PreferNoSchedule", "1")
EAGER = {
    "intervalSeconds": 0.1,
    "removableSeconds": 0,
    "brokenSeconds": 0,
    "coolDownSeconds": 0,
    "headroom": 0,
    "minPerZone": 0,
}
BOTH = ("--consolidate", "--rebalance", "--all-workloads")


def loops(api, *flags, evictions=(), **settings):
    """`api` is anything with a kubeconfig."""
    config = {"loops": EAGER | settings, "evictions": dict(evictions)}
    return Controller(api.kubeconfig, "admission", *(flags or BOTH), config=config)


def wait_for_passes(gateway, count=10):
    """Until the loops have looked at the cluster that many more times, and acted on what they saw.

    A pass begins by reading ebb's ConfigMap, once the pass before has ended. Whatever else reads
    that ConfigMap goes on to patch it.
    """
    since = len(gateway.calls)

    def begun():
        calls = gateway.calls[since:]
        asked = Counter(call.method for call in calls if call.path.endswith("/configmaps/kube-ebb"))
        return asked["GET"] - asked["PATCH"]

    eventually(lambda: begun() > count, 120)


def pause(api, value):
    api.annotate("Namespace", "kube-system", {"kube-ebb.io/paused": value})


def test_the_ebbing_set_is_tainted_survives_a_restart_and_is_given_back(api):
    nodes = [b.node(name, taints=[FOREIGN]) for name in ("a1", "a2", "b1", "b2")]
    rules = {"cpu": "1", "spreads": [b.spread("web", hard=False)], "annotations": b.ENABLED}
    api.load(nodes, b.workload("web", "a1 a2 a2 b1 b1 b2", **rules))
    ebbing = {"a1": "ebbing", "b2": "ebbing"}
    with Controller(api.kubeconfig, "admission", "--taint-ebbing-nodes") as ebb:
        eventually(lambda: api.taints() == ebbing and len(api.events("Ebbing")) == 2)
        eventually(lambda: ebb.metric("ebb_ebbing_node", node="a1", zone="a") == 1)
    # By rank, a2 would be the one now.
    api.load(b.workload("small", "a1 a1 a1", cpu="10m"))
    with Controller(api.kubeconfig, "admission", "--taint-ebbing-nodes") as ebb:
        api.scale("web", 4)
        assert (api.places("web"), api.taints()) == ("a2 a2 b1 b1", ebbing)
        saved = json.loads(run_ebb("snapshot", KUBECONFIG=api.kubeconfig).stdout)["items"]
        assert b.cluster(saved).ebbing.nodes.keys() == ebbing.keys()
        api.set_replicas("web", 14)
        eventually(lambda: not api.taints() and ebb.metric("ebb_ebbing_nodes") == 0)
    assert all(node["spec"]["taints"] == [FOREIGN] for node in api.items("Node"))


def test_without_the_flags_their_marks_are_lifted_and_cleanup_leaves_no_trace(api):
    api.load(b.nodes("a1 a2"))
    with Controller(api.kubeconfig, "admission", "--taint-ebbing-nodes"):
        eventually(api.taints)
    api.load(
        [
            b.pod(value, "a2", annotations={b.SHELTER: b.OLD, b.SAFE: value})
            for value in ("false", "true")
        ]
    )
    with Controller(api.kubeconfig, "admission") as ebb:
        eventually(lambda: not api.taints() and ebb.metric("ebb_ebbing_nodes") == 1)
        eventually(lambda: not any(b.SHELTER in annotations(pod) for pod in api.pods()))
        assert [annotations(pod).get(b.SAFE) for pod in api.pods()] == [None, "true"]
    first, second = (
        json.loads(run_ebb("cleanup", "-ojson", KUBECONFIG=api.kubeconfig).stdout) for _ in "12"
    )
    assert [name.split("/")[0] for name in first["objects"]] == ["ConfigMap", "Secret", "Lease"]
    assert second["objects"] == []


def test_node_claims_are_read_where_karpenter_is_installed(api):
    with api.custom_kind("karpenter.sh/v1", "NodeClaim", "Cluster"):
        api.load(b.nodes("n1 n2"), b.workload("web", "n1 n2"), b.workload("x", "n2 n2"))
        api.create(b.node_claim("n2", "Drifted"))
        with Controller(api.kubeconfig, "admission", "--all-workloads"):
            assert [pod["spec"]["nodeName"] for pod in api.scale("web", 1)] == ["n1"]


def test_with_both_loops_on_evictions_stop_for_good(api, gateway):
    cases = [(parts, 0) for parts, _ in BLOCKED.values()]
    cases += [(one_each(), 0), (PREFERS_APART, 1)]
    # A second node could go only if the taint of the first were to last.
    cases += [(one_each(nodeTaintsPolicy="Honor"), 1)]
    # No autoscaler comes, so the taints are lifted again.
    with loops(gateway, evictions={"taintSeconds": 4}) as ebb:
        for parts, evictions in cases:
            pause(api, "true")
            eventually(lambda: ebb.metric("ebb_paused"))
            api.load(parts)
            before, goal = api.evictions(), ebb.metric("ebb_nodes_emptied_total") + evictions
            pause(api, None)
            eventually(lambda goal=goal: ebb.metric("ebb_nodes_emptied_total") >= goal)
            eventually(lambda: not api.taints())
            wait_for_passes(gateway)
            assert (api.evictions() - before, api.taints()) == (evictions, {})
            pause(api, "true")
            api.wipe()


def test_the_loops_do_not_undo_each_others_work(api, gateway):
    api.load(PREFERS_APART, b.node("n1", cpu="50m"))
    with loops(gateway, preferences=True):
        wait_for_passes(gateway)
        assert (api.places("x"), api.taints()) == ("a1", {})
        api.patch("Deployment", "y", {"spec": {"replicas": 0}})
        eventually(lambda: api.places("x") == "b1")
        assert "n1" not in api.taints()


def test_a_node_must_stay_removable_and_the_pause_switch_needs_no_restart(api):
    api.load(b.node("n1"), b.node("n2", annotations=KEEP), b.workload("x", "n1"))
    pause(api, "true")
    with loops(api, removableSeconds=1) as ebb:
        eventually(lambda: ebb.log_records("the loops are paused"))
        assert (api.places(), ebb.metric("ebb_paused")) == ("n1", 1)
        resumed = time.monotonic()
        pause(api, None)
        eventually(api.taints)
        assert time.monotonic() - resumed >= 1
        assert eventually(lambda: api.events("Emptied"))[0]["regarding"]["name"] == "n1"
        assert (api.places(), ebb.metric("ebb_evictions_total", loop="consolidate")) == ("n2", 1)


def test_the_cool_down_is_shared_by_both_loops_and_outlasts_a_restart(api, gateway):
    api.load(skewed())
    before = api.evictions()
    for flag in ("--rebalance", "--consolidate", "--rebalance"):
        with loops(gateway, flag, "--all-workloads", evictions={"atOnce": 1}, coolDownSeconds=600):
            eventually(lambda: api.evictions() > before)
            wait_for_passes(gateway)
        assert api.evictions() == before + 1


def test_the_loops_evict_only_those_who_opted_in(api, gateway):
    api.load(skewed())
    with loops(gateway, "--rebalance"):
        wait_for_passes(gateway)
        assert per_zone(api.pods()) == [6, 0, 0]
        api.annotate("Deployment", "web", b.ENABLED)
        eventually(lambda: api.places() == "a1 a1 b1 b1 c1 c1")


def test_a_failure_is_followed_by_a_back_off(api):
    api.load(b.node("n1"), b.node("n2", annotations=KEEP), never_ready("x", "n1 n1"))
    with loops(api, evictions={"timeoutSeconds": 3, "atOnce": 1}) as ebb:
        assert eventually(lambda: ebb.log_records("backing off"))[0]["seconds"] == 300
        eventually(lambda: api.events("DrainStopped"))
        eventually(lambda: api.places() == "n1 n1")
        assert (ebb.metric("ebb_loop_runs_total"), api.taints()) == (1, {})
    assert len(api.events("DrainStopped")) == 1
