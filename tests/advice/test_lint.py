import pytest

from ebb.advice.lint.findings import lint
from ebb.advice.lint.manifests import Outline
from ebb.advice.lint.topology_keys import meant_key
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b
from harness.builders import HOST, ZONE, autoscaler, budget, nodes, spread, term
from harness.lint import findings, kind, pdb, said, web

PER_REVISION = {"matchLabelKeys": ["pod-template-hash"]}
THREE_ZONES = nodes("a1 a2 b1 b2 c1 c2")
KARPENTER = [b.karpenter_node(name) for name in ("a1", "b1", "c1")]


def selecting(labels):
    manifest = web()
    manifest["spec"]["selector"] = b.selector(labels)
    return manifest


IDLE, OLD_PODS = "warning rule-does-nothing", "warning spread-counts-old-pods"


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        ([web(spreads=[spread("web", **PER_REVISION)], apart=[term("web")])], ""),
        ([selecting("wbe")], "error selector-misses-pods"),
        ([web(spreads=[spread("shop")])], IDLE),
        ([web(spreads=[spread("db")]), web(name="db")], IDLE),
        ([web(spreads=[spread(None)])], IDLE),
        ([web(apart=[term("wbe")])], IDLE),
        ([web(rather_apart=[(1, term({"name": "web"}))])], IDLE),
        ([web(apart=[term("db")]), web(name="db")], ""),
        ([web(apart=[term("redis")])], "info rule-does-nothing"),
        ([web(near=[term("redis")])], ""),
        ([kind("Job", web(apart=[term({"job-name": "web"})]), "batch/v1")], ""),
        ([web(spreads=[spread("web", f"{ZONE}s", **PER_REVISION)])], "error misspelt-topology-key"),
        ([web(near=[term("web", "kubernetes.io/zone")])], "error misspelt-topology-key"),
        ([web(apart=[term("web", "kubernetes.io/host")])], "warning misspelt-topology-key"),
        ([web(spreads=[spread("web")])], OLD_PODS),
        ([web(1, spreads=[spread("web")]), autoscaler("web", 1, 5)], OLD_PODS),
        ([web(1, spreads=[spread("web")])], ""),
        ([web(2, spreads=[spread("web")])], "info spread-counts-old-pods"),
        ([web(spreads=[spread("web", hard=False)])], ""),
        ([web(spreads=[spread("web")], strategy={"type": "Recreate"})], ""),
        ([web(spreads=[spread("web")], strategy=b.rolling(0, 1))], ""),
        ([kind("StatefulSet", web(spreads=[spread("web")]))], ""),
        ([web(spreads=[spread("web")]), web(name="canary", labels={"app": "web"})], ""),
    ],
)
def test_rules_with_no_cluster(parts, want):
    assert said(parts) == want


@pytest.mark.parametrize(
    ("key", "want"),
    [
        *(
            (slip, ZONE)
            for slip in (
                "topology.kubernetes.io/zoen",
                "topology.kubernetes.io/Zone",
                "topology.kuberentes.io/zone",
                "topology.kubernetes.io.zone",
                "topology.k8s.io/zone",
                "failure-domain.kubernetes.io/zone",
            )
        ),
        ("topology.kubernetes.io/hostname", HOST),
        ("karpenter.sh/capacity_type", "karpenter.sh/capacity-type"),
        *(
            (real, None)
            for real in (
                "zone",
                "rack",
                "topology.kubernetes.io/rack",
                "topology.ebs.csi.aws.com/zone",
                "topology.gke.io/zone",
                "topology.k8s.aws/zone-id",
                "topology.istio.io/subzone",
                "eks.amazonaws.com/capacityType",
                "failure-domain.beta.kubernetes.io/zone",
            )
        ),
    ],
)
def test_only_a_near_miss_is_a_misspelt_key(key, want):
    assert meant_key(key) == want


def custom(kind, name, group="example.com", **spec):
    return b.thing(f"{group}/v1", kind, name, spec=spec)


def keda(least):
    target = {"name": "web"}
    return custom("ScaledObject", "web", "keda.sh", scaleTargetRef=target, minReplicaCount=least)


CRON = b.thing(
    "batch/v1",
    "CronJob",
    "nightly",
    spec={"jobTemplate": {"spec": {"template": {"metadata": {"labels": {"app": "report"}}}}}},
)
DATA, WITNESS = ({"app": "web", "role": role} for role in ("data", "witness"))
BLOCKS, NOTHING = "error budget-blocks-eviction", "warning budget-selects-nothing"


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        ([web(), pdb(minAvailable=2)], ""),
        ([web(1), pdb(maxUnavailable="1%")], ""),
        ([web(), pdb(minAvailable=3)], BLOCKS),
        ([web(), pdb(minAvailable="67%")], BLOCKS),
        ([web(), pdb(minAvailable="66%")], ""),
        ([web(), pdb(maxUnavailable=0)], BLOCKS),
        ([web(), pdb(maxUnavailable="0%")], BLOCKS),
        ([web(), budget("web", "web")], BLOCKS),
        ([web(None), pdb(minAvailable=1)], BLOCKS),
        ([web(0), pdb(minAvailable=1)], ""),
        ([web(None), autoscaler("web", 2), pdb(minAvailable=1)], ""),
        ([web(9), autoscaler("web", 2), pdb(minAvailable=2)], "warning budget-blocks-eviction"),
        ([web(9), autoscaler("web", 2, 4), pdb(minAvailable=4)], BLOCKS),
        ([web(None), keda(2), pdb(minAvailable=1)], ""),
        ([web(None), keda(0), pdb(minAvailable=1)], "warning budget-blocks-eviction"),
        ([web(1), web(1, "canary", labels={"app": "web"}), pdb(minAvailable=1)], ""),
        ([web(1), b.pod("test", labels={"app": "web"}), pdb(minAvailable=1)], BLOCKS),
        ([kind("DaemonSet", web(None)), pdb(minAvailable=1)], ""),
        ([web(), pdb("wbe")], NOTHING),
        ([web(ns="shop"), pdb()], NOTHING),
        ([web(), pdb(selector=None, maxUnavailable=1)], NOTHING),
        ([web(), pdb({"name": "web"}), custom("ServiceMonitor", "web")], NOTHING),
        ([web(), pdb({"cluster": "db"}), custom("Cluster", "db")], ""),
        ([web(), pdb("report"), CRON], ""),
        ([kind("StatefulSet", web()), pdb({"statefulset.kubernetes.io/pod-name": "web-0"})], ""),
        ([web(labels=DATA), pdb(WITNESS)], NOTHING),
        ([web(labels=DATA), pdb(WITNESS), pdb(DATA, "data")], "info budget-selects-nothing"),
        ([pdb()], "info budget-selects-nothing"),
        ([web(), pdb(), pdb({}, "all")], "error budgets-overlap"),
        ([web(), web(name="db"), pdb(), pdb("db", "db")], ""),
    ],
)
def test_budgets(parts, want):
    assert said(parts) == want


