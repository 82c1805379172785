"""Each fault is done to a `FaultCluster`, checks that it took hold, and returns when it ended."""

import contextlib
import json
import signal
import time
import urllib.request

from aiohttp import web

from harness import builders as b
from harness.sandbox.gateway import too_many_requests
from harness.sandbox.live import SECRETS, Refused, annotations, eventually, served_certificates


def _signal_at(cluster, replica, number, is_the_moment):
    """As the server's answer to such a call is on its way."""
    sent = []

    def strike(call):
        if is_the_moment(call) and not sent:
            replica.process.send_signal(number)
            sent.append(time.monotonic())

    replica.gateway.after = strike
    while not sent:
        # So that the API server's next call may come to this replica.
        cluster.service.cut()
        with contextlib.suppress(AssertionError):
            eventually(lambda: sent, 3)
    cluster.replicas.remove(replica)
    return sent[0]


def _kill_mid_request(cluster, replica):
    at = _signal_at(
        cluster,
        replica,
        signal.SIGKILL,
        lambda call: call.method == "PATCH" and "/pods/" in call.path,
    )
    cluster.start_replica(replica.gateway)
    return at


def kill_the_leader(cluster):
    return _kill_mid_request(cluster, cluster.leader())


def kill_the_other_replica(cluster):
    leader = cluster.leader()
    return _kill_mid_request(
        cluster, next(replica for replica in cluster.replicas if replica is not leader)
    )


def freeze_the_leader(cluster):
    """Between reading a node and writing its taint. It thaws once the other leads."""
    frozen = cluster.leader()
    at = _signal_at(
        cluster,
        frozen,
        signal.SIGSTOP,
        lambda call: call.method == "GET" and "/nodes/" in call.path,
    )
    cluster.leader()
    thawed = time.monotonic()
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.log_records("lost the lead"))
    lost = time.monotonic()
    # It asks for the Lease again only once all its work as the leader has ended.
    eventually(lambda: any(c.at > lost and "/leases/" in c.path for c in frozen.gateway.calls))
    # Any replica patches its counts into the ConfigMap. A leader's keys are applied.
    led = [
        call
        for call in frozen.gateway.writes(thawed)
        if "/nodes/" in call.path or ("configmaps" in call.path and "fieldManager" in call.query)
    ]
    assert (led, frozen.metric("ebb_leader")) == ([], 0)
    cluster.replicas.append(frozen)
    return at


def restart_the_api_server(cluster, flags=""):
    def is_up():
        with contextlib.suppress(Refused, OSError):
            return cluster.api.raw("GET", "/readyz")

    cluster.is_server_down = True
    print(flags, file=cluster.api.process.stdin, flush=True)
    cluster.api.process.stdout.readline()
    eventually(is_up, 120, 0.2)
    cluster.is_server_down = False
    return time.monotonic()


def compact_etcd(cluster):
    """With the watch cache off, since it would hide the compaction."""
    cluster.until_steering(restart_the_api_server(cluster, "--watch-cache=false"))
    for gateway in cluster.gateways:
        gateway.before = lambda call: web.Response(status=503) if "watch" in call.query else None
        gateway.cut_watches()
    time.sleep(2)
    revision = cluster.api.call("GET", "/api/v1/nodes")["metadata"]["resourceVersion"]
    body = json.dumps({"revision": revision, "physical": True}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"{cluster.etcd}/v3/kv/compaction", body).close()
    at = _lift(cluster)
    for gateway in cluster.gateways:
        eventually(
            lambda watched=gateway: any(
                c.at > at and c.path == "/api/v1/pods" and "limit" in c.query for c in watched.calls
            )
        )
    return at


def cut_the_watches(cluster):
    for _ in range(5):
        for gateway in cluster.gateways:
            gateway.cut_watches()
        time.sleep(0.4)
    at = time.monotonic()
    eventually(lambda: all(each.log_records("lost the watch on pods") for each in cluster.replicas))
    return at


def stall_the_watches(cluster):
    def losses():
        """Of either replica, since one may be between two watches at that instant."""
        return sum(
            len(replica.log_records("lost the watch on pods")) for replica in cluster.replicas
        )

    at, known = time.monotonic(), losses()
    for gateway in cluster.gateways:
        gateway.stall_watches()
    eventually(lambda: losses() > known, 60, 0.2)
    return at


def answer_everything_with_429(cluster, seconds=6):
    at = time.monotonic()
    for gateway in cluster.gateways:
        gateway.before = too_many_requests
        gateway.cut_watches()
    time.sleep(seconds)
    for gateway in cluster.gateways:
        # Retry-After says one second.
        asked = [call for call in gateway.calls if call.at > at and call.path == "/api/v1/pods"]
        assert 0 < len(asked) <= 2 * seconds
    return _lift(cluster)


def expire_the_token(cluster):
    """A token dies with the Secret that it is bound to."""
    api, accounts = cluster.api, "/api/v1/namespaces/kube-public/serviceaccounts"
    lasting = api.account("ebb", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    secrets = "/api/v1/namespaces/kube-public/secrets"
    api.call("POST", secrets, {"metadata": {"name": "life"}})
    bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "life"}}
    dying = api.call("POST", f"{accounts}/ebb/token", {"spec": bound})["status"]["token"]
    cluster.token_file.write_text(dying)
    for gateway in cluster.gateways:
        once = iter([web.Response(status=401)])
        gateway.before = lambda _, once=once: next(once, None)
    cluster.until_steering(time.monotonic())
    cluster.token_file.write_text(lasting)
    api.call("DELETE", f"{secrets}/life")
    eventually(lambda: any(gateway.statuses[401] for gateway in cluster.gateways))
    at = time.monotonic()
    eventually(lambda: all(gateway.statuses[401] for gateway in cluster.gateways))
    return at


def rotate_the_certificate(cluster):
    """No call may fail, nor any new connection that trusts the bundle of a moment before."""
    failed = cluster.api.failed_webhook_calls()
    old = served_certificates(cluster.api, cluster.replicas)
    cluster.api.call("DELETE", f"{SECRETS}/kube-ebb-webhook")
    eventually(lambda: served_certificates(cluster.api, cluster.replicas).isdisjoint(old), 90)
    assert len(served_certificates(cluster.api, cluster.replicas)) == 1
    assert cluster.api.failed_webhook_calls() == failed
    return time.monotonic()


def write_costs_as_another_controller(cluster, seconds=4):
    """As Karpenter's cost controller does: on the pods of one node, with no mark."""
    api, written, until = cluster.api, set(), time.monotonic() + seconds
    while time.monotonic() < until:
        for pod in api.items("Pod", query="labelSelector=app%3Dweb"):
            name = pod["metadata"]["name"]
            if name in written:
                assert annotations(pod)[b.COST] == "-2000000"
            elif pod["spec"].get("nodeName", "-")[0] == "a":
                with contextlib.suppress(Refused):
                    api.annotate("Pod", name, {b.COST: "-2000000"})
                    written.add(name)
        time.sleep(0.2)
    assert written
    return time.monotonic()


def _lift(cluster):
    for gateway in cluster.gateways:
        gateway.before = lambda _: None
    return time.monotonic()


FAULTS = [
    kill_the_leader,
    kill_the_other_replica,
    freeze_the_leader,
    cut_the_watches,
    stall_the_watches,
    answer_everything_with_429,
    expire_the_token,
    rotate_the_certificate,
    write_costs_as_another_controller,
    restart_the_api_server,
    compact_etcd,
]
