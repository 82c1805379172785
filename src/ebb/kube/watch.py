"""List and watch one resource for as long as it takes."""

import asyncio
import logging
import math
import random
from contextlib import aclosing
from typing import Any, Protocol

import msgspec

from ebb.errors import EbbError
from ebb.inputs.decoding.resources import Resource
from ebb.kube.client import (
    WATCH_GRACE_SECONDS,
    WATCH_SECONDS,
    ApiError,
    Client,
    Forbidden,
    NotFound,
)
from ebb.kube.retry import retry_if_stale
from ebb.kube.tasks import in_batches

log = logging.getLogger(__name__)

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 5.0
_ABSENT_RETRY_SECONDS = 300
# Long enough to list a large cluster.
_RECENT_SECONDS = 120
# A watch that is back as soon as this was only cut, and the server was there all along.
_CUT_SECONDS = 1


class ListSink(Protocol):
    """Takes the items of a list."""

    def begin_list(self) -> None: ...

    def listed(self, item: msgspec.Raw) -> None: ...

    async def end_list(self) -> None:
        """Whatever was not listed is gone."""

    def forbidden(self) -> None:
        """An optional list was refused."""


class Sink(ListSink, Protocol):
    """Takes a list, and then the changes that a watch shows."""

    def changed(self, item: msgspec.Raw) -> None: ...

    def deleted(self, item: msgspec.Raw) -> None: ...


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""


class _Envelope(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    code: Any = None
    message: Any = None


_envelope = msgspec.json.Decoder(_Envelope)


@retry_if_stale
async def list_into(
    client: Client, resource: Resource, sink: ListSink, optional: bool, namespace: str = ""
) -> str | None:
    """The list's resource version. None if it is optional, and forbidden or not installed."""
    sink.begin_list()
    try:
        async with aclosing(client.pages(resource, namespace)) as pages:
            async for page in pages:
                async for item in in_batches(page.items):
                    sink.listed(item)
    except (Forbidden, NotFound) as error:
        if not optional:
            raise
        log.debug("not reading %s", resource.plural, extra={"cause": str(error)})
        if isinstance(error, Forbidden):
            sink.forbidden()
        return None
    await sink.end_list()
    return page.resource_version


class Reflector:
    """An optional resource that is absent (a CRD) or forbidden is asked for now and again."""

    def __init__(
        self, client: Client, resource: Resource, sink: Sink, optional: bool, namespace: str
    ) -> None:
        self._client = client
        self._clock = client.clock
        self.resource = resource
        self._sink = sink
        self._namespace = namespace
        self.optional = optional
        self._version: str | None = None
        self._absent = False
        self._trusted_until = 0.0
        """0 once a failure has been seen."""
        self._failing_since: float | None = None
        self.outage_ended_at = -math.inf
        self._is_relisting = False
        self._known_at = 0.0
        """When the last list, or the last watch that did not just fail, began."""

    @property
    def current(self) -> bool:
        """False from a failure until the server answers again, and after ebb itself was frozen."""
        return self._clock.monotonic() < self._trusted_until

    @property
    def is_recent(self) -> bool:
        """Current, or so a short while ago, and only waiting for the list that the server wants."""
        age = self._clock.monotonic() - self._known_at
        return self.current or (self._is_relisting and age < _RECENT_SECONDS)

    def _trust(self) -> None:
        now = self._clock.monotonic()
        if self._failing_since is not None and now > self._failing_since + _CUT_SECONDS:
            self.outage_ended_at = now
        self._failing_since = None
        self._trusted_until = now + WATCH_SECONDS + WATCH_GRACE_SECONDS

    async def sync(self) -> None:
        started = self._clock.monotonic()
        self._version = await list_into(
            self._client, self.resource, self._sink, self.optional, self._namespace
        )
        self._absent = self._version is None
        self._is_relisting, self._known_at = False, started
        self._trust()

    async def run(self) -> None:
        backoff = _FIRST_BACKOFF
        while True:
            started, has_failed = self._clock.monotonic(), False
            try:
                if self._absent:
                    await asyncio.sleep(_ABSENT_RETRY_SECONDS)
                if self._version is None:
                    await self.sync()
                if self._version is not None:
                    await self._follow(self._version)
            except EbbError as error:
                status = error.status if isinstance(error, ApiError) else None
                if status in (403, 404, 410, 504):
                    self._version = None
                self._is_relisting = status in (410, 504)
                if self._trusted_until and status != 410 and not self.optional:
                    log.warning(
                        "lost the watch on %s", self.resource.plural, extra={"cause": str(error)}
                    )
                if self._failing_since is None and status != 410:
                    self._failing_since = self._clock.monotonic()
                self._trusted_until, has_failed = 0, True
            if self._clock.monotonic() - started > _LONGEST_BACKOFF:
                backoff = _FIRST_BACKOFF
            if has_failed or self._clock.monotonic() - started < 1:
                await asyncio.sleep(backoff * random.uniform(0.5, 1))
                backoff = min(2 * backoff, _LONGEST_BACKOFF)

    async def _follow(self, version: str) -> None:
        is_opening, started = True, self._clock.monotonic()
        watch = self._client.watch(self.resource, version, self._namespace, self.optional)
        async with aclosing(watch) as batches:
            async for events in batches:
                # Only its opening is news of the present: events may have waited in a buffer.
                if is_opening:
                    self._trust()
                is_opening = False
                for event in events:
                    envelope = _envelope.decode(event.object)
                    if event.type == "ERROR":
                        raise ApiError(envelope.code or 500, str(envelope.message))
                    if event.type == "DELETED":
                        self._sink.deleted(event.object)
                    elif event.type != "BOOKMARK":
                        self._sink.changed(event.object)
                    self._version = envelope.metadata.resource_version or self._version
                    # Not at the opening: a watch from an expired version opens too.
                    self._known_at = started
                await asyncio.sleep(0)
        self._known_at = started
