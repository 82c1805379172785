"""A huge cluster's lists and watches, from memory. All other requests go on to a sandbox."""

import asyncio
import json

import msgspec
from aiohttp import web

from ebb.inputs.decoding.resources import AUTOSCALER, DEPLOYMENT, NODE, POD, REPLICA_SET
from harness.sandbox.gateway import Gateway

REPLAYED = {
    resource.path(): resource.kind for resource in (NODE, DEPLOYMENT, REPLICA_SET, POD, AUTOSCALER)
}


def event(change, item):
    return b'{"type":"%s","object":%s}\n' % (change.encode(), msgspec.json.encode(item))


class Replay(Gateway):
    def __init__(self, api, folder, manifests):
        super().__init__(api, folder)
        self.stored = {kind: {} for kind in REPLAYED.values()}
        for item in manifests:
            item["metadata"]["resourceVersion"] = "1"
            self.stored[item["kind"]][item["metadata"]["name"]] = msgspec.json.encode(item)
        self._queues = {kind: asyncio.Queue() for kind in self.stored}
        self._listing = {}

    def read(self, kind, name):
        return msgspec.json.decode(self.stored[kind][name])

    def send(self, kind, events):
        self._loop.call_soon_threadsafe(self._queues[kind].put_nowait, events)

    def store(self, change, item):
        kind, name = item["kind"], item["metadata"]["name"]
        self.stored[kind][name] = msgspec.json.encode(item)
        if change == "DELETED":
            del self.stored[kind][name]
        self.send(kind, event(change, item))

    def expire_watches(self):
        for kind in self.stored:
            self.send(kind, event("ERROR", {"code": 410, "message": "too old"}))

    async def _handle(self, request):
        # ebb looks for its own Deployment by name.
        if (kind := REPLAYED.get(request.path)) and "fieldSelector" not in request.query:
            return await (self._watch if "watch" in request.query else self._page)(request, kind)
        if request.method == "PATCH" and "/pods/" in request.path:
            name, steps = request.path.rpartition("/")[2], await request.json()
            if name not in self.stored["Pod"]:
                return web.Response(status=404)
            return self._patch(self.read("Pod", name), steps)
        return await super()._handle(request)

    async def _page(self, request, kind):
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        if not start:
            self._listing[kind] = list(self.stored[kind].values())
        items = self._listing[kind]
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(items) else ""}
        body = b'{"metadata":%s,"items":[%s]}' % (
            json.dumps(metadata).encode(),
            b",".join(items[start:end]),
        )
        return web.Response(body=body)

    async def _watch(self, request, kind):
        response, queue = web.StreamResponse(), self._queues[kind]
        await response.prepare(request)
        ends = self._loop.time() + int(request.query["timeoutSeconds"])
        while self._loop.time() < ends:
            try:
                async with asyncio.timeout_at(ends):
                    events = await queue.get()
            except TimeoutError:
                break
            await response.write(events)
            if events.startswith(b'{"type":"ERROR"'):
                break
        return response

    def _patch(self, pod, steps):
        notes = pod["metadata"]["annotations"]
        for step in steps:
            key = step["path"].rpartition("/")[2].replace("~1", "/")
            if step["op"] == "add":
                notes[key] = step["value"]
            elif step["op"] == "remove":
                del notes[key]
        self.store("MODIFIED", pod)
        return web.json_response({})
