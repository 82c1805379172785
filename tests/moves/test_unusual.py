"""Money, and the nodes and pods that are not ordinary."""

import copy

import pytest

from ebb.autoscalers.node_types import NodeType
from ebb.capacity.ebbing import next_ebbing
from ebb.capacity.provisioning.advice import advise
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.consolidation.plan import make_plan
from ebb.moves.rebalance import plan_rebalance
from ebb.scheduling.fit import Fit
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b
from harness.cases.plans import going, plan, why_stays
from harness.views import view

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
JUST_NOW = "2020-06-01T23:59:30Z"
X = b.workload("x", "n1")


def advice(*parts, types=None):
    seen, options = view(*parts, node_types=types), PlanOptions()
    result = make_plan(seen, options)
    return advise(seen, result, options)


def fit(*parts):
    cluster = b.cluster(*parts)
    pod = cluster.pods["default/x-r1-0"]
    fits = Fit(Layout(cluster), incoming_pod_for(cluster, pod), [pod], DEFAULT_SCHEDULERS).nodes()
    return {node: " ".join([verdict, *b.codes(reasons)]) for node, verdict, reasons, _ in fits}


def test_a_plan_saves_money_first_unless_it_is_told_to_count():
    nodes = [b.node("n1", cpu="8", room={"nvidia.com/gpu": "1"}), b.nodes("n2 n3")]
    parts = [nodes, b.workload("web", "n1 n1 n2 n3", cpu="1500m")]
    assert (going(parts), going(parts, objective=Objective.NODES)) == ("n1", "n2 n3")


def test_stated_prices_decide_between_nodes_of_one_size():
    room, kind = {"cpu": 4000, "memory": 2**34}, "node.kubernetes.io/instance-type"
    nodes = [b.node("n1", labels={kind: "a"}), b.node("n2", labels={kind: "b"})]
    parts = [nodes, b.workload("web", "n1 n1 n2")]
    for dear, node in (("a", "n1"), ("b", "n2")):
        types = [NodeType(name, 1.05 if name == dear else 1, room) for name in "ab"]
        assert going(parts, node_types=types) == node


@pytest.mark.parametrize(
    "label", [{"type": "virtual-kubelet"}, {"eks.amazonaws.com/compute-type": "fargate"}]
)
def test_a_virtual_node_is_no_room_and_no_saving_and_its_pods_go_first(label):
    nodes = [b.node("n1"), b.node("n2", labels=label, cpu="10000")]
    assert (why_stays("n1", nodes, X), why_stays("n2", nodes, X)) == (
        "node-unavailable",
        "virtual-node",
    )
    assert not next_ebbing(view(nodes, X)).nodes
    crowded = b.cluster(nodes, b.workload("x", "n1 n1", apart=[b.term("x")]))
    assert not plan_rebalance(view(crowded)).evictions
    assert (
        b.nodes_of(b.choose([nodes, b.workload("web", "n1 n2"), b.workload("y", "n2")], 1).victims)
        == "n2"
    )
    [new] = advice(
        nodes,
        b.workload("big", ["n1", b.at(None)], cpu="3"),
        b.node("n2", labels=label, taints=[b.taint("v")]),
    ).provisioning.nodes
    assert new.offering.type.allocatable["cpu"] == 4000


STARTING = {
    "Cilium": [b.node("n2", taints=[b.taint("node.cilium.io/agent-not-ready", "NoExecute")])],
    "a startup taint": [
        b.node("n2", taints=[b.taint("startup-taint.cluster-autoscaler.kubernetes.io/x")])
    ],
    "not Ready yet": [b.unready_node("n2")],
    "its NodePool's own taint": [
        b.karpenter_node("n2", taints=[b.taint("warming")]),
        b.node_pool(startup_taints=[b.taint("warming")]),
    ],
}


