import json
import os
import pty
import signal
import time

import pytest
from aiohttp import web

from harness import builders as b
from harness.cases.drains import BLOCKED, KEEP, PREFERS_APART, never_ready, one_each
from harness.cases.random_plan import DRAIN
from harness.commands import run_ebb
from harness.sandbox.live import Controller, act, eventually, started_ebb
from harness.sandbox.moves import detached

UNREADY = {"sandbox.kube-ebb.io/ready": "false"}
FOREIGN = b.taint("example.com/theirs", "PreferNoSchedule", "1")


def two_pods(move=None, **template):
    """n1 can go, and has a taint that is someone else's."""
    top, replica_set, *pods = b.workload("x", "n1 n1", annotations={b.MOVE: move} if move else {})
    for owner in (top, replica_set):
        owner["spec"]["template"]["metadata"] |= template
    nodes = [b.node("n1", taints=[FOREIGN]), b.node("n2", annotations=KEEP)]
    return [nodes, top, replica_set, pods]


@pytest.mark.parametrize(("parts", "code"), BLOCKED.values(), ids=BLOCKED)
def test_nothing_is_evicted_in_vain_and_the_cause_is_named(api, parts, code):
    api.load(parts)
    before = api.evictions()
    status, result = act(api, "consolidate")
    [kept] = [kept for kept in result["keep"] if kept["node"] == "a1"]
    assert (status, api.evictions(), api.taints()) == (0, before, {})
    assert code in [reason["code"] for reason in kept["reasons"]]


def test_against_a_preference_a_pod_moves_once_and_stays(api):
    api.load(PREFERS_APART)
    before = api.evictions()
    status, result = act(api, "consolidate")
    assert (status, result["emptied"], result["evicted"][0]["to"]) == (0, ["a1"], "b1")
    assert api.taints() == {"a1": "draining"}
    act(api, "rebalance", "--preferences")
    act(api, "consolidate")
    assert (api.places("x"), api.evictions()) == ("b1", before + 1)


@pytest.mark.parametrize(
    ("policy", "flags", "emptied", "deleted"),
    [
        pytest.param({"nodeTaintsPolicy": "Honor"}, [], 1, 0, id="Honor"),
        pytest.param({}, [], 0, 0, id="by default"),
        pytest.param({}, ["--allow-pending", "--delete-node"], 1, 1, id="deleting the node"),
    ],
)
def test_one_pod_on_each_node_under_a_hard_spread(api, policy, flags, emptied, deleted):
    api.load(one_each(**policy))
    status, result = act(api, "consolidate", "--node", "n3", *flags)
    assert (status, len(result["emptied"]), len(result["deleted"])) == (0, emptied, deleted)
    assert len({pod["spec"]["nodeName"] for pod in api.wait_for("web", 3)}) == 3 - emptied
    assert len(api.items("Node")) == 3 - deleted


def test_it_asks_first_and_a_dry_run_changes_nothing(api):
    api.load(two_pods())
    assert run_ebb("consolidate", KUBECONFIG=api.kubeconfig).returncode == 2
    assert (
        "would drain 1 node"
        in run_ebb("consolidate", "--dry-run", KUBECONFIG=api.kubeconfig).stdout
    )
    for answer, status, places in ((b"n\n", 1, "n1 n1"), (b"y\n", 0, "n2 n2")):
        ours, theirs = pty.openpty()
        with started_ebb(api, "consolidate", stdin=theirs) as ebb:
            os.write(ours, answer)
            assert (ebb.finish()[0], api.places()) == (status, places)
        assert "Drain 1 node, evicting 2 pods? [y/N]" in ebb.said
        os.close(ours), os.close(theirs)


def test_a_budget_paces_the_drain_and_time_runs_out(api):
    api.load(two_pods("evict-first", annotations=UNREADY), b.budget("x", "x", maxUnavailable=1))
    assert api.get("PodDisruptionBudget", "x")["status"]["disruptionsAllowed"] == 1
    status, result = act(api, "consolidate", "--timeout", "6s")
    assert (status, result["stopped"]["code"], api.places()) == (1, "timeout", "n1 n2")
    assert api.get("Node", "n1")["spec"]["taints"] == [FOREIGN]


