"""Each node's manager decides which pods keep it, and whether anyone would remove it."""

import pytest

from ebb.autoscalers.node_types import NodeType
from ebb.capacity.ebbing import next_ebbing
from ebb.capacity.provisioning.advice import advise
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.settings import AutoscalerSettings, NodeAutoscaler
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from ebb.moves.missing_input import missing_input_warnings
from ebb.moves.rebalance import plan_rebalance
from harness import builders as b
from harness.cases.plans import going, plan, why_stays
from harness.views import view

GKE, AKS = "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"
EKS = "eks.amazonaws.com/nodegroup"


def labelled(name, key, pool="main", version=None):
    node = b.node(name, None, labels={key: pool})
    node["status"]["nodeInfo"] = {"kubeletVersion": version or ""}
    return node


def karpenter(**disruption):
    return [b.karpenter_node("n1"), b.karpenter_node("n2"), b.node_pool(**disruption)]


def with_host_path(read_only):
    mounts = [{"name": "logs", "mountPath": "/x", "readOnly": read_only}]
    volumes = [{"name": "logs", "hostPath": {"path": "/x"}}]
    return b.workload("x", "n1", volumes=volumes, containers=[b.container(volumeMounts=mounts)])


def owned_by(kind):
    return b.pod("p", "n1", owner=b.controller(kind, "owner", 1, {}, b.pod_spec()))


MANAGERS = {
    "unknown": [],
    "autoscaler": [b.autoscaler_status()],
    "gke": [labelled("n1", GKE)],
    "aks": [labelled("n1", AKS)],
    "karpenter": karpenter(),
}
SCRATCH = b.workload("x", "n1", volumes=[{"name": "istio-data", "emptyDir": {}}])
# The pod, its code, and the managers under which it keeps its node.
PODS = {
    "emptyDir": (SCRATCH, "local-storage", "unknown autoscaler"),
    "read-only hostPath": (with_host_path(True), "local-storage", "unknown autoscaler"),
    "writable hostPath": (with_host_path(False), "local-storage", " ".join(MANAGERS)),
    "system": (b.workload("x", "n1", ns="kube-system"), "system-pod", "unknown autoscaler gke aks"),
    "an operator's": (owned_by("Cluster"), "unowned-pod", "unknown autoscaler gke aks"),
    "a workflow's": (owned_by("Workflow"), "unowned-pod", " ".join(MANAGERS)),
    "bare": (b.pod("p", "n1"), "unowned-pod", " ".join(MANAGERS)),
    "static": (
        b.pod("p", "n1", annotations={"kubernetes.io/config.mirror": "1"}),
        "static-pod",
        "unknown",
    ),
}


@pytest.mark.parametrize("manager", MANAGERS)
@pytest.mark.parametrize(("pod", "code", "under"), PODS.values(), ids=PODS)
def test_ebb_is_as_bold_as_the_autoscaler(manager, pod, code, under):
    assert why_stays("n1", MANAGERS[manager], pod) == (code if manager in under.split() else "")


@pytest.mark.parametrize(
    ("parts", "settings", "code"),
    [
        ([SCRATCH], {"name": NodeAutoscaler.AKS}, ""),
        ([SCRATCH], {"skip_nodes_with_empty_dir": False}, ""),
        ([karpenter(), SCRATCH], {"skip_nodes_with_empty_dir": True}, "local-storage"),
        ([karpenter(), with_host_path(False)], {"skip_nodes_with_host_path": False}, ""),
        ([karpenter(), b.pod("p", "n1")], {"skip_nodes_with_bare_pods": False}, ""),
        ([owned_by("Cluster")], {"skip_nodes_with_custom_controller_pods": False}, ""),
    ],
)
def test_an_autoscaler_can_be_named_and_each_rule_switched(parts, settings, code):
    assert why_stays("n1", parts, manager=AutoscalerSettings(**settings)) == code


@pytest.mark.parametrize(("manager", "names_waiver"), [("karpenter", False), ("gke", True)])
def test_a_fix_names_no_other_autoscalers_annotation(manager, names_waiver):
    result = plan(b.nodes("n1 n2"), MANAGERS[manager], with_host_path(False), nodes=("n1",))
    assert ("cluster-autoscaler" in result.keep[0].reasons[0].message) == names_waiver


