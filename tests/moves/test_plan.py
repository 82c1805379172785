import random

import pytest

from ebb.model.spec.selectors import parse_selector
from ebb.model.times import format_time
from ebb.moves.consolidation import search
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from harness import builders as b
from harness.builders import at, node, nodes, pod, pod_spec, spread, term, workload
from harness.cases.random_plan import assert_sound, random_plan_case
from harness.views import view_and_rest

CA = "cluster-autoscaler.kubernetes.io/"
SAFE = {f"{CA}safe-to-evict": "true"}
NO_DISRUPTION = "karpenter.sh/do-not-disrupt"
DESCHEDULER = "descheduler.alpha.kubernetes.io/"


def plan(*parts, **options):
    seen, options = view_and_rest(*parts, **options)
    return make_plan(seen, PlanOptions(**options))


def why_n1_stays(*parts, **options):
    """Nothing, if it can go. n1 and n2 are there unless the parts bring their own."""
    result = plan(nodes("n1 n2"), *parts, nodes=("n1",), **options)
    return " ".join(code for kept in result.keep for code in b.codes(kept.reasons))


def x(**state):
    rules = {
        key: state.pop(key)
        for key in list(state)
        if key not in ("annotations", "ready", "phase", "since")
    }
    return workload("x", [at("n1", **state)], **rules)


def job(**fields):
    owner = b.controller("Job", "once", None, {}, pod_spec(), **fields) | {"apiVersion": "batch/v1"}
    return [owner, pod("p", "n1", owner=owner)]


AGENT = b.controller("DaemonSet", "agent", None, {"app": "agent"}, pod_spec())
MIRROR = {"kubernetes.io/config.mirror": "1"}
SCRATCH = [{"name": "tmp", "emptyDir": {}}]
PORT = {"containers": [b.container(ports=[{"containerPort": 80, "hostPort": 80}])]}
RECENT = format_time(b.NOW - 60)

