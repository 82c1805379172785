"""From a plan to a batch that the scheduler's own choices let ebb drain."""

import copy
import gc
import weakref

import pytest

from ebb.model.refs import Ref
from ebb.model.times import format_time
from ebb.moves.consolidation.batch import choose_batch, replan_drain
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.leftover_taints import earlier_deadlines, leftovers, taint_deadline
from ebb.moves.run_state import RunState
from ebb.moves.scope import Scope
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b
from harness.cases.drains import BLOCKED, KEEP, PREFERS_APART, one_each
from harness.cases.random_plan import DRAIN, assert_sound, random_plan_case
from harness.views import view

EMPTIED = {"kube-ebb.io/emptied": b.OLD}


def batch_of(*parts, run=None, **options):
    return choose_batch(view(*parts, run=run or RunState()), PlanOptions(**options))


def why_kept(batch, node):
    return next(b.codes(kept.reasons) for kept in batch.plan.keep if kept.node == node)


def drained(batch):
    return " ".join(removal.node for removal in batch.plan.remove)


@pytest.mark.parametrize(("parts", "code"), BLOCKED.values(), ids=BLOCKED)
def test_a_pod_that_would_come_back_or_wait_keeps_its_node(parts, code):
    batch = batch_of(parts)
    assert (drained(batch), code in why_kept(batch, "a1")) == ("", True)


def test_a_preference_gives_way_with_a_warning():
    [removal] = batch_of(PREFERS_APART).plan.remove
    assert b.codes(removal.moves[0].warnings) == ["preferred-pod-anti-affinity"]


def test_a_drained_node_is_still_a_spread_domain():
    assert len(batch_of(one_each(nodeTaintsPolicy="Honor"), max_nodes=1).plan.remove) == 1
    assert not batch_of(one_each()).plan.remove
    [removal] = batch_of(one_each(), allow_pending=True, max_nodes=1).plan.remove
    assert removal.needs_deletion


@pytest.mark.parametrize(
    ("node", "rules", "run", "code"),
    [
        (b.node("n1", unschedulable=True), {}, None, "cordoned"),
        (b.node("n1", taints=[b.taint("karpenter.sh/disrupted")]), {}, None, "already-going"),
        (b.node("n1"), {"tolerations": [{"operator": "Exists"}]}, None, "tolerates-drain"),
        (b.node("n1"), {"annotations": {"kube-ebb.io/enabled": "false"}}, None, "opted-out"),
        (b.node("n1"), {}, RunState(Scope(all_workloads=False)), "not-opted-in"),
        (
            b.node("n1"),
            {},
            RunState(cooling={Ref("Deployment", "default", "x")}),
            "cooling-down",
        ),
    ],
)
def test_what_is_not_ebbs_to_drain(node, rules, run, code):
    spare = b.node("n2", annotations=KEEP)
    assert drained(batch_of(b.node("n1"), spare, b.workload("x", "n1"))) == "n1"
    assert code in why_kept(batch_of(node, spare, b.workload("x", "n1", **rules), run=run), "n1")


def test_an_emptied_node_is_not_refilled():
    nodes = [b.node("n1"), b.node("n2", annotations=EMPTIED | KEEP)]
    assert drained(batch_of(nodes, b.workload("x", "n1"))) == ""


def test_the_large_pod_goes_before_small_ones_can_take_its_only_place():
    nodes = [
        b.node("n1"),
        *(b.node(name, cpu=cpu, annotations=KEEP) for name, cpu in (("n2", "3"), ("n3", "1"))),
    ]
    small, large = b.workload("small", "n1", cpu="1"), b.workload("large", "n1", cpu="3")
    [removal] = batch_of(nodes, small, large).plan.remove
    assert [(move.pod.name, move.to) for move in removal.moves] == [
        ("large-r1-0", "n2"),
        ("small-r1-0", "n3"),
    ]