def one_in_each(key, replicas):
    return web(replicas, apart=[term("web", key)])


def even(key=ZONE, **fields):
    return [spread("web", key, **PER_REVISION, **fields)]


TAINTED = b.node("c1", taints=[b.taint("gpu")])
PORT = [b.container(ports=[{"containerPort": 80, "hostPort": 80}])]
FOUR_ZONES = b.node_pool(requirements=[{"key": ZONE, "operator": "In", "values": [*"abcd"]}])


@pytest.mark.parametrize(
    ("cluster", "make", "most", "severity"),
    [
        (THREE_ZONES, lambda n: one_in_each(ZONE, n), 3, "error"),
        (THREE_ZONES, lambda n: one_in_each(HOST, n), 6, "error"),
        (THREE_ZONES, lambda n: web(n, containers=PORT), 6, "error"),
        (THREE_ZONES, lambda n: web(n, cpu="1500m"), 12, "error"),
        (THREE_ZONES, lambda n: web(n, cpu="5"), 0, "error"),
        (THREE_ZONES, lambda n: web(n, nodeSelector={"disk": "ssd"}), 0, "error"),
        (THREE_ZONES, lambda n: web(n, spreads=even(minDomains=4)), 3, "error"),
        (nodes("a1 a2 a3 b1"), lambda n: web(n, spreads=even(), apart=[term("web")]), 3, "error"),
        ([nodes("a1 b1"), TAINTED], lambda n: web(n, spreads=even()), 2, "error"),
        ([nodes("a1 b1"), TAINTED], lambda n: one_in_each(ZONE, n), 2, "error"),
        (
            [nodes("a1"), b.node("b1", unschedulable=True)],
            lambda n: one_in_each(ZONE, n),
            2,
            "error",
        ),
        (KARPENTER, lambda n: one_in_each(ZONE, n), 3, "error"),
        (KARPENTER, lambda n: one_in_each(HOST, n), 3, "info"),
        ([KARPENTER, FOUR_ZONES], lambda n: one_in_each(ZONE, n), 3, "info"),
        (KARPENTER, lambda n: web(n, cpu="5"), 0, "warning"),
    ],
)
def test_the_most_replicas_that_fit(cluster, make, most, severity):
    assert "replicas-never-fit" not in said([make(most)], cluster)
    [finding] = findings([make(most + 1)], cluster)
    assert (finding.code, finding.severity) == ("replicas-never-fit", severity)
    assert finding.message.startswith(f"at most {most} of" if most else "no replica")


def test_an_hpa_is_held_to_the_zones_at_both_ends():
    def with_hpa(*bounds):
        return said([one_in_each(ZONE, 9), autoscaler("web", *bounds)], THREE_ZONES)

    assert [with_hpa(2, 3), with_hpa(2, 4), with_hpa(4, 9)] == [
        "",
        "warning replicas-never-fit",
        "error replicas-never-fit",
    ]


def test_the_nodes_say_which_keys_exist():
    odd = "kubernetes.io/zone"
    labelled = [b.node(name, labels={odd: name}) for name in ("a1", "b1")]
    assert said([web(spreads=even(odd))], labelled) == ""
    assert said([web(spreads=even(odd))], THREE_ZONES) == f"error replicas-never-fit, {IDLE}"


def test_a_live_cluster_that_has_no_nodes_is_not_linted_as_manifests():
    cluster = b.cluster(b.deployment("web", 1), pdb(minAvailable=1))
    assert lint(cluster, Outline(), DEFAULT_SCHEDULERS)
    cluster.is_whole = True
    assert not lint(cluster, Outline(), DEFAULT_SCHEDULERS)


def test_a_fault_is_an_error_only_until_it_is_in_the_cluster():
    running = b.workload("web", ["a1", "b1", "c1", None], apart=[term("web", ZONE)])
    known = [budget(name, "web", 1, maxUnavailable=1) for name in ("one", "two")]
    assert said([], [THREE_ZONES, running, known]) == (
        "warning budgets-overlap, warning replicas-never-fit"
    )
    assert (
        said([pdb()], [THREE_ZONES, b.workload("web", "a1"), known[0]]) == "error budgets-overlap"
    )
    assert said([one_in_each(ZONE, 5)], [THREE_ZONES, running]) == "error replicas-never-fit"