@pytest.mark.parametrize(
    ("key", "version", "since", "code"),
    [
        (EKS, "v1.33.1-eks-1", b.OLD, ""),
        (EKS, "v1.33.1-eks-1", "2020-06-01T23:30:00Z", "system-pod"),
        (EKS, "v1.32.9-eks-1", b.OLD, "system-pod"),
        (GKE, "v1.32.4-gke.1236000", b.OLD, ""),
        (GKE, "v1.32.4-gke.1106000", b.OLD, "system-pod"),
        (AKS, "v1.34.0", b.OLD, "system-pod"),
    ],
)
def test_a_system_pod_keeps_its_node_for_an_hour_in_newer_versions(key, version, since, code):
    dns = b.workload("dns", [b.at("n1", since=since)], ns="kube-system")
    assert why_stays("n1", labelled("n1", key, version=version), b.autoscaler_status(), dns) == code


def budgets(*stated):
    return {"budgets": list(stated)}


# Now is midnight on a Tuesday.
POOLS = {
    "the default": ({}, ""),
    "WhenEmpty": ({"consolidationPolicy": "WhenEmpty"}, ""),
    "Balanced": ({"consolidationPolicy": "Balanced"}, ""),
    "Never": ({"consolidateAfter": "Never"}, "pool-never-shrinks"),
    "static": ({"replicas": 2}, "pool-never-shrinks"),
    "0%": (budgets({"nodes": "5"}, {"nodes": "0%"}), "pool-never-shrinks"),
    "0 for empty nodes": (budgets({"nodes": "0", "reasons": ["Empty"]}), "pool-never-shrinks"),
    "0 for drift": (budgets({"nodes": "0", "reasons": ["Drifted"]}), ""),
    "0 for underused": (budgets({"nodes": "0", "reasons": ["Underutilized"]}), "pool-frozen"),
    "since last night": (
        budgets({"nodes": "0", "schedule": "0 22 * * mon-fri", "duration": "8h"}),
        "pool-frozen",
    ),
    "just begun": (budgets({"nodes": "0", "schedule": "@daily", "duration": "10m"}), "pool-frozen"),
    "just ended": (budgets({"nodes": "0", "schedule": "0 22 * * *", "duration": "2h"}), ""),
    "at weekends": (budgets({"nodes": "0", "schedule": "0 0 * * 6", "duration": "48h"}), ""),
    "a bad schedule": (
        budgets({"nodes": "9", "schedule": "0 25 * * *", "duration": "1h"}),
        "pool-frozen",
    ),
    "another pool alone": ({"name": "other"}, "no-node-pool"),
}


@pytest.mark.parametrize(("pool", "code"), POOLS.values(), ids=POOLS)
def test_what_a_node_pool_allows(pool, code):
    parts = [karpenter(**pool), b.workload("x", "n1")]
    assert why_stays("n1", parts) == code
    is_ebbing = bool(next_ebbing(view(parts)).nodes)
    assert is_ebbing == (code in ("", "pool-frozen"))


@pytest.mark.parametrize(
    ("pool", "moves"), [("since last night", 0), ("at weekends", 1), ("Never", 1)]
)
def test_rebalancing_waits_for_the_end_of_a_freeze(pool, moves):
    cluster = b.cluster(karpenter(**POOLS[pool][0]), b.workload("x", "n1 n1", apart=[b.term("x")]))
    assert len(plan_rebalance(view(cluster)).evictions) == moves


def test_a_drain_keeps_to_the_pools_budget_and_a_plan_looks_beyond_it():
    nodes = [b.karpenter_node(f"n{index}") for index in range(4)]
    parts = [nodes, b.node_pool(**budgets({"nodes": "26%"})), b.workload("x", "n0 n1 n2 n3")]
    drain = make_plan(view(parts), PlanOptions(will_drain=True))
    assert (len(plan(parts).remove), len(drain.remove)) == (3, 2)
    assert b.codes(drain.keep[0].reasons) == ["pool-budget"]


def test_karpenters_nodes_without_their_pool_are_warned_of():
    [warning] = plan(b.karpenter_node("n1"), b.pod("p", "n1")).warnings
    assert "kubectl get nodepools" in warning.message


FIXED = [
    labelled("n1", EKS),
    b.created(b.karpenter_node("n2"), b.YOUNG),
    b.node_pool(),
    b.workload("x", "n1 n2 n2"),
]


@pytest.mark.parametrize(
    ("others", "goes"),
    [
        pytest.param([], "n2", id="nothing shrinks the fixed group"),
        pytest.param(
            [b.autoscaler_status(updated="2020-06-01 23:59:00.1 +0000 UTC")], "n1", id="status"
        ),
        pytest.param(
            [b.autoscaler_status(updated="2020-01-01 10:00:00.1 +0000 UTC")], "n2", id="left behind"
        ),
        pytest.param([b.deployment("aws-cluster-autoscaler", 1)], "n1", id="its Deployment"),
    ],
)
def test_beside_karpenter_other_nodes_go_only_with_a_sign_of_cluster_autoscaler(others, goes):
    assert going(FIXED, others) == goes