def test_it_stops_when_a_protected_pod_has_arrived(api, gateway):
    api.load(two_pods())

    def arrive(call):
        if call.method == "PATCH" and len(gateway.writes()) == 1:
            api.create(b.pod("late", "n1", annotations=KEEP))

    gateway.after = arrive
    status, result = act(gateway, "consolidate")
    assert (status, result["evicted"], api.taints()) == (1, [], {})
    assert "default/late" in result["stopped"]["message"]


def test_it_stops_when_a_replacement_stays_pending(api, gateway):
    api.load(two_pods("evict-first"))

    def take_the_room(call):
        if call.path.endswith("/eviction"):
            api.create(b.pod("hog", "n2", spec=b.pod_spec(cpu="4")))

    gateway.before = take_the_room
    status, result = act(gateway, "consolidate", "--pending-timeout", "1s")
    assert (status, result["stopped"]["code"]) == (1, "replacement-pending")
    assert (len(result["evicted"]), api.taints()) == (1, {})
    api.wait_for("x", 2)


def test_ctrl_c_removes_the_taints_and_a_second_run_does_not_interfere(api):
    api.load(two_pods(annotations=UNREADY))
    with started_ebb(api, "consolidate", "--yes") as ebb:
        eventually(lambda: "n2" in api.places())
        status, said = act(api, "consolidate")
        assert (status, "is evicting pods" in said, api.taints()) == (1, True, {"n1": "draining"})
        ebb.send_signal(signal.SIGINT)
        status, result = ebb.finish()
    assert (status, result["stopped"]["code"], api.taints()) == (1, "interrupted", {})
    assert "removed its taints" in ebb.said


@pytest.mark.parametrize("path", ["/nodes/", "/pods/"], ids=["the taint", "the surge"])
def test_ctrl_c_undoes_a_write_that_is_still_on_its_way(api, gateway, path):
    api.load(two_pods(annotations=UNREADY))
    with started_ebb(gateway, "consolidate", "--yes") as ebb:

        def interrupt(call):
            if call.method == "PATCH" and path in call.path:
                gateway.delay = lambda _: 0
                ebb.send_signal(signal.SIGINT)
                return 1
            return 0

        gateway.delay = interrupt
        status, result = ebb.finish()
    eventually(lambda: not gateway.delayed)
    assert (status, result["stopped"]["code"]) == (1, "interrupted")
    assert (api.taints(), detached(api)) == ({}, [])


def test_an_empty_node_of_a_batch_gives_way_to_a_pending_pod(api):
    nodes = [b.node("n1"), b.node("n2", annotations=KEEP), b.node("n3")]
    api.load(nodes, b.workload("quick", "n1"), never_ready("slow", "n3"))
    with started_ebb(api, "consolidate", "--yes") as ebb:
        eventually(lambda: (api.places("quick"), api.places("slow")) == ("n2", "n2 n3"))
        api.deploy(b.deployment("large", 1, cpu="4"))
        assert (api.places("large"), api.taints()) == ("n1", {"n3": "draining"})
        ebb.send_signal(signal.SIGINT)
        [given_up] = ebb.finish()[1]["givenUp"]
    assert (given_up["node"], given_up["reasons"][0]["code"]) == ("n1", "pod-arrived")


def test_an_emptied_node_gives_way_to_a_pending_pod_while_another_run_works(api):
    lasting = DRAIN | {"value": str(int(time.time()) + 3600)}
    api.load(b.node("n2", annotations=KEEP), b.node("n3"), never_ready("slow", "n3"))
    api.create(b.node("n1", taints=[lasting], annotations={"kube-ebb.io/emptied": b.OLD}))
    with Controller(api.kubeconfig, "standing"), started_ebb(api, "drain", "n3", "--yes") as ebb:
        eventually(lambda: api.places("slow") == "n2 n3")
        api.deploy(b.deployment("large", 1, cpu="4"))
        assert (api.places("large"), ebb.poll()) == ("n1", None)


def load_with_a_lapsing_taint(api):
    """n3 was emptied, and is the scheduler's choice once its taint is gone, so it is tainted."""
    lapsing = DRAIN | {"value": str(int(time.time()) + 55)}
    api.load(two_pods(), b.workload("y", "n2 n2", cpu="1"))
    api.create(b.node("n3", taints=[lapsing], annotations={"kube-ebb.io/emptied": b.OLD}))


