"""The limits on asking pods. The only calls go to servers that a test starts on loopback."""

import asyncio
import contextlib
import re
from pathlib import Path

import pytest
import yaml
from aiohttp import web as http

from ebb.actions.gathering import Gatherer
from ebb.inputs.files.config import Config
from ebb.kube.client import Client
from ebb.kube.kubeconfig import Connection
from ebb.model.settings import parse_settings
from ebb.plugin import Plugin
from ebb.steering.facts import Facts
from ebb.steering.plugins.load import LoadLevels
from harness import builders as b
from harness.sandbox.pod_servers import PodServers

DOCS = Path(__file__).parents[2] / "docs"


def gather(web, stated, installed=None, asks_pods=True, server="cluster.invalid"):
    """The API server is never called."""
    settings = parse_settings(stated, "ebb.yaml")
    choosers = b.chooser_factory(settings, installed)
    cluster = b.cluster(b.node("n1"), web)
    replica_set = cluster.owner_of(cluster.pods["default/web-r1-0"])
    gatherer = Gatherer(
        Client(Connection(f"https://{server}")), Config(settings, choosers, {}), asks_pods, False
    )
    facts = asyncio.run(gatherer.gather(cluster, replica_set))
    return choosers.create(cluster, replica_set, b.NOW, facts=facts).victims(len(cluster.pods) - 1)


@pytest.mark.parametrize(
    ("asks_pods", "server", "called", "warning"),
    [
        pytest.param(True, "127.0.0.1", ["web-r1-0"], "", id="only the Ready pod"),
        pytest.param(True, "cluster.invalid", [], "1 refused-address", id="a refused address"),
        pytest.param(False, "127.0.0.1", [], "not read without --ask-pods", id="not turned on"),
    ],
)
def test_which_pods_get_a_call(asks_pods, server, called, warning):
    places = [b.at("n1", status={"podIP": f"127.1.0.{at}"}, ready=at == 7) for at in (7, 8)]
    with PodServers() as servers:
        web = b.workload("web", places, annotations=servers.annotation())
        servers.serve(part for part in b.flat(web) if part["kind"] == "Pod")
        choice = gather(web, {"gatherSeconds": 1.5}, asks_pods=asks_pods, server=server)
    assert [name for name, *_ in servers.requests] == called
    assert [warning in reason.message for reason in choice.warnings] == [True] * bool(warning)
    assert ("pods-not-asked" in b.codes(choice.warnings)) == (not asks_pods)


def served(servers, count, **settings):
    places = [b.at("n1", status={"podIP": f"127.1.0.{7 + at}"}) for at in range(count)]
    web = b.workload("web", places, **settings)
    servers.serve(web[2:])
    return web


def test_a_call_is_one_plain_get(monkeypatch):
    async def redirect(_):
        return http.Response(status=302, headers={"Location": "/other", "Set-Cookie": "a=1"})

    with PodServers() as servers:
        web = served(servers, 2, annotations=servers.annotation(path="/load?of=jobs"))
        servers.answers = {"web-r1-1": redirect}
        # If this were used, the first pod would get both calls.
        monkeypatch.setenv("http_proxy", f"http://127.1.0.7:{servers.port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        choice = gather(web, {"gatherSeconds": 1.5}, server="127.0.0.1")
    headers = {"Host", "User-Agent", "Accept", "Accept-Encoding", "Connection"}
    assert sorted(servers.requests) == [
        (name, "GET", "/load?of=jobs", headers) for name in ("web-r1-0", "web-r1-1")
    ]
    assert "1 redirect" in choice.warnings[0].message


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_documented_worker_is_spared():
    stated = yaml.safe_load(blocks("busy-pods.md", "yaml")[0])
    [container] = stated["spec"]["template"]["spec"]["containers"]
    with PodServers() as servers:
        container["ports"][0]["containerPort"] = servers.port
        annotations = stated["metadata"]["annotations"]
        web = served(servers, 3, annotations=annotations, containers=[container])
        servers.answers = {"web-r1-0": 1, "web-r1-2": 1}
        profiles = yaml.safe_load(blocks("busy-pods.md", "yaml")[-1])
        [victim] = gather(web, {"gatherSeconds": 1.5, **profiles}, server="127.0.0.1").victims
    assert (victim.pod.name, victim.reasons[0].code) == ("web-r1-1", "idle")


def documented_plugin():
    module = {}
    exec(blocks("reference/plugins.md", "python")[1], module)
    return {"Players": module["Players"]}


def test_the_documented_plugin_asks_pods_with_its_own_parser():
    def playing(*players):
        async def reply(_):
            return http.json_response({"players": players})

        return reply

    with PodServers() as servers:
        web = served(servers, 3)
        # The first pod's reply is no JSON.
        servers.answers = {"web-r1-1": playing("one"), "web-r1-2": playing()}
        profiles = {"default": {"plugins": {"Players": {"args": {"port": servers.port}}}}}
        stated = {"gatherSeconds": 1.5, "profiles": profiles}
        choice = gather(web, stated, documented_plugin(), server="127.0.0.1")
    [victim] = choice.victims
    assert (victim.pod.name, victim.reasons[0].code) == ("web-r1-2", "no-players")
    [warning] = choice.warnings
    assert warning.message.startswith("plugin Players: 1 of 3 pods gave no usable answer (1 unread")
    assert warning.objects == ("Pod/default/web-r1-0",)


def test_a_plugin_that_rewards_idle_pods_makes_only_the_others_busy_for_a_drain():
    settings = {"profiles": {"default": {"plugins": {"Players": {"args": {"port": 1}}}}}}
    choosers = b.chooser_factory(parse_settings(settings, "ebb.yaml"), documented_plugin())
    facts = Facts({"Players": {"default/web-r1-0": 4, "default/web-r1-1": 0}})
    cluster = b.cluster(b.node("n1"), b.workload("web", "n1 n1"))
    busyness = b.chooser(cluster, choosers=choosers, facts=facts).busyness()
    assert dict(busyness) == {"default/web-r1-0": 1, "default/web-r1-1": 0}


@pytest.mark.parametrize(
    ("then", "goes", "warnings"),
    [
        ("returns", "web-r1-2", []),
        ("hangs", "web-r1-2", ["no-answer"]),
        ("ignores its cancellation", "web-r1-2", ["no-answer"]),
        ("raises", "web-r1-0", ["plugin-failed"]),
    ],
)
def test_a_plugin_gathers_facts_under_the_deadline(then, goes, warnings):
    class Queue(Plugin):
        tier = 2.3

        def __init__(self, idle):
            self.idle = idle

        async def gather(self, gathering):
            gathering.facts.update((pod.key, pod.name != self.idle) for pod in gathering.candidates)
            if then == "raises":
                raise RuntimeError
            if then == "ignores its cancellation":
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
            if then != "returns":
                await asyncio.Event().wait()

        def scorers(self, scale_down):
            return [LoadLevels(scale_down.facts, 0, 0, "jobs")]

    profiles = {"default": {"plugins": {"Queue": {"args": {"idle": "web-r1-2"}}}}}
    stated = {"gatherSeconds": 0.05, "profiles": profiles}
    choice = gather(b.workload("web", "n1 n1 n1"), stated, {"Queue": Queue})
    assert (choice.victims[0].pod.name, b.codes(choice.warnings)) == (goes, warnings)