CASES = {
    "a plain pod": (x(), ""),
    "not safe to evict": (x(annotations={f"{CA}safe-to-evict": "false"}), "opted-out"),
    "until completion": (x(annotations={f"{CA}safe-to-evict": "on-completion"}), "opted-out"),
    "do-not-disrupt": (x(annotations={NO_DISRUPTION: "true", **SAFE}), "opted-out"),
    "do-not-disrupt false": (x(annotations={NO_DISRUPTION: "false"}), ""),
    "for a while yet": (x(annotations={NO_DISRUPTION: "1h30m"}, since=RECENT), "opted-out"),
    "that while is over": (x(annotations={NO_DISRUPTION: "1h30m"}), ""),
    "days are no Go duration": (x(annotations={NO_DISRUPTION: "1d"}, since=RECENT), ""),
    "do-not-evict": (x(annotations={"karpenter.sh/do-not-evict": "true"}), "opted-out"),
    "prefer-no-eviction": (x(annotations={f"{DESCHEDULER}prefer-no-eviction": ""}), "opted-out"),
    "evict outranks that": (
        x(annotations={f"{DESCHEDULER}prefer-no-eviction": "", f"{DESCHEDULER}evict": ""}),
        "",
    ),
    "scale-down disabled": (
        node("n1", annotations={f"{CA}scale-down-disabled": "true"}),
        "opted-out",
    ),
    "a node's do-not-disrupt": (node("n1", annotations={NO_DISRUPTION: "true"}), "opted-out"),
    "do-not-consolidate": (
        node("n1", annotations={"karpenter.sh/do-not-consolidate": "true"}),
        "opted-out",
    ),
    "control plane": (
        node("n1", labels={"node-role.kubernetes.io/control-plane": ""}),
        "control-plane",
    ),
    "going already": (node("n1", taints=[b.taint("karpenter.sh/disrupted")]), "already-going"),
    "a daemon stays behind": (pod("d", "n1", owner=AGENT, spec=pod_spec(cpu="9")), ""),
    "a daemon's do-not-disrupt": (
        pod("d", "n1", owner=AGENT, annotations={NO_DISRUPTION: "true"}),
        "opted-out",
    ),
    "unowned": (pod("p", "n1"), "unowned-pod"),
    "unowned and safe": (pod("p", "n1", annotations=SAFE), ""),
    "unowned and finished": (pod("p", "n1", phase="Succeeded"), ""),
    "unowned and terminating": (pod("p", "n1", terminating=True), ""),
    "its owner is gone": ([x()[2], workload("y", [])], "unowned-pod"),
    "a Job with retries": (job(backoffLimit=1), ""),
    "a Job without": (job(backoffLimit=0), "job-would-fail"),
    "static": (pod("etcd-n1", "n1", annotations=MIRROR), "static-pod"),
    "static on every node": (
        [pod(f"proxy-{name}", name, annotations=MIRROR) for name in ("n1", "n2")],
        "",
    ),
    "local data": (x(volumes=SCRATCH), "local-storage"),
    "a host path": (x(volumes=[{"name": "h", "hostPath": {"path": "/x"}}]), "local-storage"),
    "memory is no local data": (x(volumes=[{"name": "m", "emptyDir": {"medium": "Memory"}}]), ""),
    "listed local data": (
        x(volumes=SCRATCH, annotations={f"{CA}safe-to-evict-local-volumes": "a,tmp"}),
        "",
    ),
    "a system pod": (x(ns="kube-system"), "system-pod"),
    "a system pod with a budget": (
        [x(ns="kube-system"), b.budget("b", "x", 1, ns="kube-system")],
        "",
    ),
    "it would come back": (x(tolerations=[{"operator": "Exists"}]), "tolerates-drain"),
    "its template names the node": (x(nodeName="n1"), "node-name"),
    "a spent budget": ([x(), b.budget("b", "x", 0)], "budget-spent"),
    "another namespace's budget": ([x(), b.budget("b", "x", 0, ns="other")], ""),
    "a budget without status": ([x(), b.budget("b", "x", minAvailable=2)], "budget-spent"),
    "one that a second copy satisfies": ([x(), b.budget("b", "x", minAvailable="10%")], ""),
    "one with room": ([x(), b.budget("b", "x", maxUnavailable="10%")], ""),
    "two budgets": ([x(), b.budget("a", "x", 1), b.budget("b", {}, 1)], "several-budgets"),
    "Pending ignores budgets": (
        [x(phase="Pending"), b.budget("a", "x", 0), b.budget("b", "x", 0)],
        "",
    ),
    "unready under a healthy budget": ([x(ready=False), b.budget("b", "x", 0, healthy=2)], ""),
    "unready under a sick one": (
        [x(ready=False), b.budget("b", "x", 0, healthy=1)],
        "budget-spent",
    ),
    "AlwaysAllow": (
        [
            x(ready=False),
            b.budget("b", "x", 0, healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow"),
        ],
        "",
    ),
    "unknown is not fits": (x(resourceClaims=[{"name": "gpu"}]), "resource-claims"),
    "no room": ([x(cpu="2"), workload("y", "n2", cpu="3")], "insufficient-resource"),
    "a terminating pod holds room": (
        [x(cpu="2"), workload("y", [at("n2", terminating=True)], cpu="3")],
        "insufficient-resource",
    ),
    "its anti-affinity": ([x(apart=[term("y")]), workload("y", "n2")], "pod-anti-affinity"),
    "the other's anti-affinity": (
        [x(), workload("y", "n2", apart=[term("x")])],
        "pod-anti-affinity",
    ),
    "a host port": ([x(**PORT), workload("y", "n2", **PORT)], "host-port"),
    "partners move together": ([x(near=[term("y")]), workload("y", "n1")], ""),
    "a partner that cannot": (
        [x(near=[term("agent")]), pod("d", "n1", owner=AGENT, labels={"app": "agent"})],
        "pod-affinity",
    ),
    "a zonal volume": (
        [node("n1", "a"), node("n2", "b"), b.bound_claim("d", zone="a"), x(volumes=[b.mount("d")])],
        "volume-topology",
    ),
    "its own ReadWriteOncePod": (
        [b.bound_claim("d", mode="ReadWriteOncePod"), x(volumes=[b.mount("d")])],
        "",
    ),
    "a volume that two pods share": (
        [b.bound_claim("d"), workload("x", "n1 n1", volumes=[b.mount("d")])],
        "shared-volume shared-volume",
    ),
    "a pod that stays needs it": (
        [
            [node("n1", "a"), node("n2", "b"), node("n3", "a", cpu="100m")],
            [x(), workload("y", "n3", near=[term("x", b.ZONE)])],
        ],
        "strands-pod",
    ),
    "a spread that stays counts it": (
        [
            [node("n1", "a"), node("n2", "b")],
            [
                x(labels={"t": "1"}),
                workload("y", "n2", labels={"t": "1"}, spreads=[spread({"t": "1"})]),
            ],
        ],
        "needs-node-deletion topology-spread",
    ),
    "a Pending pod needs the room": (
        pod("p", spec=pod_spec(nodeSelector={b.HOST: "n1"})),
        "pending-pod",
    ),
    "a Pending pod that fits nowhere": (pod("p", spec=pod_spec(cpu="99")), ""),
    "a nominated pod": (pod("p", status={"nominatedNodeName": "n1"}), "nominated-pod"),
    "a going node's pods need the room": (
        [node("n3", taints=[b.taint("karpenter.sh/disrupted")]), workload("y", "n2 n3", cpu="3")],
        "pending-pod",
    ),
    "a cordoned node takes no pod": ([x(), node("n2", unschedulable=True)], "cordoned"),
}


@pytest.mark.parametrize(("parts", "reasons"), CASES.values(), ids=CASES)
def test_whether_a_node_can_go(parts, reasons):
    assert why_n1_stays(parts) == reasons


def test_a_move_goes_to_where_a_pod_that_stays_needs_it():
    parts = [nodes("a1 a2 a3 b1"), workload("fill", "b1", cpu="3"), workload("x", "a1")]
    parts.append(workload("y", "a2", near=[term("x", b.ZONE)], cpu="4"))
    assert plan(parts, nodes=("a1",)).remove[0].moves[0].to == "a3"


def one_on_each(**policy):
    return [
        nodes("n1 n2 n3"),
        workload("web", "n1 n2 n3", spreads=[spread("web", b.HOST, **policy)]),
    ]


def test_a_drained_node_is_still_a_spread_domain():
    assert {kept.reasons[0].code for kept in plan(one_on_each()).keep} == {"needs-node-deletion"}
    assert [
        removal.needs_deletion for removal in plan(one_on_each(nodeTaintsPolicy="Honor")).remove
    ] == [False] * 2
    assert [
        removal.needs_deletion for removal in plan(one_on_each(), allow_pending=True).remove
    ] == [True] * 2


def test_only_the_nodes_that_hold_a_spread_back_need_deleting():
    racks = [b.node(name, None, labels={"rack": name[0]}) for name in ("a1", "a2", "b1")]
    parts = [racks, workload("web", "a1 b1", spreads=[spread("web", "rack")]), pod("pin", "a1")]
    result = plan(parts, allow_pending=True)
    assert [(removal.node, removal.needs_deletion) for removal in result.remove] == [
        ("a2", False),
        ("b1", True),
    ]


def test_a_lost_preference_is_avoided_or_flagged():
    parts = [x(rather_apart=[(1, term("y"))]), workload("y", "n2", cpu="3")]
    [avoided] = plan(nodes("n1 n2 n3"), parts, nodes=("n1",)).remove[0].moves
    [flagged] = plan(nodes("n1 n2"), parts, nodes=("n1",)).remove[0].moves
    assert (avoided.to, avoided.warnings) == ("n3", ())
    assert (flagged.to, b.codes(flagged.warnings)) == ("n2", ["preferred-pod-anti-affinity"])


def test_a_node_whose_pods_lose_nothing_goes_in_place_of_one_whose_do():
    parts = [x(rather_on=[(1, b.node_term(b.HOST, "In", "n1"))]), workload("y", "n2", cpu="1")]
    [removal] = plan(nodes("n1 n2"), parts).remove
    assert (removal.node, removal.moves[0].warnings) == ("n2", ())


def test_the_preference_of_a_pod_that_stays_counts_too():
    parts = [
        workload("x", "a1"),
        workload("y", "a2", cpu="4", rather_near=[(1, term("x", b.ZONE))]),
    ]
    parts.append(workload("fill", "b1", cpu="3"))
    [avoided] = plan(nodes("a1 a2 a3 b1"), parts, nodes=("a1",)).remove[0].moves
    [flagged] = plan(nodes("a1 a2 b1"), parts, nodes=("a1",)).remove[0].moves
    assert (avoided.to, avoided.warnings) == ("a3", ())
    assert (flagged.to, b.codes(flagged.warnings)) == ("b1", ["preferred-pod-affinity"])


def test_a_preference_that_was_unmet_is_not_lost():
    parts = [x(rather_apart=[(1, term("y"))]), workload("y", "n1 n2")]
    moves = plan(nodes("n1 n2"), parts, nodes=("n1",)).remove[0].moves
    assert [move.warnings for move in moves] == [(), ()]


def test_nodes_share_a_budget_and_one_node_takes_turns():
    shared = plan(nodes("n1 n2 n3"), workload("x", "n1 n2 n3"), b.budget("b", "x", 1))
    assert (len(shared.remove), b.codes(shared.keep[0].reasons)) == (1, ["budget-shared"])
    alone = plan(nodes("n1 n2"), workload("x", "n1 n1"), b.budget("b", "x", 1), nodes=("n1",))
    assert (len(alone.remove), b.codes(alone.warnings)) == (1, ["budget-paces-drain"])


POOLS = [
    node(name, labels={"karpenter.sh/nodepool": name[1]})
    for name in ("a1", "a2", "b1", "b2", "c1", "c2")
]


@pytest.mark.parametrize(
    ("options", "count", "code"),
    [
        ({}, 5, "no-other-node"),
        ({"max_nodes": 2}, 2, "max-nodes"),
        ({"max_nodes": 0}, 0, "max-nodes"),
        ({"min_per_zone": 1}, 3, "min-per-zone"),
        ({"min_per_pool": 2}, 2, "min-per-pool"),
        ({"headroom": 0.7}, 3, "headroom"),
        ({"threshold": 0.2}, 5, "over-threshold"),
        ({"threshold": 0.2, "nodes": ("a1",)}, 1, None),
        ({"selector": parse_selector(f"{b.ZONE} in (b, c),!gpu")}, 4, None),
    ],
)
def test_options(options, count, code):
    result = plan(POOLS, workload("x", "a1", cpu="3"), **options)
    assert (len(result.remove), {kept.reasons[0].code for kept in result.keep}) == (
        count,
        {code} - {None},
    )


def test_the_search_finds_what_the_greedy_pass_misses(monkeypatch):
    manifests = random_plan_case(seed=4, max_nodes=12)
    searched = len(plan(manifests).remove)
    monkeypatch.setattr(search, "_WORK", -1)
    assert len(plan(manifests).remove) < searched


@pytest.mark.parametrize("seed", range(40))
def test_random_plans_are_sound_and_do_not_depend_on_the_inputs_order(seed, monkeypatch):
    monkeypatch.setattr(search, "_WORK", 1500)
    manifests, allow_pending = random_plan_case(seed, 14), bool(seed % 2)
    result = plan(manifests, allow_pending=allow_pending)
    assert_sound(manifests, result)
    assert all(kept.reasons for kept in result.keep)
    shuffled = random.Random(seed).sample(manifests, len(manifests))
    assert plan(shuffled, allow_pending=allow_pending) == result


def test_what_happens_on_a_going_node_holds_no_other_node_back():
    going = node("n3", taints=[b.taint("karpenter.sh/disrupted")])
    pair = [workload("cache", "n3"), workload("front", "n3", near=[term("cache")])]
    stuck = workload(
        "web", "n2 n3", cpu="3", spreads=[spread("web", b.HOST)], nodeSelector={"old": "1"}
    )
    assert why_n1_stays(going, pair, stuck, x()) == ""


def test_an_export_that_looks_partial_is_warned_of():
    real = node("n1")
    real["metadata"]["uid"] = "from-a-cluster"
    [warning] = plan(real, workload("x", "n1", ns="shop")).warnings
    assert "only in shop. If it was exported without -A" in warning.message
    assert (
        plan(real, workload("x", "n1", ns="shop"), workload("dns", "n1", ns="kube-system")).warnings
        == []
    )
    assert (
        "nodes that the input lacks: n2"
        in plan(node("n1"), workload("x", "n2")).warnings[0].message
    )