@pytest.mark.parametrize("parts", STARTING.values(), ids=STARTING)
def test_a_node_that_is_starting_stays_and_no_twin_is_advised(parts):
    web = b.workload("web", ["n1", b.at(None)], cpu="3")
    young, old = (
        [b.node("n1"), b.created(copy.deepcopy(parts[0]), time), parts[1:], web]
        for time in (JUST_NOW, b.OLD)
    )
    assert (why_stays("n2", young), advice(young).provisioning.nodes) == ("joining", [])
    assert "unschedulable-pods" not in b.codes(plan(young).warnings)
    assert (why_stays("n2", old), len(advice(old).provisioning.nodes)) == ("", 1)


@pytest.mark.parametrize(
    ("key", "values", "pods", "code"),
    [
        (OS, "linux windows", X, "other-platform"),
        (OS, "windows linux", X, "other-platform"),
        (ARCH, "amd64 arm64", X, "other-platform"),
        (ARCH, "amd64 arm64", b.workload("x", "n1 n2"), ""),
        (
            ARCH,
            "amd64 arm64",
            b.workload("x", "n1", on=[b.node_term(ARCH, "In", "amd64", "arm64")]),
            "",
        ),
    ],
)
def test_a_pod_moves_only_to_a_platform_that_it_is_known_to_run_on(key, values, pods, code):
    nodes = [b.node(f"n{n}", labels={key: value}) for n, value in enumerate(values.split(), 1)]
    assert why_stays("n1", nodes, pods) == code
    assert fit(nodes, pods)["n2"] == f"fits {code}".strip()


def test_neither_a_rebalancing_nor_a_cheaper_node_changes_the_platform():
    nodes = [b.node("n1", labels={ARCH: "amd64"}), b.node("n2", labels={ARCH: "arm64"})]
    crowded = b.cluster(nodes, b.workload("x", "n1 n1", apart=[b.term("x")]))
    assert not plan_rebalance(view(crowded)).evictions
    for arch, swaps in (("amd64", 1), ("arm64", 0)):
        room = {"cpu": 1000, "memory": 2**31, "pods": 9}
        types = [NodeType("small", 0.01, room, labels={ARCH: arch})]
        assert len(advice(nodes[0], X, types=types).swaps) == swaps


def test_a_static_pod_on_every_worker_of_a_pool_keeps_none():
    pool = {"kops.k8s.io/instancegroup": "edge"}
    nodes = [b.node("n1", labels=pool), b.node("n2", labels=pool), b.nodes("n3 n4 n5")]
    mirror = {"kubernetes.io/config.mirror": "1"}
    proxies = [b.pod(f"proxy-{name}", name, annotations=mirror) for name in ("n1", "n2")]
    assert why_stays("n1", nodes, proxies) == ""


def policy(*rules):
    return {"backoffLimit": 0, "podFailurePolicy": {"rules": list(rules)}}


def on_exit(action, operator, *codes):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(codes)}}


IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
FAILED_ONCE = {"batch.kubernetes.io/job-index-failure-count": "1"}
JOBS = {
    "within its limit": (b.job("n1 n1", backoffLimit=2), True),
    "two on one node": (b.job("n1 n1", backoffLimit=1), False),
    "earlier failures": (b.job("n1 n1", status={"failed": 5}), False),
    "uncounted ones": (
        b.job("n1", backoffLimit=1, status={"uncountedTerminatedPods": {"failed": ["u"]}}),
        False,
    ),
    "evictions are ignored": (b.job("n1 n1", **policy(IGNORE)), True),
    "a policy about something else": (b.job("n1", **policy(on_exit("FailJob", "In", 42))), False),
    "another code comes first": (b.job("n1", **policy(on_exit("FailJob", "In", 42), IGNORE)), True),
    "a kill's code comes first": (
        b.job("n1", **policy(on_exit("FailJob", "NotIn", 0), IGNORE)),
        False,
    ),
    "evictions fail it": (
        b.job("n1", **policy(IGNORE | {"action": "FailJob"}) | {"backoffLimit": 9}),
        False,
    ),
    "each index has a retry": (b.job("n1 " * 8, backoffLimitPerIndex=1), True),
    "an index has none": (b.job("n1", backoffLimitPerIndex=1, annotations=FAILED_ONCE), False),
}


