"""Replacing nodes on the real control plane. A stand-in launches them, and injects the faults."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from ebb.actions.writers.placeholders import Placeholders
from ebb.autoscalers.node_types import Offering
from ebb.capacity.replacement.menu import Placeholder
from ebb.capacity.replacement.ordering import order_for
from ebb.inputs.decoding.resources import BUILT_IN, OPTIONAL
from ebb.inputs.prometheus.node_prices import KARPENTER
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.kube.kubeconfig import find_connection
from ebb.kube.tasks import in_background
from ebb.model.markers import CAPACITY_TYPE, INSTANCE_TYPE
from ebb.model.orders import Purpose
from harness import builders as b
from harness.cases.swaps import BY_NAME, sized
from harness.commands import run_ebb
from harness.sandbox import live, moves
from harness.sandbox.launcher import Launcher, order_jobs, placeholders, price_file
from harness.sandbox.live import Controller, act, eventually, started_ebb
from harness.sandbox.pod_servers import PodServers

ON_DEMAND = {CAPACITY_TYPE: "on-demand"}


@pytest.fixture(scope="module")
def control_plane():
    """One of its own, since ebb makes a namespace in it."""
    with live.sandbox() as api:
        yield api


def in_pool(name, size):
    return sized(name, size, "general", labels=ON_DEMAND)


@pytest.fixture
def prices(tmp_path):
    return "--node-types", str(price_file(tmp_path))


@pytest.fixture
def oversized(api):
    api.load(in_pool("a1", "huge"), b.workload("web", "a1 a1", cpu="250m"))
    return api


def assert_nothing_moved(api, result, code):
    assert (result["stopped"]["code"], result["evicted"]) == (code, [])
    eventually(lambda: not placeholders(api))
    assert (set(api.places("web").split()) <= {"a1", "-"}, api.taints()) == (True, {})


@pytest.mark.parametrize("has_prices", [True, False])
def test_a_node_is_swapped_with_no_downtime_and_no_order_stays(oversized, prices, has_prices):
    with Launcher(oversized), moves.Recording(oversized) as seen:
        status, result = act(oversized, "consolidate", *prices * has_prices)
    assert (status, result["added"], result["emptied"]) == (0, ["a-new1"], ["a1"])
    [swap] = result["replace"]
    assert [new["type"] for new in swap["add"]] == ["small" if has_prices else "2cpu-4Gi"]
    assert (oversized.places("web"), seen.fewest_ready) == ("a-new1 a-new1", {"web": 2})
    assert order_jobs(oversized) == []


def test_one_node_is_split_in_two(api, prices):
    api.load(in_pool("a1", "huge"), b.workload("web", "a1 " * 5, cpu="2"))
    with Launcher(api) as launcher:
        status, result = act(api, "consolidate", *prices)
    assert (status, sorted(launcher.asked), result["emptied"]) == (0, ["large", "small"], ["a1"])
    assert len(set(api.places("web").split())) == 2


def test_several_nodes_are_merged(api, prices):
    names = [f"a{index}" for index in range(4)]
    api.load([[in_pool(name, "small"), b.workload(f"on-{name}", name, cpu="2")] for name in names])
    with Launcher(api):
        status, result = act(api, "consolidate", *prices)
    assert (status, result["emptied"], api.places()) == (0, names, " ".join(["a-new1"] * 4))


def test_the_new_node_is_not_empty_while_an_evicted_pod_is_slow_to_stop(api, prices):
    api.load(in_pool("a1", "huge"))
    api.deploy(b.controller("StatefulSet", "db", 1, {"app": "db"}, b.pod_spec()))
    api.patch("Pod", "db-0", {"metadata": {"finalizers": [live.HOLD]}})
    with Launcher(api) as launcher, started_ebb(api, "consolidate", "--yes", *prices) as process:
        eventually(lambda: not api.pods("db"))
        [holder] = eventually(lambda: [p for p in placeholders(api) if p["spec"].get("nodeName")])
        api.patch("Pod", "db-0", {"metadata": {"finalizers": None}})
        status, _ = process.finish()
    assert (holder["spec"]["nodeName"], holder["spec"]["containers"][0]["resources"]) == (
        "a-new1",
        {},
    )
    assert (status, api.places("db"), launcher.asked, order_jobs(api)) == (
        0,
        "a-new1",
        ["small"],
        [],
    )


def test_a_dry_run_orders_nothing(oversized, prices):
    done = run_ebb("consolidate", "--dry-run", *prices, KUBECONFIG=oversized.kubeconfig)
    assert "With new-node-1 (small in a). That saves 8,030 USD a month." in done.stdout
    assert order_jobs(oversized) == []


def test_a_node_that_is_there_already_may_take_the_placeholder(oversized, prices):
    oversized.load(in_pool("a2", "large"), b.workload("filler", "a2", cpu="8"))
    with Launcher(oversized, lambda _: oversized.set_replicas("filler", 0)):
        status, result = act(oversized, "consolidate", *prices)
    assert (status, result["added"], oversized.places("web")) == (0, [], "a2 a2")


def never_ready(node):
    node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    node["spec"]["taints"] = [b.taint("node.kubernetes.io/not-ready")]
    return node


@pytest.mark.parametrize("change", [lambda _: None, never_ready], ids=["no capacity", "not Ready"])
def test_an_order_that_comes_to_nothing_is_ended_and_not_repeated(oversized, prices, change):
    with Launcher(oversized, change) as launcher:
        status, result = act(oversized, "consolidate", "--timeout=6s", *prices)
        assert status == 1
        assert_nothing_moved(oversized, result, "node-not-delivered")
        status, again = act(oversized, "consolidate", *prices)
    assert (status, again["replace"], launcher.asked) == (0, [], ["small"])
    assert "cannot-order" in [warning["code"] for warning in again["warnings"]]


def test_a_node_that_is_no_cheaper_is_let_go(oversized):
    """With estimates the autoscaler picks the type."""

    def as_dear(node):
        labels = node["metadata"]["labels"] | {INSTANCE_TYPE: "other"}
        return sized("a-new1", "huge", "general", labels=labels)

    with Launcher(oversized, as_dear):
        _, result = act(oversized, "consolidate")
    assert_nothing_moved(oversized, result, "no-longer-pays")


def test_pods_that_come_meanwhile_and_would_not_fit_call_the_swap_off(oversized, prices):
    def after_a_rise(node):
        oversized.scale("web", 12)
        return node

    with Launcher(oversized, after_a_rise):
        _, result = act(oversized, "consolidate", *prices)
    assert_nothing_moved(oversized, result, "no-room")


def test_kubernetes_ends_the_placeholder_of_a_killed_run(oversized, prices):
    with started_ebb(oversized, "consolidate", "--yes", "--timeout=5s", *prices) as process:
        eventually(lambda: placeholders(oversized))
        process.kill()
    eventually(lambda: not placeholders(oversized))
    [job] = order_jobs(oversized)
    assert job["spec"]["ttlSecondsAfterFinished"] == 6 * 3600


def is_step(call, step):
    method, part = step
    return call.method == method and part in call.path


@pytest.mark.parametrize(
    "step", [("POST", "/jobs"), ("PATCH", "/jobs/"), ("PATCH", "/nodes/a1"), ("PATCH", "/pods/")]
)
def test_the_next_run_clears_up_after_a_kill_at_each_step(oversized, gateway, prices, step):
    with (
        Launcher(oversized) as launcher,
        moves.Recording(oversized) as seen,
    ):
        with started_ebb(gateway, "consolidate", "--yes", *prices) as process:
            gateway.after = lambda call: process.kill() if is_step(call, step) else None
            process.wait(60)
        eventually(lambda: launcher.asked and len(oversized.items("Node")) == 2)
        oversized.shorten_leases()
        status, _ = act(oversized, "consolidate", *prices)
    moves.settled(oversized)
    assert (status, launcher.asked, placeholders(oversized)) == (0, ["small"], [])
    assert seen.fewest_ready == {"web": 2}


def test_without_the_rights_it_only_removes_and_says_so(oversized, prices, tmp_path):
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]},
    ]
    user = {"token": oversized.account("orders-nothing", rules)}
    kubeconfig = oversized.kubeconfig_with(tmp_path / "user", user=user)
    done = run_ebb("consolidate", "--dry-run", "-ojson", *prices, KUBECONFIG=kubeconfig)
    result = json.loads(done.stdout)
    assert (result["replace"], result["warnings"][-1]["code"]) == ([], "cannot-order")


def loop(api, *flags, **evictions):
    config = {"loops": {"intervalSeconds": 0.1, "removableSeconds": 0}, "evictions": evictions}
    flags = "--consolidate", "--all-workloads", *flags
    return Controller(api.kubeconfig, "admission", *flags, config=config)


def test_the_loop_swaps_a_node(oversized, prices):
    with Launcher(oversized) as launcher, loop(oversized, *prices) as ebb:
        eventually(lambda: ebb.metric("ebb_nodes_ordered_total", purpose="replace") == 1)
        oversized.call("DELETE", live.path_of("Node", "a1"))
        eventually(lambda: ebb.metric("ebb_node_changes_total", change="replaced") == 1)
        assert ebb.metric("ebb_disruptions_total", cause="ebb-loop") == 2
    assert (oversized.places("web"), launcher.asked) == ("a-new1 a-new1", ["small"])


def test_status_shows_an_open_order(oversized, prices):
    with loop(oversized, *prices):
        eventually(lambda: placeholders(oversized))
        said = run_ebb("status", KUBECONFIG=oversized.kubeconfig).stdout
    assert "small in a, to replace other nodes" in said


def passes_go_by(gateway, count=10):
    def begun():
        return sum(is_step(call, ("GET", "/configmaps/kube-ebb")) for call in gateway.calls)

    before = begun()
    eventually(lambda: begun() > before + count, 120)


def test_a_loop_that_starts_again_and_again_does_not_buy_again(oversized, gateway, prices):
    with Launcher(oversized, lambda _: None) as launcher:
        for _ in range(2):
            with loop(gateway, *prices):
                eventually(lambda: launcher.asked)
                oversized.shorten_leases()
        with loop(gateway, *prices):
            passes_go_by(gateway)
    assert (launcher.asked, placeholders(oversized)) == (["small"], [])


def test_a_dry_loop_says_what_it_would_replace(oversized, prices):
    with loop(oversized, "--dry-run", *prices) as ebb:
        [said, *_] = eventually(lambda: ebb.log_records("dry run: would replace"))
    assert (said["nodes"], said["with"], order_jobs(oversized)) == (["a1"], ["small"], [])


def test_a_pod_preempts_a_placeholder_which_is_not_made_again(api):
    small = BY_NAME["small"]
    placeholder = Placeholder(Offering(small, "a", {}), (), {"cpu": 1600, "memory": 1 << 20})

    async def place():
        async with Client(find_connection(api.kubeconfig)) as client:
            cache = Cache(client, BUILT_IN, OPTIONAL)
            await cache.sync()
            async with in_background(cache.follow()):
                writer = await Placeholders.if_allowed(client, cache)
                await writer.place(
                    placeholder, order_for(placeholder, Purpose.RISE, time.time(), 600)
                )

    api.load(in_pool("a1", "small"))
    asyncio.run(place())
    eventually(lambda: [pod for pod in placeholders(api) if pod["spec"].get("nodeName")])
    api.deploy(b.deployment("web", 1, cpu="1"))
    eventually(lambda: order_jobs(api)[0]["status"].get("conditions"))
    assert placeholders(api) == []


@pytest.mark.parametrize(
    ("namespace", "source"), [("kube-system", "metrics"), ("default", "by-size")]
)
def test_prices_come_from_karpenters_metrics_but_not_from_a_tenants_pod(api, namespace, source):
    async def metrics(_):
        labels = 'instance_type="huge",capacity_type="on-demand",zone="a"'
        others = f'{KARPENTER}{{instance_type="x",capacity_type="spot",zone="z"}} 1\n' * 2000
        return web.Response(text=f"{others}{KARPENTER}{{{labels}}} 7.5\n")

    with PodServers() as servers:
        main = b.container(ports=[{"name": "http-metrics", "containerPort": servers.port}])
        name = {"app.kubernetes.io/name": "karpenter"}
        api.load(in_pool("a1", "huge"), in_pool("a2", "huge"))
        where = {"nodeSelector": {b.HOST: "a2"}}
        pods = api.deploy(
            b.deployment("k", 1, ns=namespace, labels=name, containers=[main], **where)
        )
        servers.answers[pods[0]["metadata"]["name"]] = metrics
        servers.serve(pods)
        plan = json.loads(run_ebb("plan", "-ojson", KUBECONFIG=api.kubeconfig).stdout)
    assert plan["prices"] == source
    assert (plan["remove"][0]["price"] == 7.5) == (source == "metrics")


def test_cleanup_removes_the_orders_and_their_namespace(oversized, prices):
    """It is last, since a namespace takes its time to go."""
    act(oversized, "consolidate", "--timeout=1s", *prices)
    assert order_jobs(oversized)
    assert run_ebb("cleanup", KUBECONFIG=oversized.kubeconfig).returncode == 0
    assert order_jobs(oversized) == []
    assert "deletionTimestamp" in oversized.get("Namespace", "ebb-placeholders-cli")["metadata"]
