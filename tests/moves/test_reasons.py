"""The codes with which plans say why a node or a pod stays, and what a move costs."""

import pytest

from ebb.model.refs import Ref
from ebb.moves.consolidation.batch import MAX_PODS, choose_batch
from ebb.moves.consolidation.first_drainable import first_drainable
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.rebalance import plan_rebalance
from ebb.moves.run_state import RunState
from ebb.moves.scope import Scope
from harness import builders as b
from harness.cases.drains import KEEP, PREFERS_APART, skewed
from harness.cases.plans import plan, why_stays
from harness.commands import answer_for, codes_in
from harness.views import view


def kept(result):
    return {each.node: b.codes(each.reasons) for each in result.keep}


STAYS = {
    "its pod is detached for a move": (
        b.detach(b.workload("web", "n1 n2"), "web-r1-0"),
        "being-moved",
    ),
    "a second copy is shut out of the only zone": (
        [
            [b.node(name, "a") for name in ("n1", "n2")],
            b.workload(
                "web", "n1", apart=[b.term("web", b.ZONE)], annotations={b.MOVE: "replace-first"}
            ),
        ],
        "no-second-copy",
    ),
}


@pytest.mark.parametrize(("parts", "code"), STAYS.values(), ids=STAYS)
def test_why_a_node_stays(parts, code):
    assert code in why_stays("n1", parts).split()


def test_a_node_stays_for_the_pods_of_one_that_goes():
    port = b.container(ports=[{"containerPort": 80, "hostPort": 80}])
    closed = b.node("n3", annotations=KEEP, taints=[b.taint("reserved")])
    parts = [b.nodes("n1 n2"), closed, b.workload("web", "n1", containers=[port])]
    parts += b.workload("free", "n2 n2", tolerations=[{"key": "reserved", "operator": "Exists"}])
    assert kept(plan(parts))["n2"] == ["receives-pods"]


@pytest.mark.parametrize(
    ("parts", "scope", "code"),
    [
        pytest.param(
            b.workload("web", "n1"),
            Scope(workloads={Ref("Deployment", "default", "api")}),
            "not-asked",
            id="another workload was named",
        ),
        pytest.param(
            b.workload("web", "n1"),
            Scope(namespace="shop"),
            "other-namespace",
            id="another namespace was named",
        ),
        pytest.param(
            b.stateful_set("n1 n2"),
            Scope.of_controller(all_workloads=True),
            "stateful",
            id="the controller needs a PDB for a StatefulSet",
        ),
    ],
)
def test_a_pod_outside_the_scope_of_a_run_keeps_its_node(parts, scope, code):
    assert why_stays("n1", parts, will_drain=True) == ""
    assert why_stays("n1", parts, will_drain=True, run=RunState(scope)) == code


def test_a_workload_that_is_scaling_is_not_rebalanced():
    nodes, (top, replica_set, *pods) = skewed()
    top["spec"]["replicas"] = replica_set["spec"]["replicas"] = 5
    result = plan_rebalance(view(nodes, top, replica_set, pods))
    [left] = result.left
    assert (result.evictions, set(b.codes(left.reasons))) == ([], {"not-settled"})


DRAINED = {
    "a pod with no controller": (b.pod("bare", "n1"), ["--force"], ["not-recreated", "forced"]),
    "a Job's pod": (b.job("n1"), [], ["job-restarts"]),
    "a pod that only a new node can hold": (
        [b.node_pool(), b.karpenter_node("n1", cpu="8"), b.workload("web", "n1", cpu="6")],
        [],
        ["needs-new-node"],
    ),
}


@pytest.mark.parametrize(("parts", "flags", "codes"), DRAINED.values(), ids=DRAINED)
def test_what_a_drain_warns_of(parts, flags, codes):
    _, result = answer_for([b.nodes("n1 n2"), parts], "drain", "n1", "--dry-run", *flags)
    [move] = result["moves"]
    assert codes_in(move["warnings"]) == codes


def test_an_expendable_pod_leaves_with_no_place_kept_for_it():
    parts = [b.nodes("n1 n2"), b.autoscaler_status(), b.workload("filler", "n1", priority=-100)]
    [removal] = plan(parts, nodes=("n1",)).remove
    assert [(move.to, b.codes(move.warnings)) for move in removal.moves] == [("", ["expendable"])]


def test_the_loop_leaves_a_node_whose_pods_need_more_than_is_free():
    parts = [b.nodes("n1 n2"), b.workload("web", "n1 n1 n2 n2 n2", cpu="1")]
    batch = first_drainable(view(parts), PlanOptions(), ["n1"], frozenset(), 1)
    assert kept(batch.plan) == {"n1": ["no-room"]}


def test_a_node_stays_if_the_scheduler_would_spoil_the_only_packing():
    """The small pods fill n2 and the large one fills n3, but each prefers the other node."""

    def drawn_to(node_name):
        return [(100, b.node_term(b.HOST, "In", node_name))]

    parts = [
        [b.node("n1", cpu="16"), b.node("n2", cpu="4"), b.node("n3", cpu="3")],
        b.workload("small", "n1 n1", cpu="2", rather_on=drawn_to("n3")),
        b.workload("large", "n1", cpu="3", rather_on=drawn_to("n2")),
    ]
    assert why_stays("n1", parts) == ""
    batch = choose_batch(view(parts), PlanOptions(nodes=("n1",)))
    assert kept(batch.plan)["n1"][0] == "scheduler-scatters"


def test_a_node_stays_if_it_is_needed_for_headroom():
    assert why_stays("n1", b.workload("web", "n1 n2", cpu="1"), headroom=0.6) == "headroom"


def test_a_node_that_would_overfill_the_batch_waits_for_the_next():
    count = MAX_PODS // 2 + 1
    nodes = [b.node(name, room={"pods": "999"}, cpu="99") for name in ("n1", "n2", "n3")]
    web = b.workload("web", ["n1"] * count + ["n2"] * count, containers=[b.container(memory="1Mi")])
    batch = choose_batch(view(nodes, web), PlanOptions(nodes=("n1", "n2")))
    assert (len(batch.plan.remove), list(kept(batch.plan).values())) == (1, [["next-batch"]])


@pytest.mark.parametrize(
    ("keeps_preferences", "stays"), [(False, {}), (True, {"a1": ["gives-up-preference"]})]
)
def test_the_loop_gives_up_no_preference_that_rebalancing_would_restore(keeps_preferences, stays):
    batch = first_drainable(
        view(PREFERS_APART), PlanOptions(), ["a1"], frozenset(), 1, keeps_preferences
    )
    assert kept(batch.plan) == stays
