"""Moves that start the replacement first, and what can go wrong in the middle of one."""

import json
import signal

import pytest
from aiohttp import web

from harness import builders as b
from harness.cases.drains import KEEP, drawn_to_b, guarded_single, never_ready
from harness.commands import run_ebb
from harness.sandbox.gateway import Gateway
from harness.sandbox.live import (
    HOLD,
    MUTATING_WEBHOOKS,
    Controller,
    act,
    eventually,
    leader_of,
    names,
    path_of,
    started_ebb,
)
from harness.sandbox.moves import (
    Recording,
    budgets_counted,
    detached,
    is_gated,
    is_ready,
    settled,
)
from harness.sandbox.shared_spread import two_replicas

TWO_NODES = [b.node("a1"), b.node("a2", annotations=KEEP)]
EAGER = {
    "intervalSeconds": 0.1,
    "removableSeconds": 0,
    "brokenSeconds": 0,
    "coolDownSeconds": 0,
    "headroom": 0,
}
FENCE = "status-taint.cluster-autoscaler.kubernetes.io/ebb-fence"
MISPLACED = [
    b.workload("y", "a1", nodeSelector={b.HOST: "a1"}),
    guarded_single(apart=[b.term("y")]),
]


def config(folder, **settings):
    (folder / "config").write_text(json.dumps(settings))
    return "--config", folder / "config"


def is_surge(call):
    return call.method == "PATCH" and "/pods/" in call.path


def landing_condition(api):
    [hook] = api.call("GET", f"{MUTATING_WEBHOOKS}/kube-ebb")["webhooks"]
    return hook["matchConditions"][0]["expression"]


def test_consolidate_costs_slow_starters_no_ready_pod(api):
    api.load(TWO_NODES, guarded_single(), b.workload("two", "a1 a1", starts_in=2))
    budgets_counted(api)
    with Recording(api) as seen:
        status, result = act(api, "consolidate")
    assert (status, result["emptied"], api.places()) == (0, ["a1"], "a2 a2 a2")
    assert [move["how"] for move in result["evicted"]] == ["replace-first"] * 3
    assert seen.fewest_ready == {"one": 1, "two": 2}
    settled(api)


def test_replacements_that_never_turn_ready_cost_no_more_than_a_rollout(api):
    cannot_surge = never_ready("tight", "a1 a1 a1 a1", strategy=b.rolling(0, 1))
    api.load(TWO_NODES, never_ready("four", "a1 a1 a1 a1"), cannot_surge)
    before = names(api.pods("four"))
    with Recording(api) as seen:
        status, result = act(api, "consolidate", "--timeout=6s")
    assert (status, result["stopped"]["code"], api.taints()) == (1, "timeout", {})
    assert seen.fewest_ready == {"four": 4, "tight": 3}
    assert (names(api.pods("four")), detached(api), len(api.pods("tight"))) == (before, [], 4)


def test_rebalance_moves_one_replica_under_a_budget(api):
    api.load(TWO_NODES, MISPLACED)
    budgets_counted(api)
    with Recording(api) as seen:
        status, _ = act(api, "rebalance")
    assert (status, api.places("one"), seen.fewest_ready["one"]) == (0, "a2", 1)
    settled(api)


def test_the_loop_moves_one_replica_under_a_budget(api):
    api.load(TWO_NODES, guarded_single(annotations=b.ENABLED))
    with (
        Recording(api) as seen,
        Controller(api.kubeconfig, "admission", "--consolidate", config={"loops": EAGER}) as ebb,
    ):
        eventually(lambda: ebb.metric("ebb_moves_total", how="replace-first"))
    assert (api.places(), seen.fewest_ready) == ("a2", {"one": 1})
    settled(api)


