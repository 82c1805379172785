"""What GKE, AKS, EKS Auto Mode and a Cluster Autoscaler's own flags mean for ebb."""

import json

import pytest

from ebb.autoscalers.cron import Schedule
from ebb.autoscalers.registry import NodeAutoscalers
from ebb.inputs.files.manifests import cluster_from
from ebb.inputs.files.sources import Source
from ebb.model.settings import AutoscalerSettings, NodeAutoscaler
from ebb.model.times import format_time
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from ebb.simulation.recommendation.settings import autoscaler_settings
from ebb.simulation.setup import Setup
from ebb.status.setting_warnings import node_pool_warnings
from harness import builders as b
from harness.cases.plans import going, why_stays
from harness.commands import codes_in, run_ebb
from harness.views import view

GKE, AKS = "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"
ONLY_EMPTY = "--scale-down-utilization-threshold=0.01 --ignore-daemonsets-utilization"
PROXIES = [
    b.pod(f"proxy-{name}", name, ns="kube-system", annotations={"kubernetes.io/config.mirror": ""})
    for name in ("n1", "n2")
]
AGENT = b.pod("agent", "n1", owner=b.controller("DaemonSet", "agent", None, {}, b.pod_spec()))
GPU_NODE = b.node("n1", labels={"k8s.amazonaws.com/accelerator": "a10"}, room={"nvidia.com/gpu": 1})
SCRATCH = b.workload("x", "n1", volumes=[{"name": "tmp", "emptyDir": {}}])
KEPT = "scale-down-disabled"
ca = b.cluster_autoscaler


def saved(*parts, whole=False):
    return cluster_from([Source("snapshot", b.snapshot_of(*parts, whole=whole))])


def recommended(manager):
    [flags] = autoscaler_settings(Setup(), manager).values()
    return flags


FLAGS = {
    "the defaults": ([ca(), PROXIES, AGENT], ""),
    "a static kube-proxy": ([ca(ONLY_EMPTY), PROXIES], KEPT),
    "a DaemonSet that counts": ([ca("--scale-down-utilization-threshold 0.01"), AGENT], KEPT),
    "a DaemonSet that does not": ([ca(ONLY_EMPTY), AGENT], ""),
    "what ebb recommends": (
        [ca(" ".join(recommended(NodeAutoscaler.CLUSTER_AUTOSCALER))), PROXIES, AGENT],
        "",
    ),
    "no scale-down": (ca("--scale-down-enabled=false"), KEPT),
    "under another name": (ca("--scale-down-enabled=false", name="scaler"), KEPT),
    "0 before 1.35": (ca("--scale-down-utilization-threshold=0", "v1.34.1"), KEPT),
    "0 from 1.35": (ca("--scale-down-utilization-threshold=0", "v1.35.0"), ""),
    "a GPU node has its own threshold": ([ca(ONLY_EMPTY), GPU_NODE, AGENT, PROXIES[0]], ""),
    "a GPU threshold of 0": ([ca("--scale-down-gpu-utilization-threshold=0"), GPU_NODE], KEPT),
    "a value from the environment": ([ca("--scale-down-utilization-threshold=$(T)"), PROXIES], ""),
    "two that disagree": ([ca("--scale-down-enabled=false"), ca(name="other")], ""),
    "local storage": ([ca(), SCRATCH], "local-storage"),
    "local storage allowed": ([ca("--skip-nodes-with-local-storage=false"), SCRATCH], ""),
    "system pods allowed": (
        [ca("--skip-nodes-with-system-pods=false"), b.workload("dns", "n1", ns="kube-system")],
        "",
    ),
    "a higher cutoff": ([ca("--expendable-pods-priority-cutoff 5"), SCRATCH], ""),
}


@pytest.mark.parametrize("case", FLAGS)
def test_cluster_autoscalers_flags_apply(case):
    parts, want = FLAGS[case]
    assert why_stays("n1", parts) == want
    cluster = saved(b.nodes("n1 n2"), parts)
    warnings = node_pool_warnings(view(cluster))
    assert (KEPT in b.codes(warnings)) == (want == KEPT)


def test_the_configs_switch_outranks_a_flag():
    stated = AutoscalerSettings(skip_nodes_with_empty_dir=True)
    assert why_stays("n1", FLAGS["local storage allowed"][0], manager=stated) == "local-storage"


def test_a_change_of_flags_is_noticed():
    cluster, found = b.cluster(b.nodes("n1"), ca()), []
    for deployment in b.cluster(ca("--scale-down-enabled=false")), b.cluster(ca()):
        cluster.put(*deployment.workloads.values())
        found.append(len(make_plan(view(cluster), PlanOptions()).remove))
    assert found == [0, 1]


def test_a_snapshot_has_only_the_flags_that_ebb_reads():
    other = b.deployment("web", 1, containers=[b.container(args=["--scale-down-enabled=secret"])])
    snapshot = b.snapshot_of(ca(f"--token=secret {ONLY_EMPTY}"), other)
    assert (b"secret" in snapshot, b"ignore-daemonsets-utilization" in snapshot) == (False, True)


def test_aks_is_given_only_the_settings_of_its_profile():
    assert {flag.partition("=")[0] for flag in recommended(NodeAutoscaler.AKS)} == {
        "scale-down-utilization-threshold",
        "scale-down-unneeded-time",
        "ignore-daemonsets-utilization",
    }


def compute_class(minutes):
    spec = {"autoscalingPolicy": {"consolidationDelayMinutes": minutes}}
    node = b.node("n1", labels={GKE: "main", "cloud.google.com/compute-class": "slow"})
    return [node, b.thing("cloud.google.com/v1", "ComputeClass", "slow", spec=spec)]