def test_the_rest_of_a_drain_is_judged_on_the_cluster_as_it_is_now():
    parts = [b.node("n1"), b.node("n2", annotations=KEEP), b.workload("x", "n1", cpu="2")]
    batch = batch_of(parts)

    def outlook(*news):
        return replan_drain(view(parts, *news), PlanOptions(), batch, ["n1"], [])

    assert [move.to for command in outlook().commands for move in command.moves] == ["n2"]
    assert list(outlook(b.workload("other", "n2", cpu="3")).given_up) == ["n1"]
    protected = b.workload("late", [b.at("n1", annotations=KEEP)])
    assert b.codes(outlook(protected).obstacles) == ["opted-out"]


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 6, 7, 9])
def test_random_batches_are_sound(seed):
    manifests = random_plan_case(7000 + seed, 10)
    plan = batch_of(manifests).plan
    assert any(removal.moves for removal in plan.remove)
    assert_sound(copy.deepcopy(manifests), plan)


def tainted(seconds_left, **settings):
    return b.node("n1", taints=[DRAIN | {"value": str(int(b.NOW + seconds_left))}], **settings)


@pytest.mark.parametrize(
    ("parts", "lifts", "is_urgent"),
    [
        pytest.param([tainted(-1, annotations=EMPTIED)], True, True, id="past its deadline"),
        pytest.param([b.node("n1", taints=[DRAIN])], True, True, id="no deadline"),
        pytest.param([tainted(60), b.workload("x", "n1")], True, False, id="cut short"),
        pytest.param([tainted(60)], False, False, id="emptied, and killed before saying so"),
        pytest.param(
            [tainted(60, annotations=EMPTIED), b.workload("x", [b.at(None, status=b.STUCK)])],
            True,
            True,
            id="a Pending pod needs it",
        ),
    ],
)
def test_leftovers(parts, lifts, is_urgent):
    [found] = leftovers(b.cluster(parts), b.NOW, DEFAULT_SCHEDULERS)
    assert (bool(found.lift), found.is_urgent) == (lifts, is_urgent)


def test_an_emptied_node_awaits_its_autoscaler_until_the_deadline():
    assert leftovers(b.cluster(tainted(60, annotations=EMPTIED)), b.NOW, DEFAULT_SCHEDULERS) == []


def stopping(seconds_left):
    pod = b.pod(f"old{seconds_left}", "n1")
    pod["metadata"]["deletionTimestamp"] = format_time(b.NOW + seconds_left)
    return pod


@pytest.mark.parametrize(
    ("pods", "seconds"),
    [
        pytest.param([], 1800, id="no pod is left"),
        pytest.param([stopping(60), stopping(7000)], 8800, id="the last pod to be killed counts"),
        pytest.param([stopping(-60)], 1800, id="a pod has outlasted its grace period"),
    ],
)
def test_an_emptied_nodes_taint_lasts_from_when_its_pods_are_gone(pods, seconds):
    cluster = b.cluster(b.node("n1"), pods)
    assert taint_deadline(view(cluster), cluster.nodes["n1"]) == b.NOW + seconds


@pytest.mark.parametrize(
    ("parts", "seconds"),
    [
        pytest.param([tainted(9000, annotations=EMPTIED)], [1800], id="the pods stopped early"),
        pytest.param([tainted(9000, annotations=EMPTIED), stopping(7200)], [], id="one is left"),
        pytest.param([tainted(1799, annotations=EMPTIED)], [], id="it is never made longer"),
        pytest.param([tainted(9000)], [], id="its drain is still running"),
        pytest.param([b.node("n1", annotations=EMPTIED)], [], id="the taint was lifted"),
        pytest.param([b.node("n1", annotations=EMPTIED, taints=[DRAIN])], [], id="no deadline"),
    ],
)
def test_earlier_deadlines(parts, seconds):
    cluster = b.cluster(parts)
    found = earlier_deadlines(view(cluster), cluster.nodes.values())
    assert [deadline - b.NOW for _, deadline in found] == seconds


def test_no_further_node_is_given_back_for_a_pod_that_has_one_now():
    stuck = b.workload("x", [b.at(None, status=b.STUCK)])
    assert (
        leftovers(
            b.cluster(tainted(60, annotations=EMPTIED), b.node("n2"), stuck),
            b.NOW,
            DEFAULT_SCHEDULERS,
        )
        == []
    )


def test_planning_keeps_no_old_revision_alive():
    cluster = b.cluster(b.nodes("n1 n2"), b.workload("short-lived", "n1 n2"))
    choose_batch(view(cluster), PlanOptions())
    shapes = weakref.WeakSet(cluster.pods_by_shape)
    del cluster
    gc.collect()
    assert not shapes