def test_the_next_leader_finishes_a_dead_one_s_move(api, tmp_path):
    api.load(TWO_NODES, MISPLACED)
    api.annotate("Namespace", "kube-system", {"kube-ebb.io/paused": "true"})
    gateway = Gateway(api, tmp_path)
    running = two_replicas(gateway, "--rebalance", "--all-workloads", config={"loops": EAGER})
    with Recording(api) as seen, gateway, running as (_, replicas):
        leader = leader_of(replicas)
        [other] = set(replicas) - {leader}
        gateway.after = lambda call: is_surge(call) and leader.process.kill()
        api.annotate("Namespace", "kube-system", {"kube-ebb.io/paused": None})
        assert (leader.process.wait(60), len(detached(api))) == (-signal.SIGKILL, 1)
        api.shorten_leases()
        eventually(lambda: other.metric("ebb_moves_total", how="replace-first"))
        settled(api)
    assert (api.places("one"), seen.fewest_ready["one"]) == ("a2", 1)


def kill_in_mid_drain(api, folder):
    """One replacement is Ready, one is placed, and the last pod has only just been detached."""
    with (
        Gateway(api, folder) as ours,
        Gateway(api, folder) as theirs,
        Controller(theirs.kubeconfig, "admission", "--land") as controller,
        started_ebb(ours, "drain", "a1", "--yes") as drain,
    ):

        def is_last(call):
            return call.method == "PATCH" and "/pods/gated-" in call.path

        def hold(call):
            if is_last(call):
                eventually(lambda: sum(map(is_ready, api.pods("ready"))) == 2)
            return web.Response(status=429) if call.path.endswith("/eviction") else None

        def kill_controller(call):
            if is_last(call):
                controller.process.kill()
                return web.Response(status=503)
            return None

        ours.before, theirs.before = hold, kill_controller
        ours.after = lambda call: is_last(call) and drain.kill()
        assert (drain.wait(60), controller.process.wait(60)) == (-signal.SIGKILL, -signal.SIGKILL)
    api.shorten_leases()


@pytest.mark.parametrize("then", ["drain", "controller", "cleanup"])
def test_after_a_kill_at_each_step_no_pod_stays_detached_or_gated(api, tmp_path, then):
    # A drain takes the largest pod first.
    steps = {"ready": ("300m", 1), "placed": ("200m", 2), "gated": ("100m", 1)}
    api.load(TWO_NODES, [guarded_single(name, s, cpu=cpu) for name, (cpu, s) in steps.items()])
    budgets_counted(api)
    with Recording(api) as seen:
        kill_in_mid_drain(api, tmp_path)
        assert (len(detached(api)), sum(map(is_gated, api.pods()))) == (3, 1)
        if then == "drain":
            assert (act(api, "drain", "a1")[0], api.places()) == (0, "a2 a2 a2")
        elif then == "cleanup":
            assert run_ebb("cleanup", KUBECONFIG=api.kubeconfig).returncode == 0
            assert api.call("GET", MUTATING_WEBHOOKS)["items"] == []
        else:
            assert landing_condition(api) != "false"
            # The registration is checked twelve times in a certificate's life.
            with Controller(
                api.kubeconfig, "admission", "--land", config={"certificateSeconds": 12}
            ):
                eventually(lambda: not detached(api) and landing_condition(api) == "false")
        settled(api)
    assert seen.fewest_ready == dict.fromkeys(steps, 1)


def test_ctrl_c_gives_the_pods_back(api):
    api.load(TWO_NODES, never_ready("x", "a1"), never_ready("y", "a1 a1"))
    before = names(api.pods())
    with started_ebb(api, "drain", "a1", "--yes") as ebb:
        eventually(lambda: len(detached(api)) == 2)
        ebb.send_signal(signal.SIGINT)
        status, result = ebb.finish()
    assert (status, result["stopped"]["code"], len(result["undone"])) == (1, "interrupted", 2)
    settled(api)
    assert names(api.pods()) == before


