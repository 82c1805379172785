"""A controller with no API server, for tests of what it does as simulated time passes.

It takes every patch on trust. Whether a real server would is for the live tests to say.
"""

import asyncio
import contextlib
import copy
import json
from collections import defaultdict

from msgspec import Raw

from ebb.controller.runtime.context import ControllerContext
from ebb.controller.runtime.options import ControllerOptions
from ebb.inputs.decoding.resources import POD, STATE
from ebb.inputs.files.config import Config
from ebb.kube.client import WATCH_SECONDS, ApiError, Client, Page, WatchEvent
from ebb.kube.kubeconfig import Connection
from ebb.kube.tasks import in_background
from ebb.model.settings import Settings
from ebb.model.times import parse_time
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b


class MemoryClient(Client):
    """Lists and watches manifests, and patches pods' annotations."""

    def __init__(self, clock, *parts):
        super().__init__(Connection("https://127.0.0.1"), clock)
        self.manifests = copy.deepcopy(b.flat(*parts))
        self.requests = []
        """The simulated second and the method of each request that is no list or watch."""
        self.refuses = self.watches_are_cut = False
        self.watch_delay = 0
        self._events = defaultdict(asyncio.Queue)

    def marks(self):
        """Each marked pod's name, and when its mark expires in simulated seconds."""
        notes = {pod["metadata"]["name"]: _annotations(pod) for pod in self._of_kind("Pod")}
        return {
            name: parse_time(found[b.UNTIL]) - b.NOW
            for name, found in notes.items()
            if b.UNTIL in found
        }

    def change(self, kind, name, section, values):
        """As someone else would. `section` is "labels" or "annotations"."""
        [manifest] = [each for each in self._of_kind(kind) if each["metadata"]["name"] == name]
        manifest["metadata"].setdefault(section, {}).update(values)
        self._announce(manifest)

    async def pages(self, resource, namespace=""):
        yield Page([Raw(json.dumps(item)) for item in self._of_kind(resource.kind)], "1")

    async def watch(self, resource, since, namespace="", is_optional=False):
        if self.watches_are_cut:
            raise ApiError(503, "unavailable")
        yield []
        ends = self.clock.monotonic() + WATCH_SECONDS
        while True:
            try:
                async with asyncio.timeout_at(ends):
                    event = await self._events[resource.kind].get()
            except TimeoutError:
                return
            yield [event]

    async def request(self, method, path, body=None, *_, **__):
        self.requests.append((self.clock.elapsed, method))
        if self.refuses:
            raise ApiError(500, "refused")
        if method == "GET" and path == STATE.path("kube-system", STATE.only_name):
            return json.dumps(next(iter(self._of_kind("ConfigMap")), {})).encode()
        [pod] = [
            pod
            for pod in self._of_kind("Pod")
            if (method, path) == ("PATCH", POD.path("default", pod["metadata"]["name"]))
        ]
        for step in body:
            _apply(step, pod)
        self._announce(pod)
        return json.dumps(pod).encode()

    def _announce(self, manifest):
        event, queue = (
            WatchEvent("MODIFIED", Raw(json.dumps(manifest))),
            self._events[manifest["kind"]],
        )
        asyncio.get_running_loop().call_later(self.watch_delay, queue.put_nowait, event)

    def _of_kind(self, kind):
        return [manifest for manifest in self.manifests if manifest["kind"] == kind]


def _annotations(pod):
    return pod["metadata"].get("annotations", {})


def _apply(step, pod):
    *parents, key = (part.replace("~1", "/") for part in step["path"].split("/")[1:])
    for parent in parents:
        pod = pod[parent]
    if step["op"] == "add":
        pod[key] = dict(step["value"]) if key == "annotations" else step["value"]
    elif step["op"] == "remove":
        del pod[key]


@contextlib.asynccontextmanager
async def controller_context(client, settings=None, **options):
    """With its cache in sync and following. No reconciler runs until the test starts it."""
    settings = settings or Settings()
    config = Config(settings, b.chooser_factory(settings), DEFAULT_SCHEDULERS)
    context = ControllerContext(client, ControllerOptions(config, None, **options))
    await context.cache.sync()
    async with in_background(context.cache.follow()):
        yield context
