"""Several replicas, their certificates, and callers who are not the API server."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from ebb.clock import Clock
from ebb.kube.tls import self_signed
from harness import builders as b
from harness.cases.steering import NODES, PLACES, post, review, web
from harness.sandbox.gateway import Gateway
from harness.sandbox.live import (
    WEBHOOKS,
    Controller,
    eventually,
    leader_of,
    marked,
    per_zone,
    served_certificates,
    with_cost,
)
from harness.sandbox.proxy import Relay
from harness.sandbox.shared_spread import NAMES, skews_through_different_replicas, two_replicas


def total(replicas, metric):
    return sum(replica.metric(metric) for replica in replicas)


def test_replicas_that_choose_at_one_instant_resolve_their_clash(api, tmp_path):
    """The two workloads are alike, so each replica first chooses a pod in the same zone."""
    shared = {"labels": {"tier": "x"}, "spreads": [b.spread({"tier": "x"})]}
    api.load(NODES, [b.workload(name, PLACES, annotations=b.ENABLED, **shared) for name in NAMES])
    reviews = [review(api, 11, f"{name}-r1") for name in NAMES]
    with Relay(api.address.port) as relay:
        relay.kubeconfig = api.kubeconfig_with(tmp_path / "k", server=relay.url)
        with two_replicas(relay) as (_, replicas), ThreadPoolExecutor(2) as pool:
            # No mark is stored until both have chosen.
            relay.flowing.clear()
            answers = pool.map(post, replicas, reviews)
            eventually(lambda: total(replicas, "ebb_choice_seconds_count") == 2)
            relay.flowing.set()
            assert [status for status, _ in answers] == [200, 200]
            assert total(replicas, "ebb_second_choices_total") == 1
            assert sorted(per_zone(marked(api.pods()))) == [0, 1, 1]
            left = b.flat([api.scale(name, 11) for name in NAMES])
    assert sorted(per_zone(left)) == [7, 7, 8]


def test_scale_downs_through_different_replicas_keep_a_shared_spread(api):
    with two_replicas(api) as (service, replicas):
        assert max(islice(skews_through_different_replicas(api, service, replicas), 3)) <= 1
        assert total(replicas, "ebb_scale_down_unreviewed_total") == 0


def test_one_leads_both_agree_and_either_may_stop(api):
    api.load(NODES, web())
    with two_replicas(api, config={"certificateSeconds": 12}) as (_, replicas):
        leader = leader_of(replicas)
        [other] = set(replicas) - {leader}
        eventually(lambda: {replica.metric("ebb_ebbing_nodes") for replica in replicas} == {3})
        first = served_certificates(api, replicas)
        eventually(lambda: served_certificates(api, replicas).isdisjoint(first))
        assert leader_of(replicas) is leader
        leader.process.terminate()
        eventually(lambda: other.metric("ebb_leader"))
        assert api.call("GET", f"{WEBHOOKS}/kube-ebb")


def test_only_the_leader_writes_standing_costs(api):
    api.load(NODES, web())
    with (
        Controller(api.kubeconfig, "standing") as one,
        Controller(api.kubeconfig, "standing") as other,
    ):
        first = leader_of([one, other])
        [second] = {one, other} - {first}
        api.scale("web", 15)
        eventually(lambda: len(marked(api.pods())) == 15)
        assert second.metric("ebb_pod_writes_total") == 0
        first.process.terminate()
        api.scale("web", 18)
        eventually(lambda: len(marked(api.pods())) == 18)


def test_sigterm_finishes_the_request_under_way(api, tmp_path):
    api.load(NODES, web())
    with Gateway(api, tmp_path) as gateway, Controller(gateway.kubeconfig, "admission") as ebb:
        gateway.after = lambda call: "/pods/" in call.path and ebb.process.terminate()
        failed = api.failed_webhook_calls()
        assert per_zone(api.scale("web", 3)) == [1, 1, 1]
        assert (ebb.process.wait(30), api.failed_webhook_calls()) == (0, failed)


def test_a_mounted_certificate_is_served_and_followed(api, tmp_path):
    def issue():
        pair = self_signed(["127.0.0.1"], Clock().now())
        for name, content in (("tls.crt", pair.certificate), ("tls.key", pair.key)):
            (tmp_path / name).write_bytes(content)
        return {ssl.PEM_cert_to_DER_cert(pair.certificate.decode())}

    api.load(NODES, web())
    first, often = issue(), {"certificateSeconds": 12}
    with Controller(api.kubeconfig, "admission", "--tls-dir", tmp_path, config=often) as ebb:
        assert served_certificates(api, [ebb]) == first
        second = issue()
        eventually(lambda: served_certificates(api, [ebb]) == second)
        assert per_zone(api.scale("web", 3)) == [1, 1, 1]


def test_with_a_client_authority_only_the_api_server_is_heard(api, tmp_path):
    api.load(NODES, web())
    genuine = [api.kubeconfig.with_name(f"webhook-client.{suffix}") for suffix in ("crt", "key")]
    homemade = [tmp_path / "crt", tmp_path / "key"]
    for path, content in zip(homemade, self_signed(["127.0.0.1"], Clock().now()), strict=True):
        path.write_bytes(content)
    flags = ["admission", "--webhook-client-ca", genuine[0]]
    with Controller(api.kubeconfig, *flags) as ebb:
        for identity in (None, homemade):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                post(ebb, review(api, 3), identity=identity)
        assert not marked(api.pods())
        assert per_zone(api.scale("web", 6)) == [2, 2, 2]
    with Controller(api.kubeconfig, *flags, "--webhook-client-name", "someone-else") as ebb:
        assert post(ebb, review(api, 3), identity=genuine)[0] == 403


def test_forged_reviews_are_checked_limited_and_undone(api):
    api.load(NODES, web(), web("plain", {}))
    stated = api.get("ReplicaSet", "web-r1")
    plain = api.get("ReplicaSet", "plain-r1")
    with Controller(api.kubeconfig, "admission", config={"markSeconds": 2}) as ebb:
        for result, body in {
            "not-opted-in": review(api, 3, name="plain-r1", oldObject=plain),
            "unknown-replica-set": review(api, 3, oldObject=plain),
            "mismatch": review(api, 3, oldObject=stated | {"spec": {"replicas": 40}}),
        }.items():
            post(ebb, body)
            assert ebb.metric("ebb_admissions_total", result=result) == 1
        assert not marked(api.pods())
        bodies = [review(api, 1 + index % 11) for index in range(11)] * 6
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda body: post(ebb, body)[1], bodies))
        assert all(json.loads(answer)["response"]["allowed"] for answer in answers)
        assert ebb.metric("ebb_admissions_total", result="rate-limited") > 40
        eventually(lambda: not with_cost(api.pods()))
    assert api.get("ReplicaSet", "web-r1")["spec"]["replicas"] == len(api.pods("web")) == 12
