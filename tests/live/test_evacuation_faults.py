"""`ebb run --evacuate`, while something else goes wrong."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web

from harness import builders as b
from harness.cases.drains import never_ready
from harness.commands import run_ebb
from harness.sandbox.gateway import Gateway
from harness.sandbox.live import Controller, annotations, eventually, names
from harness.sandbox.move_faults import cut_off, surges_refused
from harness.sandbox.moves import Recording, detached, evict, is_ready, keep_evicting, settled
from harness.sandbox.proxy import Relay

ALL = ("--evacuate", "--all-workloads")
NODES = [b.node("a1", unschedulable=True), b.node("a2")]
STRICT = b.rolling(1, 0)


def deadline(seconds):
    return {"evictions": {"evacuationSeconds": seconds}}


def ask_for_all(api, pods):
    return [evict(api, name) for name in pods]


def test_a_stale_cache_holds_every_eviction_and_keeps_the_replica_in_its_service(api, tmp_path):
    api.load(NODES, b.workload("web", "a1 a1 a1", starts_in=1))
    pods = sorted(names(api.pods()))
    with Relay(api.address.port) as relay, Recording(api) as seen:
        kubeconfig = api.kubeconfig_with(tmp_path / "kubeconfig", server=relay.url)
        with Controller(kubeconfig, "admission", *ALL) as ebb:
            assert evict(api, pods[0]) == 429
            eventually(lambda: detached(api))
            with cut_off(relay):
                eventually(lambda: ebb.probe("/readyz") == 503)
                assert ask_for_all(api, pods) == [429] * 3
                assert ebb.probe("/readyz?exclude=relist") == 200
            for name in pods:
                keep_evicting(api, name)
            settled(api)
    assert (api.places(), seen.fewest_ready) == ("a2 a2 a2", {"web": 3})


def test_a_replica_that_is_short_of_cpu_still_holds_the_eviction(api):
    api.load(NODES, b.workload("web", "a1", starts_in=1))
    [pod] = names(api.pods())
    with Controller(api.kubeconfig, "admission", *ALL) as ebb, ThreadPoolExecutor() as pool:
        ebb.process.send_signal(signal.SIGSTOP)
        answer = pool.submit(evict, api, pod)
        time.sleep(4)
        ebb.process.send_signal(signal.SIGCONT)
        assert answer.result() == 429


def test_a_queue_that_moves_may_take_longer_than_the_deadline(api):
    api.load(NODES, b.workload("web", ["a1"] * 6, starts_in=2, strategy=STRICT))
    pods = sorted(names(api.pods()))
    with (
        Controller(api.kubeconfig, "admission", *ALL, config=deadline(10)) as ebb,
        Recording(api) as seen,
        ThreadPoolExecutor(len(pods)) as pool,
    ):
        list(pool.map(partial(keep_evicting, api, seconds=120), pods))
        assert ebb.metric("ebb_evacuations_total", result="deadline") == 0
        settled(api)
    assert seen.fewest_ready == {"web": 6}


def test_at_the_deadline_one_pod_goes_and_its_replacement_stays(api):
    api.load(NODES, never_ready("web", "a1 a1 a1", strategy=STRICT))
    pods = sorted(names(api.pods()))
    with Controller(api.kubeconfig, "admission", *ALL, config=deadline(4)):
        assert ask_for_all(api, pods) == [429] * 3
        [replacement] = eventually(lambda: names(api.pods()) - set(pods))
        # The evictor pauses until well past the deadline.
        time.sleep(6)
        assert sorted(ask_for_all(api, pods)) == [201, 429, 429]
    assert replacement in names(api.pods())
    assert sum(map(is_ready, api.pods())) == 2


def test_on_a_spot_node_the_hold_ends_before_the_notice_does(api):
    spot = b.karpenter_node("a1", labels={"karpenter.sh/capacity-type": "spot"}, unschedulable=True)
    api.load(spot, b.node("a2"), never_ready("web", "a1 a1", terminationGracePeriodSeconds=117))
    pods = sorted(names(api.pods()))
    with Controller(api.kubeconfig, "admission", *ALL) as ebb:
        assert ask_for_all(api, pods) == [429, 429]
        assert [keep_evicting(api, name)[-1] for name in pods] == [201, 201]
        assert ebb.metric("ebb_evacuations_total", result="node-notice") == 2


def test_what_keeps_karpenter_from_counting_a_detached_pod_goes_with_the_surge(api):
    api.load(b.karpenter_node("a1", unschedulable=True), b.node("a2"), never_ready("web", "a1"))
    before = annotations(api.get("Pod", "web-r1-0"))
    with Controller(api.kubeconfig, "admission", *ALL):
        assert evict(api, "web-r1-0") == 429
        [pod] = eventually(lambda: detached(api))
    assert annotations(pod)["karpenter.sh/do-not-disrupt"].removesuffix("s").isdecimal()
    assert run_ebb("cleanup", KUBECONFIG=api.kubeconfig).returncode == 0
    assert annotations(api.get("Pod", "web-r1-0")) == before


def test_a_refused_surge_is_tried_again_while_the_eviction_is_held(api):
    api.load(NODES, b.workload("web", "a1", starts_in=1))
    with Controller(api.kubeconfig, "admission", *ALL), Recording(api) as seen:
        with surges_refused(api):
            assert evict(api, "web-r1-0") == 429
            [event] = eventually(lambda: api.events("EvacuationFailed"))
            assert ("no pod may change its owner" in event["note"], evict(api, "web-r1-0")) == (
                True,
                429,
            )
        keep_evicting(api, "web-r1-0")
        settled(api)
    assert seen.fewest_ready == {"web": 1}


def test_a_hold_that_cannot_be_stored_has_a_deadline_too(api, tmp_path):
    api.load(NODES, b.workload("web", "a1 a1", starts_in=30))

    def deny(call):
        is_write = call.method == "PATCH" and "/pods/" in call.path
        return web.Response(status=403, text="denied") if is_write else None

    with Gateway(api, tmp_path) as gateway:
        gateway.before = deny
        with Controller(gateway.kubeconfig, "admission", *ALL, config=deadline(3)):
            assert keep_evicting(api, "web-r1-0") == [429, 201]
            assert evict(api, "web-r1-1") == 429


def test_a_replacement_that_fits_nowhere_is_not_left_nominated(api, tmp_path):
    """No autoscaler would launch a node for it."""
    never = b.thing(
        "scheduling.k8s.io/v1", "PriorityClass", "never", value=0, preemptionPolicy="Never"
    )
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    api.call("POST", classes, never)
    api.load(NODES, b.workload("web", "a1", cpu="1", priorityClassName="never"))
    nominations = []

    def take_the_room(call):
        if call.path.endswith("/status"):
            nominations.append(call)
            if len(nominations) == 1:
                api.create(b.pod("hog", "a2", spec=b.pod_spec(cpu="4")))
                time.sleep(0.5)

    def is_free_to_get_a_node():
        statuses = [pod["status"] for pod in api.pods("web") if "nodeName" not in pod["spec"]]
        return any(
            "nominatedNodeName" not in status and condition.get("reason") == "Unschedulable"
            for status in statuses
            for condition in status.get("conditions", ())
        )

    with Gateway(api, tmp_path) as gateway:
        gateway.before = take_the_room
        with Controller(gateway.kubeconfig, "admission", *ALL, "--land"):
            assert evict(api, "web-r1-0") == 429
            eventually(is_free_to_get_a_node)
    api.call("DELETE", f"{classes}/never")
    assert nominations
