"""ebb's own runs, while something else goes wrong."""

import contextlib
import json
import signal
import time

import pytest
from aiohttp import web

from harness import builders as b
from harness.cases.drains import KEEP, guarded_single, never_ready
from harness.commands import run_ebb
from harness.fast_clock import FAST_EBB
from harness.sandbox.gateway import Gateway
from harness.sandbox.live import Controller, act, eventually, names, started_ebb
from harness.sandbox.move_faults import (
    READY,
    cut_off,
    new_pods_fail,
    roll_out,
    slow_to_stop,
    surges_refused,
)
from harness.sandbox.moves import Recording, detached, is_ready, settled
from harness.sandbox.proxy import Relay

TWO_NODES = [b.node("a1"), b.node("a2", annotations=KEEP)]
EAGER = {"loops": {"intervalSeconds": 0.1, "removableSeconds": 0, "coolDownSeconds": 0}}


def not_drained(api):
    return " ".join(event["note"] for event in api.events("NotDrained"))


def taint_of_a1(api):
    """Its effect, and the minutes that it has left, to the nearest five."""
    for taint in api.get("Node", "a1")["spec"].get("taints", ()):
        return taint["effect"], 5 * round((int(taint["value"]) - time.time()) / 300)
    return None


def test_drains_in_turn_and_the_loop_stop_at_the_first_replacement_that_fails(api):
    on_a4 = {"rather_on": [(100, b.node_term(b.HOST, "In", "a4"))]}
    api.load(b.nodes("a1 a2 a3"), b.node("a4", annotations=KEEP))
    api.load(b.workload("web", "a1 a2 a3", **on_a4))
    with Recording(api) as seen, new_pods_fail(api):
        assert act(api, "drain", "a1")[0] == 0
        eventually(lambda: sum(map(is_ready, api.pods())) == 2)
        status, result = act(api, "drain", "a2")
        [stuck] = result["stuck"]
        assert (status, stuck["reasons"][0]["code"]) == (1, "replacement-failed")
        with Controller(
            api.kubeconfig, "standing", "--consolidate", "--all-workloads", config=EAGER
        ):
            eventually(lambda: "has failed on a4" in not_drained(api))
        assert (api.places(), seen.fewest_ready) == ("a2 a3 a4", {"web": 2})


@pytest.mark.parametrize("refuser", ["a policy", "a webhook's 400"])
def test_a_refused_surge_takes_nothing_down_and_holds_up_no_other_workload(api, tmp_path, refuser):
    only = b.workload("only", "a1", cpu="1", strategy=b.rolling(1, 1))
    api.load(TWO_NODES, only, b.workload("other", "a1", starts_in=1))

    def deny(call):
        is_surge = call.method == "PATCH" and call.path.endswith("/only-r1-0")
        return web.Response(status=400, text="denied") if is_surge else None

    with Gateway(api, tmp_path) as gateway, surges_refused(api, ["only"]), Recording(api) as seen:
        if refuser != "a policy":
            gateway.before = deny
        with started_ebb(gateway, "drain", "a1") as drain:
            status, result = drain.finish()
    assert [move["how"] for move in result["moves"]] == ["replace-first"] * 2
    assert [each["pod"] for each in result["stuck"]] == ["default/only-r1-0"]
    assert [why["objects"] for why in result["warnings"]] == [["Deployment/default/only"]]
    assert (status, api.places("other"), seen.fewest_ready) == (1, "a2", {"only": 1, "other": 1})


def test_a_drain_outlasts_an_outage_that_is_longer_than_its_lease(api, tmp_path):
    api.load(TWO_NODES, b.workload("web", "a1 a1", starts_in=2))
    with Relay(api.address.port) as relay, Recording(api) as seen:
        relay.kubeconfig = api.kubeconfig_with(tmp_path / "kubeconfig", server=relay.url)
        with started_ebb(relay, "drain", "a1", "--yes") as drain:
            eventually(lambda: detached(api))
            with cut_off(relay):
                time.sleep(16)
            status, result = drain.finish()
    assert (status, len(result["evicted"]), result["undone"]) == (0, 2, [])
    assert (seen.fewest_ready, "Waiting for the API server" in drain.said) == ({"web": 2}, True)
    settled(api)


