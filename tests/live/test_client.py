import asyncio
import json

import msgspec

from ebb.actions.writers import state
from ebb.actions.writers.deletion_costs import CostWriter, CostWrites
from ebb.errors import ClusterError
from ebb.inputs.decoding.node_state import EBBING_KEY, ebbing_text
from ebb.inputs.decoding.resources import NODE, POD, STATE
from ebb.kube.cache import Cache
from ebb.kube.client import WATCH_GRACE_SECONDS, Client, WatchEvent
from ebb.kube.kubeconfig import find_connection
from ebb.kube.tasks import in_background
from ebb.model.deletion_cost import CostMark
from ebb.model.node_state import EBBING_REF, EbbingSet
from ebb.model.settings import Settings
from harness import builders as b
from harness.sandbox.live import Controller, annotations, eventually, path_of, per_zone
from harness.sandbox.proxy import Relay


def with_client(api, work, client_type=Client):
    async def main():
        async with asyncio.timeout(60), client_type(find_connection(api.kubeconfig)) as client:
            return await work(client)

    return asyncio.run(main())


def test_a_write_over_stale_knowledge_never_touches_what_is_not_ebbs(api):
    noted = {"note": "kept"}
    api.create(b.pod("bare"), b.pod("noted", annotations=noted), b.pod("reborn"), b.pod("gone"))
    api.create(b.pod("first-note"))

    async def work(client):
        cache = Cache(client, [POD])
        await cache.sync()
        for name in ("bare", "noted"):
            api.annotate("Pod", name, {b.COST: "5"})
        api.annotate("Pod", "first-note", noted)
        for name in ("reborn", "gone"):
            api.call("DELETE", path_of("Pod", name))
        api.create(b.pod("reborn"))
        batch = CostWrites([(pod, CostMark(-1)) for pod in cache.cluster.pods.values()])
        await CostWriter(client, Settings()).write(batch)
        return batch

    assert with_client(api, work).failures == []
    assert {pod["metadata"]["name"]: annotations(pod) for pod in api.pods()} == {
        "bare": {b.COST: "5"},
        "noted": {b.COST: "5", **noted},
        "reborn": {},
        "first-note": {b.COST: "-1", b.MANAGED: "-1", **noted},
    }


def test_strange_and_huge_pods_never_stop_the_watch(api):
    class FromTheFuture(Client):
        async def watch(self, *arguments):
            async for events in super().watch(*arguments):
                for event in events:
                    pod = json.loads(bytes(event.object))
                    pod["spec"]["teleport"] = {"to": ["mars"]}
                    if pod["metadata"]["name"] == "unreadable":
                        pod["spec"]["tolerations"] = "all"
                    event.object = msgspec.Raw(json.dumps(pod))
                yield events

    async def work(client):
        cache = Cache(client, [POD])
        await cache.sync()
        huge = b.pod_spec(containers=[b.container(args=["x" * 1_200_000])])
        async with in_background(cache.follow()):
            api.create(b.pod("unreadable"), b.pod("huge", spec=huge), b.pod("last"))
            await cache.until(lambda: "default/last" in cache.cluster.pods)
        return cache

    cache = with_client(api, work, FromTheFuture)
    assert sorted(cache.cluster.pods) == ["default/huge", "default/last"]
    assert cache.undecodable >= 1


def test_a_long_list_is_paged_and_an_expired_watch_lists_again(api, monkeypatch):
    monkeypatch.setattr("ebb.kube.client._PAGE", 5)
    api.load([b.node(f"n{index}") for index in range(12)])

    class Forgetful(Client):
        expired = False

        async def watch(self, resource, since, *_):
            if not self.expired:
                self.expired = True
                gone = msgspec.Raw(b'{"kind": "Status", "code": 410, "message": "too old"}')
                yield [WatchEvent("ERROR", gone)]
            # Only the second list can bring the news.
            await asyncio.Event().wait()

    async def work(client):
        cache = Cache(client, [NODE])
        await cache.sync()
        assert len(cache.cluster.nodes) == 12
        api.call("DELETE", path_of("Node", "n7"))
        async with in_background(cache.follow()):
            await cache.until(lambda: "n7" not in cache.cluster.nodes)
        return len(cache.cluster.nodes)

    assert with_client(api, work, Forgetful) == 11


def test_a_write_of_counts_keeps_an_ebbing_set_that_is_not_published_yet(api):
    async def work(client):
        cache, seen = Cache(client, [STATE]), []
        await cache.sync()
        cache.apply(EBBING_REF, EbbingSet({"ahead": 1}))
        cache.listeners.append(lambda _, new: seen.append(list(new.nodes)))
        async with in_background(cache.follow()):
            await state.update(client, "status", lambda _: "{}", creates=True)
            await state.publish(client, EBBING_KEY, ebbing_text(EbbingSet({"published": 1})))
            await cache.until(lambda: "published" in cache.cluster.ebbing.nodes)
        return seen

    assert with_client(api, work) == [["published"]]


def test_with_its_watch_cut_ebb_is_unready_admits_and_recovers(api, tmp_path):
    places = "a1 a2 a3 b1 b1 b1 c1 c1 c1"
    workloads = [b.workload(name, places, spreads=[b.spread(name)]) for name in ("first", "second")]
    api.load(b.nodes("a1 a2 a3 b1 c1"), workloads)
    with Relay(api.address.port) as relay:
        kubeconfig = api.kubeconfig_with(tmp_path / "k", server=relay.url)
        with Controller(kubeconfig, "admission", "--all-workloads") as ebb:
            relay.refusing = True
            relay.cut()
            eventually(lambda: ebb.probe("/readyz") == 503)
            assert per_zone(api.scale("first", 3)) == [3, 0, 0]
            assert ebb.metric("ebb_admissions_total", result="not-synced") == 1
            assert (ebb.probe("/healthz"), ebb.probe("/readyz?exclude=relist")) == (200, 503)
            relay.refusing = False
            eventually(lambda: ebb.probe("/readyz") == 200 and ebb.metric("ebb_cache_pods") == 12)
            assert per_zone(api.scale("second", 3)) == [1, 1, 1]


def test_before_its_first_list_ebb_is_alive_unready_and_in_nobodys_way(api, tmp_path):
    api.load(b.nodes("n1"), b.workload("web", "n1 n1"))
    with Relay(api.address.port) as relay:
        relay.flowing.clear()
        ebb = Controller(api.kubeconfig_with(tmp_path / "k", server=relay.url), "admission")
        try:
            eventually(lambda: ebb.probe("/healthz") == 200)
            assert len(api.scale("web", 1)) == 1
            assert ebb.probe("/readyz") == 503
        finally:
            ebb.__exit__()


def test_each_outage_of_a_watch_is_logged_once_however_late_it_shows(api, caplog, monkeypatch):
    # A silent watch times out at about the moment that the cache stops being trusted, or after.
    monkeypatch.setattr("ebb.kube.watch.WATCH_SECONDS", -WATCH_GRACE_SECONDS)
    opens = [True, False, False, True, False]

    class Silent(Client):
        done = asyncio.Event()

        async def watch(self, *_):
            if not opens:
                self.done.set()
            elif opens.pop(0):
                yield []
            raise ClusterError("no answer in time")

    async def work(client):
        cache = Cache(client, [NODE])
        await cache.sync()
        async with in_background(cache.follow()):
            await client.done.wait()

    monkeypatch.setattr("ebb.kube.watch._LONGEST_BACKOFF", 0.01)
    with_client(api, work, Silent)
    assert [record.message for record in caplog.records] == ["lost the watch on nodes"] * 2
