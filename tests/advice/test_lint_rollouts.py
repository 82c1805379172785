"""Rollouts that must hang, and Argo Rollouts that refer to another workload."""

import pytest

from harness import builders as b
from harness.builders import HOST, ZONE, nodes, spread, term
from harness.lint import findings, kind, pdb, said, web

THREE = nodes("a1 b1 c1")
KARPENTER = [b.karpenter_node(name) for name in ("a1", "b1", "c1")]
ONE_A_NODE, ONE_A_ZONE = [term("web")], [term("web", ZONE)]
PORT = [b.container(ports=[{"containerPort": 80, "hostPort": 80}])]
HANGS = "error rollout-hangs"


def pool(*zones):
    requirements = [{"key": ZONE, "operator": "In", "values": list(zones)}] if zones else []
    return b.node_pool(requirements=requirements)


def rollout(manifest, strategy=None):
    manifest = kind("Rollout", manifest, "argoproj.io/v1alpha1")
    manifest["spec"]["strategy"] = strategy or {"canary": {}}
    return manifest


def per_revision(label):
    return [term("web", HOST, matchLabelKeys=[label])]


NEXT_ROLLOUT = {
    "one pod on each node": (web(apart=ONE_A_NODE), THREE, HANGS),
    "a host port on each node": (web(containers=PORT), THREE, HANGS),
    "requests that fill each node": (web(cpu="3"), THREE, HANGS),
    "a spare node": (web(apart=ONE_A_NODE), nodes("a1 a2 b1 c1"), ""),
    "a cordoned node may come back": (
        web(apart=ONE_A_NODE),
        [THREE, b.node("a2", unschedulable=True)],
        "",
    ),
    "25% of four is one": (web(4, apart=ONE_A_NODE), nodes("a1 a2 b1 c1"), ""),
    "10% of four is none": (
        web(4, apart=ONE_A_NODE, strategy=b.rolling(1, "10%")),
        nodes("a1 a2 b1 c1"),
        HANGS,
    ),
    "one may go first": (web(apart=ONE_A_NODE, strategy=b.rolling(1, 1)), THREE, ""),
    "with no surge one goes first": (web(apart=ONE_A_NODE, strategy=b.rolling(0, "1%")), THREE, ""),
    "Recreate": (web(apart=ONE_A_NODE, strategy={"type": "Recreate"}), THREE, ""),
    "a StatefulSet": (kind("StatefulSet", web(apart=ONE_A_NODE)), THREE, ""),
    "a rule for one revision": (web(apart=per_revision("pod-template-hash")), THREE, ""),
    "a preference": (web(rather_apart=[(1, term("web"))]), THREE, ""),
    "no cluster": (web(apart=ONE_A_NODE), [], ""),
    "an autoscaler adds a node": (web(apart=ONE_A_NODE), KARPENTER, ""),
    "an autoscaler adds no zone": (web(apart=ONE_A_ZONE), [KARPENTER, pool(*"abc")], HANGS),
    "a pool has a fourth zone": (web(apart=ONE_A_ZONE), [KARPENTER, pool(*"abcd")], ""),
    "a pool may have a fourth zone": (
        web(apart=ONE_A_ZONE),
        [KARPENTER, pool()],
        "info rollout-hangs",
    ),
    "a canary": (rollout(web(apart=ONE_A_NODE)), THREE, HANGS),
    "a canary with a rule for one revision": (
        rollout(web(apart=per_revision("rollouts-pod-template-hash"))),
        THREE,
        "",
    ),
    "blue-green keeps its old pods": (
        rollout(web(4, apart=ONE_A_NODE), {"blueGreen": {}}),
        nodes("a1 a2 b1 c1"),
        HANGS,
    ),
    "a claim for one pod": (
        [web(1, volumes=[b.mount("data")]), b.bound_claim("data", mode="ReadWriteOncePod")],
        [],
        HANGS,
    ),
    "a claim for one node": ([web(1, volumes=[b.mount("data")]), b.bound_claim("data")], [], ""),
    "running": (
        [],
        [THREE, b.workload("web", "a1 b1 c1", apart=ONE_A_NODE)],
        "warning rollout-hangs",
    ),
    "a full quota": (
        [],
        [THREE, b.workload("web", "a1 b1"), b.quota({"pods": "2"})],
        "warning rollout-hangs",
    ),
    "a quota with room": ([], [THREE, b.workload("web", "a1 b1"), b.quota({"pods": "3"})], ""),
}


@pytest.mark.parametrize(("manifests", "cluster", "want"), NEXT_ROLLOUT.values(), ids=NEXT_ROLLOUT)
def test_the_next_rollout(manifests, cluster, want):
    assert said([manifests], cluster) == want


def by_reference(replicas, **fields):
    manifest = rollout(web(replicas))
    del manifest["spec"]["template"]
    manifest["spec"]["workloadRef"] = {"kind": "Deployment", "name": "web", **fields}
    return manifest


BLOCKS = "error budget-blocks-eviction"
BY_REFERENCE = {
    "its replicas count": ([by_reference(4), web(0), pdb(minAvailable=4)], BLOCKS),
    "its budget has slack": ([by_reference(4), web(0), pdb(minAvailable=3)], ""),
    "both run": ([by_reference(4), web(2), pdb(minAvailable=4)], ""),
    "Argo scales the other down": (
        [by_reference(4, scaleDown="onsuccess"), web(2), pdb(minAvailable=4)],
        BLOCKS,
    ),
    "its HPA counts": (
        [
            by_reference(1),
            web(0),
            pdb(minAvailable=1),
            b.thing(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                "web",
                spec={"scaleTargetRef": {"kind": "Rollout", "name": "web"}, "minReplicas": 2},
            ),
        ],
        "",
    ),
    "the other is not in the files": ([by_reference(4), pdb(minAvailable=3)], ""),
    "a spread over both revisions": (
        [by_reference(4), web(0, spreads=[spread("web")])],
        "warning spread-counts-old-pods",
    ),
    "a spread for one revision": (
        [
            by_reference(4),
            web(0, spreads=[spread("web", matchLabelKeys=["rollouts-pod-template-hash"])]),
        ],
        "",
    ),
}


@pytest.mark.parametrize(("manifests", "want"), BY_REFERENCE.values(), ids=BY_REFERENCE)
def test_a_rollout_with_a_workload_ref(manifests, want):
    assert said(manifests) == want
    assert all(finding.workload.kind == "Rollout" for finding in findings(manifests))