@pytest.mark.parametrize("command", [("drain", "a1"), ("consolidate",)], ids=lambda words: words[0])
def test_a_workload_may_change_in_mid_move(api, tmp_path, command):
    new_template = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}

    def delete_and_leave_the_pods_for_a_while():
        api.freeze("kube-controller-manager", seconds=2)
        api.call("DELETE", path_of("Deployment", "deleted"))
        api.call("DELETE", path_of("ReplicaSet", "deleted-r1"))

    changes = {
        "deleted": delete_and_leave_the_pods_for_a_while,
        "grown": lambda: api.set_replicas("grown", 4),
        "rolled": lambda: api.patch("Deployment", "rolled", new_template),
        "shrunk": lambda: api.set_replicas("shrunk", 1),
        "zero": lambda: api.set_replicas("zero", 0),
    }
    api.load(TWO_NODES, [b.workload(name, "a1 a2") for name in changes])

    def change_the_detached(call):
        if is_surge(call):
            changes.pop(call.path.rpartition("/")[2].removesuffix("-r1-0"), lambda: None)()

    with Recording(api) as seen, Gateway(api, tmp_path) as gateway:
        gateway.after = change_the_detached
        status, result = act(gateway, *command)
        assert (status, result["emptied"], changes) == (0, ["a1"], {})
        settled(api)
    assert seen.fewest_ready == {"deleted": 0, "grown": 2, "rolled": 2, "shrunk": 1, "zero": 0}
    assert {pod["metadata"]["labels"].get("version") for pod in api.pods("rolled")} == {"2"}


def test_a_replacement_that_a_scale_down_makes_needless_is_not_called_ready(api):
    api.load(TWO_NODES, never_ready("web", "a1 a2 a2"))
    with started_ebb(api, "consolidate", "--yes") as process:
        eventually(lambda: api.places("web") == "a1 a2 a2 a2")
        api.freeze("kube-controller-manager", seconds=2)
        api.set_replicas("web", 2)
        process.finish()
    assert "its replacement is not needed" in process.said


@pytest.mark.parametrize("sign", ["a victim's mark", "fewer replicas"])
def test_a_pod_that_a_scale_down_may_delete_is_not_detached(api, tmp_path, sign):
    api.load(TWO_NODES, b.workload("web", "a1 a2"))
    surges = []

    def start_a_scale_down(call):
        if call.method == "PATCH" and "/nodes/" in call.path and not surges:
            surges.append("none yet")
            if sign == "fewer replicas":
                api.freeze("kube-controller-manager", seconds=3)
                api.set_replicas("web", 1)
            else:
                api.annotate("Pod", "web-r1-0", {b.UNTIL: "2999-01-01T00:00:00Z"})
        surges.extend([call.path] * is_surge(call))

    with Gateway(api, tmp_path) as gateway:
        gateway.before = start_a_scale_down
        act(gateway, "drain", "a1", "--timeout=2s")
    assert surges == ["none yet"]


def test_a_detached_pod_that_is_deleted_goes_back_so_that_its_replica_set_sees_it_go(api):
    api.load(TWO_NODES, never_ready("web", "a1 a2"))
    api.patch("Pod", "web-r1-0", {"metadata": {"finalizers": [HOLD]}})

    def owner():
        return api.get("Pod", "web-r1-0")["metadata"]["ownerReferences"][0]["kind"]

    with started_ebb(api, "drain", "a1", "--yes"):
        eventually(lambda: owner() == "Deployment")
        api.call("DELETE", path_of("Pod", "web-r1-0"))
        eventually(lambda: owner() == "ReplicaSet", 10)


def test_a_replacement_that_finds_no_node_is_taken_back(api, tmp_path):
    api.load(TWO_NODES, guarded_single())
    budgets_counted(api)

    def take_the_room(call):
        if is_surge(call) and "hog" not in names(api.pods()):
            api.create(b.pod("hog", "a2", spec=b.pod_spec(cpu="4")))

    with Gateway(api, tmp_path) as gateway:
        gateway.before = take_the_room
        status, result = act(gateway, "drain", "a1", "--pending-timeout=1s")
    assert (status, result["stopped"]["code"], result["evicted"]) == (1, "replacement-pending", [])
    api.call("DELETE", path_of("Pod", "hog"))
    settled(api)
    assert names(api.pods()) == {"one-r1-0"}