def test_after_an_outage_a_drain_waits_for_the_kubelet_to_report_a_failure(api, tmp_path):
    api.load(TWO_NODES, b.workload("web", "a1", starts_in=2))
    with Relay(api.address.port) as relay:
        relay.kubeconfig = api.kubeconfig_with(tmp_path / "kubeconfig", server=relay.url)
        with started_ebb(relay, "drain", "a1", "--yes") as drain:
            eventually(lambda: detached(api))
            with cut_off(relay):
                eventually(lambda: sum(map(is_ready, api.pods())) == 2)
            # The kubelet is late: every watch is back before it reports, within one of its syncs.
            time.sleep(7)
            [new] = names(api.pods()) - {"web-r1-0"}
            api.annotate("Pod", new, {READY: "false"})
            eventually(lambda: sum(map(is_ready, api.pods())) < 2)
            drain.send_signal(signal.SIGINT)
            assert drain.finish()[1]["evicted"] == []
    eventually(lambda: names(api.pods()) == {"web-r1-0"})


def test_a_replacement_that_turns_ready_just_as_the_drain_stops_is_kept(api, tmp_path):
    api.load(TWO_NODES, never_ready("web", "a1"))
    with Gateway(api, tmp_path) as gateway, started_ebb(gateway, "drain", "a1", "--yes") as drain:
        eventually(lambda: [pod["status"]["phase"] for pod in api.pods()] == ["Running"] * 2)
        [new] = names(api.pods()) - {"web-r1-0"}

        def turn_ready_before_a_write(call):
            if call.changes_something and f"/pods/{new}" in call.path:
                api.annotate("Pod", new, {READY: "true"})
                eventually(lambda: all(map(is_ready, api.pods())))

        gateway.before = turn_ready_before_a_write
        drain.send_signal(signal.SIGINT)
        result = drain.finish()[1]
    assert (len(result["evicted"]), result["undone"]) == (1, [])
    eventually(lambda: names(api.pods()) == {new})


def test_an_outage_that_outlasts_the_drain_is_reported_with_the_detached_pod(api, tmp_path):
    api.load(TWO_NODES, never_ready("web", "a1"))
    with Relay(api.address.port) as relay:
        relay.kubeconfig = api.kubeconfig_with(tmp_path / "kubeconfig", server=relay.url)
        with started_ebb(relay, "drain", "a1", "--yes") as drain:
            eventually(lambda: detached(api))
            with cut_off(relay):
                drain.send_signal(signal.SIGINT)
                assert drain.finish()[0] == 1
    assert "default/web-r1-0 may still be detached" in drain.said


def test_every_command_names_a_pod_that_a_killed_drain_has_left_detached(api):
    api.load(TWO_NODES, never_ready("web", "a1"))
    with started_ebb(api, "drain", "a1", "--yes") as drain:
        eventually(lambda: detached(api))
        drain.kill()
    for command in (
        "plan",
        "check",
        "status",
        "snapshot",
        "fit deploy/web",
        "explain deploy/web --replicas 0",
        "scale deploy/web --replicas 1 --dry-run",
        "drain a2 --dry-run",
        "consolidate --dry-run",
        "rebalance --dry-run",
    ):
        said = run_ebb(*command.split(), KUBECONFIG=api.kubeconfig).stderr
        assert "ebb has detached default/web-r1-0" in said, command
    # Any controller ends the surge at a rollout, without waiting for the dead run's Lease.
    with Controller(api.kubeconfig, "standing"):
        roll_out(api, "web")
        eventually(lambda: not detached(api), 10)
    assert "web-r1-0" in names(api.pods())


def test_a_fast_clock_does_not_skip_min_ready_seconds(api):
    api.load(TWO_NODES, b.workload("web", "a1", min_ready=5))
    with started_ebb(api, "drain", "a1", "--yes", command=FAST_EBB) as drain:
        eventually(lambda: detached(api))
        detached_at = time.monotonic()
        eventually(lambda: api.places() == "a2")
        # The times of pods, and those of the API server's answers, have whole seconds.
        assert time.monotonic() - detached_at > 2.5
        assert drain.finish()[0] == 0


def test_an_emptied_node_takes_a_pod_that_fits_nowhere_else_with_no_ebb_running(api):
    api.load(TWO_NODES, b.workload("web", "a1 a2"))
    assert act(api, "consolidate")[1]["emptied"] == ["a1"]
    api.deploy(b.deployment("small", 3))
    api.deploy(b.deployment("large", 1, cpu="4"))
    assert (api.places("small"), api.places("large")) == ("a2 a2 a2", "a1")


