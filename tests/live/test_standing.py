import time

from harness import builders as b
from harness.sandbox.live import (
    MUTATING_WEBHOOKS,
    WEBHOOKS,
    Controller,
    annotations,
    eventually,
    marked,
    per_zone,
    with_cost,
)

NODES = b.nodes("a1 a2 a3 a4 b1 c1")


def web(replicas):
    return b.deployment("web", replicas, spreads=[b.spread("web")], annotations=b.ENABLED)


def standing(api, *arguments, **options):
    return Controller(api.kubeconfig, "standing", *arguments, **options)


def in_order(api):
    return sorted(api.pods(), key=lambda pod: int(annotations(pod).get(b.COST, 0)))


def test_a_cycle_stays_balanced_within_the_write_budget(api):
    api.create(NODES)
    api.deploy(web(6))
    with standing(api) as ebb:
        ebb.settle()
        writes = api.pod_writes()
        for replicas in (11, 18, 24, 13, 7, 3):
            counts = per_zone(api.scale("web", replicas))
            assert max(counts) - min(counts) <= 1
            eventually(lambda: marked(pods := api.pods()) == pods)
            ebb.settle()
        assert 18 <= api.pod_writes() - writes <= 1.5 * 18
        eventually(lambda: len(api.events("Steered")) >= 3)
        assert (ebb.outcomes(), len(api.events("Steered"))) == ((3, 0), 3)


def test_no_write_after_a_restart(api):
    api.create(NODES)
    api.deploy(web(9))
    with standing(api) as ebb:
        eventually(lambda: len(marked(api.pods())) == 9)
        ebb.settle()
    writes = api.pod_writes()
    with standing(api) as ebb:
        eventually(lambda: ebb.metric("ebb_standing_passes_total"))
        assert api.pod_writes() == writes


def test_the_order_follows_a_node_that_is_going_and_opting_out_removes_it(api):
    api.load(b.nodes("n1 n2 n3"), b.workload("web", "n1 n2 n2 n3 n3 n3", annotations=b.ENABLED))
    with standing(api) as ebb:
        ebb.settle()
        assert in_order(api)[0]["spec"]["nodeName"] == "n1"
        api.patch("Node", "n3", {"spec": {"taints": [b.taint("karpenter.sh/disrupted")]}})
        eventually(lambda: [pod["spec"]["nodeName"] for pod in in_order(api)[:3]] == ["n3"] * 3)
        api.annotate("Deployment", "web", {"kube-ebb.io/enabled": None})
        eventually(lambda: not with_cost(api.pods()))


def test_a_cost_set_by_a_person_is_kept_and_wins(api):
    api.create(NODES)
    api.deploy(web(6))
    with standing(api) as ebb:
        ebb.settle()
        pinned = in_order(api)[0]["metadata"]["name"]
        api.annotate("Pod", pinned, {b.COST: "100"})
        eventually(lambda: in_order(api)[-1]["metadata"]["name"] == pinned)
        [survivor] = api.scale("web", 1)
        assert (survivor["metadata"]["name"], annotations(survivor)[b.COST]) == (pinned, "100")
        assert ebb.metric("ebb_yielded_workloads") == 0


def test_ebb_yields_to_a_writer_that_keeps_removing_its_costs_and_steers_again_when_it_stops(api):
    api.create(NODES)
    name = api.deploy(web(6))[0]["metadata"]["name"]

    def other_writer_has_won():
        if b.COST in annotations(api.get("Pod", name)):
            api.annotate("Pod", name, {b.COST: None})
        return ebb.metric("ebb_yielded_workloads") == 1

    with standing(api) as ebb:
        began = time.monotonic()
        eventually(other_writer_has_won)
        eventually(lambda: not with_cost(api.pods()) and api.events("Yielded"))
        writes = api.pod_writes()
        api.scale("web", 8)
        # One watch carries every pod, so ebb sees this one after the two that have turned Ready.
        api.create(b.pod("later", "a1"))
        eventually(lambda: ebb.metric("ebb_cache_pods") == 9)
        eventually(lambda: ebb.metric("ebb_standing_settled"))
        assert (api.pod_writes(), len(api.events("Yielded"))) == (writes, 1)
        eventually(lambda: with_cost(api.pods()), 60, 0.5)
        assert time.monotonic() - began >= 15
        eventually(lambda: len(with_cost(api.pods())) == 8)
        assert (ebb.metric("ebb_yielded_workloads"), len(api.events("Yielded"))) == (0, 1)


def test_a_dry_run_only_logs(api):
    api.create(NODES)
    api.deploy(web(6))
    with standing(api, "--dry-run") as ebb:
        [record] = eventually(lambda: ebb.log_records("dry run: would order"))
    assert (len(record["order"]), marked(api.pods())) == (6, [])


def test_a_change_of_mode_needs_no_cleanup(api):
    api.load(b.nodes("a1 b1"), b.workload("web", "a1 b1", annotations=b.ENABLED))
    with Controller(api.kubeconfig, "admission", "--land") as ebb:
        ebb.process.kill()
    api.shorten_leases()

    def registrations():
        return [
            item
            for path in (WEBHOOKS, MUTATING_WEBHOOKS)
            for item in api.call("GET", path)["items"]
        ]

    assert len(registrations()) == 2
    with Controller(api.kubeconfig, "standing"):
        eventually(lambda: len(with_cost(api.pods())) == 2 and not registrations())
    with Controller(api.kubeconfig, "admission"):
        eventually(lambda: not with_cost(api.pods()))