@pytest.mark.parametrize(
    ("parts", "seconds"),
    [
        pytest.param([], 0, id="unknown"),
        pytest.param([b.karpenter_node("n1"), b.node_pool(consolidateAfter="2h")], 7200, id="pool"),
        pytest.param(b.autoscaler_status(), 1200, id="defaults"),
        pytest.param(ca("--scale-down-unneeded-time=1h"), 4200, id="one flag"),
        pytest.param(
            ca("--scale-down-unneeded-time 1m --scale-down-delay-after-add=0s"), 60, id="both"
        ),
        pytest.param(compute_class(60), 4200, id="compute class"),
    ],
)
def test_the_removal_delay_is_the_autoscalers(parts, seconds):
    cluster = saved(b.node("n1"), parts)
    assert (
        NodeAutoscalers(cluster, b.NOW, AutoscalerSettings()).removal_delay(cluster.nodes["n1"])
        == seconds
    )


def cloud(label, prefix="n"):
    names = [f"{prefix}{index}" for index in range(4)]
    nodes = [b.node(name, None, labels={label: "main"}) for name in names]
    return [nodes, b.workload("web", names, cpu="1"), b.autoscaler("web", 1, 24)]


CLOUDS = {
    "GKE": (cloud(GKE), "fixed-node"),
    "AKS": (cloud(AKS), "fixed-node"),
    "Autopilot": ([cloud(GKE, "gk3-"), b.autoscaler_status()], "virtual-node"),
}


@pytest.mark.parametrize("case", CLOUDS)
def test_nothing_is_promised_or_drained_where_nothing_would_be_saved(case, tmp_path):
    parts, code = CLOUDS[case]
    cluster = saved(parts, whole=True)
    for result in (
        make_plan(view(cluster), PlanOptions()),
        make_plan(view(cluster), PlanOptions(will_drain=True)),
    ):
        assert (result.remove, {kept.reasons[0].code for kept in result.keep}) == ([], {code})
    assert b.codes(node_pool_warnings(view(parts))) == [code]
    (path := tmp_path / "cluster.json").write_bytes(b.snapshot_of(parts, whole=True))
    arguments = "--recommend", "--jobs=1", "--warm-up=0", "-ojson"
    simulated = json.loads(run_ebb("simulate", "-f", str(path), *arguments).stdout)
    assert simulated["recommendation"]["policy"] == "stock"
    assert code in [warning["code"] for warning in simulated["warnings"]]


def test_a_missing_status_means_nothing_unless_ebb_could_look():
    forbidden = saved(cloud(GKE), whole=True)
    forbidden.forbidden.add("configmaps/cluster-autoscaler-status")
    scaling = saved(cloud(GKE), b.autoscaler_status(), whole=True)
    for cluster in (saved(cloud(GKE)), forbidden, scaling):
        assert len(make_plan(view(cluster), PlanOptions()).remove) == 3


def test_an_aks_pool_of_machines_keeps_the_minimums_of_all_its_sizes():
    status = b.autoscaler_status({"main/Standard_D4s_v5": 1, "main/Standard_D8s_v5": 2})
    assert len(going(cloud(AKS), status).split()) == 1


@pytest.mark.parametrize("is_built_in", [True, False])
def test_nobody_is_told_to_change_a_built_in_node_pool(is_built_in, tmp_path):
    pool = b.node_pool("general-purpose")
    pool["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "eks"} if is_built_in else {}
    parts = [pool, b.karpenter_node("n1", "general-purpose"), b.workload("web", "n1")]
    [warning] = node_pool_warnings(view(saved(parts)))
    (path := tmp_path / "cluster.json").write_bytes(b.snapshot_of(parts))
    simulated = run_ebb(
        "simulate", "-f", str(path), "--jobs=1", "--duration=1h", "--warm-up=0", "-ojson"
    )
    for said in (warning.message, simulated.stdout):
        assert ("a NodePool of your own" in said) == is_built_in
    assert ("built-in-pool" in codes_in(json.loads(simulated.stdout)["warnings"])) == is_built_in


@pytest.mark.parametrize(
    "text", ["0 0 * * 7", "0 0 * * 1-7", "0 0 L * *", "0 0 * * 5#2", "0 0 * * */0", "0 0 0 * * *"]
)
def test_a_schedule_that_karpenter_refuses_freezes_its_pool(text):
    pool = b.node_pool(budgets=[{"nodes": "9", "schedule": text, "duration": "1m"}])
    assert why_stays("n1", b.karpenter_node("n1"), pool) == "pool-frozen"


@pytest.mark.parametrize(
    ("text", "want"),
    [
        pytest.param("0 0 */10 * 5", "2020-06-05T00:00:00Z", id="a stepped star is a list of days"),
        pytest.param("0 0 ? * FRI", "2020-06-05T00:00:00Z", id="a plain one is not"),
        pytest.param("0 0 * * 5/2", "2020-06-05T00:00:00Z", id="a step from Friday"),
        pytest.param("0 0 * * 1/6", "2020-06-08T00:00:00Z", id="a step never reaches Sunday"),
        pytest.param("30,,45 9-17/4 * jun *", "2020-06-02T09:30:00Z", id="lists and ranges"),
        pytest.param("@daily", "2020-06-03T00:00:00Z", id="not the moment itself"),
    ],
)
def test_a_schedule_is_read_as_karpenter_reads_it(text, want):
    assert format_time(Schedule(text).next_after(b.NOW)) == want


def test_a_schedule_that_never_comes_is_always_active():
    pool = b.node_pool(budgets=[{"nodes": "0", "schedule": "0 0 30 2 *", "duration": "1m"}])
    assert why_stays("n1", b.karpenter_node("n1"), pool) == "pool-frozen"