def test_the_taint_outlasts_slow_pods_and_the_node_pools_delay(api):
    with api.custom_kind("karpenter.sh/v1", "NodePool", "Cluster"):
        api.create(b.node_pool(consolidationPolicy="WhenEmpty", consolidateAfter="2h"))
        slow = b.workload("web", "a1 a2", terminationGracePeriodSeconds=3600)
        api.load(b.karpenter_node("a1"), b.karpenter_node("a2", annotations=KEEP), slow)
        with slow_to_stop(api, "web-r1-0"):
            status, result = act(api, "consolidate", "--timeout=8s")
    assert (status, result["emptied"]) == (0, ["a1"])
    assert taint_of_a1(api) == ("PreferNoSchedule", 60 + 120 + 10)


def test_a_command_counts_the_taints_time_from_when_the_old_pod_is_gone(api):
    api.load(TWO_NODES, b.workload("web", "a1 a2", terminationGracePeriodSeconds=6 * 3600))
    with contextlib.ExitStack() as fault:
        fault.enter_context(slow_to_stop(api, "web-r1-0"))
        with started_ebb(api, "consolidate", "--yes", "--taint-for=1h") as run:
            eventually(lambda: taint_of_a1(api) == ("PreferNoSchedule", 360 + 60))
            fault.close()
            assert run.finish()[0] == 0
    assert taint_of_a1(api) == ("PreferNoSchedule", 60)


def test_the_loop_counts_the_taints_time_from_when_the_old_pod_is_gone(api):
    api.load(TWO_NODES, b.workload("web", "a1", terminationGracePeriodSeconds=6 * 3600))
    with Controller(api.kubeconfig, "standing", "--consolidate", config=EAGER):
        with slow_to_stop(api, "web-r1-0"):
            api.annotate("Deployment", "web", b.ENABLED)
            eventually(lambda: taint_of_a1(api) == ("NoSchedule", 360 + 30))
        eventually(lambda: taint_of_a1(api) == ("NoSchedule", 30))


def test_a_loop_that_stops_leaves_no_hard_taint(api):
    api.load(TWO_NODES, guarded_single())

    def effects():
        return [taint["effect"] for taint in api.get("Node", "a1")["spec"].get("taints", ())]

    with Controller(api.kubeconfig, "standing", "--consolidate", "--all-workloads", config=EAGER):
        eventually(lambda: api.events("Emptied"))
        assert effects() == ["NoSchedule"]
    assert effects() == ["PreferNoSchedule"]


def test_the_loop_moves_what_status_says_that_it_may(api):
    database = b.controller("StatefulSet", "db", 1, {"app": "db"}, b.pod_spec())
    database["spec"]["template"]["spec"] = b.pod_spec(
        rather_on=[(100, b.node_term(b.HOST, "In", "a3"))]
    )
    api.load(TWO_NODES, b.nodes("a3 a4 a5"), b.workload("web", "a1"))
    api.load(
        b.workload("dns", "a4", ns="kube-system"),
        b.budget("dns", "dns", ns="kube-system", maxUnavailable=1),
    )
    api.load(b.namespace("own"), b.workload("ebb", "a5", ns="own"))
    api.deploy(database)
    own = {"EBB_RELEASE_NAMESPACE": "own", "EBB_STATE_NAMESPACE": "kube-system"}
    flags = "--consolidate", "--all-workloads"
    with Controller(api.kubeconfig, "admission", *flags, config=EAGER, **own):
        eventually(lambda: "a1" not in api.places())
        for words in ("db-0 is stateful", "is in kube-system", "is in own"):
            eventually(lambda words=words: words in not_drained(api))
        status = json.loads(run_ebb("status", "-ojson", KUBECONFIG=api.kubeconfig).stdout)
    assert status["movable"] == ["Deployment/default/web"]
    assert status["statefulNotMoved"] == ["StatefulSet/default/db"]
    assert [api.pods(ns=ns)[0]["spec"]["nodeName"] for ns in ("kube-system", "own")] == ["a4", "a5"]
    assert api.places("db") == "a3"


def test_a_garbled_surge_is_rolled_back_and_a_removed_one_is_named(api):
    api.load(TWO_NODES, never_ready("garbled", "a1"), never_ready("stripped", "a1"))
    with started_ebb(api, "drain", "a1", "--yes") as drain:
        eventually(lambda: len(detached(api)) == 2)
        drain.kill()
    api.annotate("Pod", "garbled-r1-0", {b.SURGE: "{oops"})
    api.annotate("Pod", "stripped-r1-0", {b.SURGE: None})
    assert run_ebb("cleanup", KUBECONFIG=api.kubeconfig).returncode == 0
    assert (detached(api, "garbled"), names(api.pods("garbled"))) == ([], {"garbled-r1-0"})
    said = run_ebb("plan", KUBECONFIG=api.kubeconfig).stderr
    assert "no ReplicaSet owns default/stripped-r1-0" in said