def test_a_fixed_node_loses_its_pods_last_and_is_planned_only_by_name():
    assert b.nodes_of(b.choose(FIXED, 1, "x").victims) == "n2 n2"
    named = plan(FIXED, nodes=("n1",))
    assert (len(named.remove), "fixed-node" in b.codes(named.warnings)) == (1, True)
    asked = PlanOptions(nodes=("n1",), will_drain=True)
    assert not make_plan(view(FIXED), asked).remove


GKE_GROUP = "https://example.com/compute/v1/projects/p/zones/z/instanceGroups/gke-c-main-1a2b-grp"
GROUPS = {
    "GKE": (GKE, "gke-c-main-1a2b-xyz{}", GKE_GROUP),
    "AKS": (AKS, "aks-main-123-vmss00000{}", "aks-main-123-vmss"),
    "EKS": (EKS, "ip-10-0-0-{}", "eks-main-4ec8b2f0-1a2b"),
    "a name that says nothing": ("other", "n{}", "asg-7"),
}


@pytest.mark.parametrize("as_prose", [False, True])
@pytest.mark.parametrize(("key", "name", "group"), GROUPS.values(), ids=GROUPS)
@pytest.mark.parametrize(("minimum", "count"), [(0, 3), (3, 1), (4, 0)])
def test_a_group_keeps_its_minimum(key, name, group, as_prose, minimum, count):
    nodes = [labelled(name.format(index), key) for index in range(4)]
    status = b.autoscaler_status({group: minimum}, as_prose)
    parts = [nodes, status, b.workload("x", name.format(0))]
    result = plan(parts)
    assert len(result.remove) == count
    assert not minimum or {kept.reasons[0].code for kept in result.keep} == {"group-minimum"}
    assert len(next_ebbing(view(parts)).nodes) == count


def test_a_pool_that_the_autoscaler_does_not_list_is_fixed():
    nodes = [labelled("n1", EKS, "main"), labelled("n2", EKS, "main-arm")]
    result = plan(nodes, b.autoscaler_status({"eks-main-arm-4ec8": 0}), b.workload("x", "n2"))
    assert [(kept.node, kept.reasons[0].code) for kept in result.keep] == [("n1", "fixed-node")]


@pytest.mark.parametrize("text", ["", "[", "a: &a [*a]", "nodeGroups: 3"])
def test_a_status_that_cannot_be_read_still_shows_the_autoscaler(text):
    assert going(FIXED, b.autoscaler_status() | {"data": {"status": text}}) == "n1"


@pytest.mark.parametrize(("allowed", "swaps"), [(["on-demand"], 0), (["on-demand", "spot"], 1)])
def test_advice_offers_only_what_a_node_pool_allows(allowed, swaps):
    key = "karpenter.sh/capacity-type"
    pool = b.node_pool(requirements=[{"key": key, "operator": "In", "values": allowed}])
    node = b.karpenter_node("n1", labels={key: "on-demand", INSTANCE_TYPE: "m"})
    parts = [pool, node, b.workload("x", "n1", cpu="3")]
    cluster = b.cluster(parts)
    room = cluster.nodes["n1"].allocatable
    types = [
        NodeType("m", price, room, labels={key: kind})
        for kind, price in (("on-demand", 2), ("spot", 1))
    ]
    assert len(advise(view(cluster, node_types=types), plan(parts), PlanOptions()).swaps) == swaps


def test_unknown_group_minimums_are_warned_of():
    def warnings(*parts):
        cluster = b.cluster(b.deployment("cluster-autoscaler", 1), *parts)
        return [why.message for why in missing_input_warnings(cluster) if "minimums" in why.message]

    assert warnings()
    assert not warnings(b.autoscaler_status({"main": 1}))


def test_a_copy_of_the_status_in_another_namespace_does_not_count():
    stray = b.autoscaler_status({"eks-main-4ec8": 2})
    stray["metadata"]["namespace"] = "backup"
    nodes = [labelled(name, EKS, "main") for name in ("n1", "n2")]
    assert going(nodes, stray, b.workload("x", "n2")) == ""
    assert going(nodes, stray, b.autoscaler_status({"eks-main-4ec8": 0}), b.workload("x", "n2"))