@pytest.mark.parametrize(("job", "can_go"), JOBS.values(), ids=JOBS)
def test_no_job_is_made_to_fail(job, can_go):
    assert why_stays("n1", job) == ("" if can_go else "job-would-fail")


def test_a_jobs_evictions_add_up_over_a_plan():
    result = plan(b.nodes("n1 n2 n3 n4"), b.job("n1 n2 n3 n4", backoffLimit=2))
    assert (len(result.remove), result.keep[0].reasons[0].code) == (2, "job-would-fail")


HIGH = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
QUOTAS = {
    "full": (b.quota({"pods": "2"}, {"pods": "2"}), {}, True),
    "over": (b.quota({"pods": "1"}, {"pods": "2"}), {}, False),
    "over in cpu": (b.quota({"requests.cpu": "150m"}, {"requests.cpu": "200m"}), {}, False),
    "over in limits": (b.quota({"limits.memory": "1Gi"}, {"limits.memory": "2Gi"}), {}, False),
    "asks for a limit that is not set": (
        b.quota({"limits.cpu": "9"}, {"limits.cpu": "0"}),
        {},
        False,
    ),
    "over, with no status": (b.quota({"cpu": "150m"}), {}, False),
    "over in something else": (b.quota({"services": "1"}, {"services": "2"}), {}, True),
    "another scope": (b.quota({"pods": "0"}, {"pods": "2"}, scopes=["BestEffort"]), {}, True),
    "another class": (b.quota({"pods": "0"}, {"pods": "2"}, scopeSelector=HIGH), {}, True),
    "its class": (
        b.quota({"pods": "0"}, {"pods": "2"}, scopeSelector=HIGH),
        {"priorityClassName": "high"},
        False,
    ),
}


@pytest.mark.parametrize(("quota", "rules", "can_go"), QUOTAS.values(), ids=QUOTAS)
def test_a_quota_must_admit_the_replacement(quota, rules, can_go):
    x = b.workload("x", "n1 n2", annotations={b.MOVE: "evict-first"}, **rules)
    assert why_stays("n1", quota, x) == ("" if can_go else "quota-exceeded")


@pytest.mark.parametrize(
    ("priority", "nodes", "code"),
    [
        (-11, [], ""),
        (-10, [], "insufficient-resource"),
        (-11, [b.karpenter_node("n1"), b.node_pool()], "insufficient-resource"),
    ],
)
def test_an_expendable_pod_neither_keeps_a_node_nor_gets_one(priority, nodes, code):
    fill = b.workload("fill", ["n1", b.at(None)], cpu="3", priority=priority)
    parts = [b.nodes("n1 n2"), nodes, fill, b.workload("y", "n2", cpu="3", priority=priority)]
    assert why_stays("n1", parts) == code
    assert bool(advice(parts).provisioning.nodes) == bool(code)


@pytest.mark.parametrize(
    ("rules", "hint"),
    [
        ({"priority": 9}, " would-preempt"),
        ({}, ""),
        ({"priority": 9, "preemptionPolicy": "Never"}, ""),
    ],
)
def test_preemption_is_a_hint_and_never_a_place(rules, hint):
    parts = [
        b.nodes("n1 n2"),
        b.workload("x", "n1", cpu="3", **rules),
        b.workload("y", "n2", cpu="3"),
    ]
    assert fit(parts)["n2"] == f"no insufficient-resource{hint}"
    assert why_stays("n1", parts) == f"insufficient-resource{hint}"


def test_a_pod_holds_its_old_pod_level_request_until_a_resize_is_done():
    had = {"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"cpu": "3"}}
    shrinking = b.workload("y", [b.at("n2", status=had)], resources={"requests": {"cpu": "1"}})
    assert why_stays("n1", b.workload("x", "n1", cpu="2"), shrinking) == "insufficient-resource"