def test_without_nomination_a_move_that_would_break_a_spread_is_undone_or_uses_taints(
    api, tmp_path
):
    api.load(drawn_to_b())
    no_fence = config(tmp_path, evictions={"maxFencedNodes": 0})
    with Recording(api) as seen:
        status, result = act(api, "drain", "a1", *no_fence)
        assert (status, result["evicted"], api.places()) == (1, [], "a1 b1 c1")
        assert "landed on b1" in result["undone"][0]["why"]
        assert "--land" in result["stuck"][0]["reasons"][0]["message"]
        assert FENCE not in seen.taints
        assert (act(api, "drain", "a1")[0], api.places()) == (0, "a2 b1 c1")
    assert (seen.fewest_ready, FENCE in seen.taints, api.taints()) == ({"web": 3}, True, {})
    settled(api)


def test_nomination_needs_no_taint_and_touches_no_other_pod(api, tmp_path):
    api.load(drawn_to_b(), b.workload("grown", "a1", starts_in=1, cpu="50m"))
    with (
        Controller(api.kubeconfig, "admission", "--land"),
        Gateway(api, tmp_path) as gateway,
        Recording(api) as seen,
    ):
        before = api.webhook_calls("landing")
        api.deploy(b.deployment("other", 1, nodeSelector={b.HOST: "c1"}))
        assert api.webhook_calls("landing") == before

        def scale_up_beside_it(call):
            if call.method == "PATCH" and call.path.endswith("/web-r1-0"):
                calls = api.webhook_calls("landing")
                api.scale("other", 3)
                for_others.append(api.webhook_calls("landing") - calls)

        def grow(call):
            if call.method == "PATCH" and call.path.endswith("/grown-r1-0"):
                api.set_replicas("grown", 3)

        for_others = []
        gateway.before, gateway.after = scale_up_beside_it, grow
        status, result = act(gateway, "drain", "a1")
        assert (status, for_others, landing_condition(api)) == (0, [0], "false")
        assert api.webhook_calls("landing") >= before + 2
        settled(api)
        [planned] = [move["to"] for move in result["moves"] if "web" in move["pod"]]
    assert (planned, api.places("web"), result["undone"]) == ("a2", "a2 b1 c1", [])
    assert {app: len(pods) for app, pods in seen.gated.items()} == {"web": 1, "grown": 1}
    assert (FENCE in seen.taints, seen.fewest_ready) == (False, {"web": 3, "grown": 1})


def test_two_drains_at_once_take_turns(api):
    api.load(b.nodes("a1 a2 a3"), b.workload("web", "a1 a2", starts_in=1))
    with (
        Recording(api) as seen,
        started_ebb(api, "drain", "a1", "--yes") as first,
        started_ebb(api, "drain", "a2", "--yes") as second,
    ):
        assert (first.finish()[0], second.finish()[0]) == (0, 0), first.said + second.said
    assert (api.places(), seen.fewest_ready) == ("a3 a3", {"web": 2})
    settled(api)


@pytest.mark.parametrize("refuser", ["rbac", "policy"])
def test_without_the_right_to_patch_pods_it_says_so_and_keeps_the_floor(api, tmp_path, refuser):
    loose = b.workload("loose", "a1 a1", starts_in=1, strategy=b.rolling(1, 1))
    api.load(TWO_NODES, guarded_single(), loose, b.workload("strict", "a1 a2"))
    budgets_counted(api)
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["*"], "resources": ["nodes", "leases", "pods/eviction"], "verbs": ["*"]},
    ]
    user = {"token": api.account("cannot-lend", rules)} if refuser == "rbac" else None

    def deny(call):
        return web.Response(status=422, text="denied by a policy") if is_surge(call) else None

    with Gateway(api, tmp_path, user) as gateway, Recording(api) as seen:
        if refuser == "policy":
            gateway.before = deny
        status, result = act(gateway, "drain", "a1")
    assert (status, "cannot-lend" in [why["code"] for why in result["warnings"]]) == (1, True)
    assert [each["pod"] for each in result["stuck"]] == ["default/one-r1-0", "default/strict-r1-0"]
    assert (api.places("loose"), seen.fewest_ready) == (
        "a2 a2",
        {"one": 1, "loose": 1, "strict": 2},
    )
    settled(api)