def test_a_taint_that_lapses_in_mid_drain_lets_no_pod_onto_an_emptied_node(api, gateway):
    load_with_a_lapsing_taint(api)

    def lift(call):
        if call.path.endswith("/eviction"):
            api.remove_taint("n3", DRAIN["key"])
            time.sleep(0.2)

    gateway.before = lift
    status, result = act(gateway, "consolidate", "--node=n1", "--taint-for=1s")
    assert (status, api.places("x")) == (0, "n2 n2"), result


def undone_at_once():
    """How a write that another writer undoes at once can look: accepted, and never shown."""
    return web.json_response({})


def test_a_taint_that_another_writer_puts_back_is_removed_again(api, gateway):
    load_with_a_lapsing_taint(api)
    put_back = []

    def undo_one_removal(call):
        is_write = call.method == "PATCH" and call.path.endswith("/nodes/n3")
        if is_write and "fence" in api.taints()["n3"] and not put_back:
            put_back.append(call)
            return undone_at_once()
        return None

    gateway.before = undo_one_removal
    status, result = act(gateway, "consolidate", "--node=n1", "--timeout=60s")
    assert (status, len(put_back), api.places("x")) == (0, 1, "n2 n2"), result
    assert api.taints() == {"n1": "draining", "n3": "draining"}


@pytest.mark.parametrize("command", [["consolidate"], ["drain", "n1"]], ids=" ".join)
def test_it_stops_when_another_writer_opens_the_node_at_once(api, gateway, command):
    api.load(two_pods())

    def open_again(call):
        is_write = call.method == "PATCH" and call.path.endswith("/nodes/n1")
        return undone_at_once() if is_write else None

    gateway.before = open_again
    status, result = act(gateway, *command, "--timeout=60s")
    assert (status, result["stopped"]["code"], api.places()) == (1, "taint-removed", "n1 n1")


def test_a_drain_stops_when_someone_uncordons_its_node(api, gateway):
    api.load(two_pods("evict-first"))

    def uncordon(call):
        if call.path.endswith("/eviction"):
            api.patch("Node", "n1", {"spec": {"unschedulable": None}})
            time.sleep(0.5)

    gateway.before = uncordon
    status, result = act(gateway, "drain", "n1")
    assert (status, result["stopped"]["code"], len(result["evicted"])) == (1, "taint-removed", 1)


# The writes of this drain are the taint, two evictions, and the hand-over.
@pytest.mark.parametrize(
    ("writes", "then"),
    [(1, "controller"), (2, "consolidate"), (2, "cleanup"), (3, "controller"), (4, "controller")],
)
def test_after_a_kill_no_taint_outlasts_its_deadline(api, gateway, writes, then):
    api.load(two_pods("evict-first"))
    # Only the taint of an emptied node waits for the run's deadline.
    timeout = "--timeout=10s" if writes == 3 else "--timeout=5m"
    with started_ebb(gateway, "consolidate", "--yes", "--taint-for=1s", timeout) as ebb:
        gateway.after = lambda call: call in gateway.writes()[writes - 1 : writes] and ebb.kill()
        assert ebb.wait(60) == -signal.SIGKILL
    assert api.taints() == {"n1": "draining"}
    api.shorten_leases()
    if then == "consolidate":
        assert act(api, "consolidate")[1]["emptied"] == ["n1"]
        assert api.places() == "n2 n2"
        return
    if then == "cleanup":
        assert json.loads(run_ebb("cleanup", "-ojson", KUBECONFIG=api.kubeconfig).stdout)[
            "nodes"
        ] == ["n1"]
    else:
        with Controller(api.kubeconfig, "standing"):
            eventually(lambda: not api.taints())
    assert api.get("Node", "n1")["spec"]["taints"] == [FOREIGN]
    api.wait_for("x", 2)


def test_a_plan_does_not_count_on_a_taint_that_is_about_to_lapse(api, tmp_path):
    load_with_a_lapsing_taint(api)
    config = tmp_path / "config.yaml"
    config.write_text("evictions: {maxFencedNodes: 0}")
    status, result = act(api, "consolidate", "--node=n1", "--config", config)
    assert (status, result["remove"], api.places("x")) == (0, [], "n1 n1")
