"""A `Cluster` that follows the API server."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ebb.inputs.decoding.decode import Undecodable, decode, ref_of
from ebb.inputs.decoding.resources import Resource
from ebb.kube.client import Client
from ebb.kube.tasks import all_of, in_batches
from ebb.kube.watch import Reflector
from ebb.model.cluster import Cluster
from ebb.model.node_state import EbbingSet
from ebb.model.objects import ClusterObject, Pod
from ebb.model.refs import Ref

log = logging.getLogger(__name__)

# A kubelet sends a status that it could not write only at its next sync, every 10 s.
_KUBELET_CATCH_UP_SECONDS = 11

Listener = Callable[[ClusterObject | None, ClusterObject | None], None]
"""Called with the object before and after each change that ebb can see."""


class Cache:
    """Lists and watches some kinds into a `Cluster`, and tells listeners of each change."""

    def __init__(
        self,
        client: Client,
        required: Iterable[Resource],
        optional: Sequence[Resource] = (),
        namespace: str = "",
        all_annotations: bool = False,
    ) -> None:
        self.all_annotations = all_annotations
        self.clock = client.clock
        self.cluster = Cluster()
        self.listeners: list[Listener] = []
        self.undecodable = 0
        self.unreadable: set[Ref] = set()
        """The objects that are in the cluster now, and missing from the cache."""
        self._reflectors = [
            Reflector(client, resource, _Feed(self, resource), resource in optional, namespace)
            for resource in (*required, *optional)
        ]
        self._required = [reflector for reflector in self._reflectors if not reflector.optional]
        self._changed = asyncio.Event()

    @property
    def current(self) -> bool:
        return all(reflector.current for reflector in self._required)

    @property
    def has_caught_up(self) -> bool:
        """Current, and not just after an outage, when a pod that has failed can look Ready."""
        since = self.clock.monotonic() - _KUBELET_CATCH_UP_SECONDS
        return self.current and all(each.outage_ended_at <= since for each in self._required)

    @property
    def is_complete(self) -> bool:
        """Caught up, and with every object read. A run evicts nothing on less."""
        return self.has_caught_up and not self.unreadable

    @property
    def is_recent(self) -> bool:
        """Also while it is listed again. Good enough to order pods by, but not to evict them."""
        return all(reflector.is_recent for reflector in self._required)

    async def sync(self) -> None:
        await all_of(reflector.sync() for reflector in self._reflectors)

    async def follow(self) -> None:
        """Never returns. Call `sync` first."""
        await all_of(reflector.run() for reflector in self._reflectors)

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def within(self, seconds: float, condition: Callable[[], bool]) -> bool:
        """False if the condition does not come true in time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.until(condition)
        return condition()

    def wake(self) -> None:
        """Has all who wait look at their conditions again."""
        self._changed.set()

    def apply(self, ref: Ref, new: ClusterObject | None) -> None:
        old = self.cluster.get(ref)
        if self.cluster.put(new) if new else self.cluster.remove(ref):
            self._changed.set()
            for listener in self.listeners:
                listener(old, new)


class _Feed:
    def __init__(self, cache: Cache, resource: Resource) -> None:
        self._cache = cache
        self._resource = resource
        self._changes: dict[Ref, ClusterObject | None] = {}
        self._unseen: set[object] = set()
        self._is_first = True
        self._stored_set = EbbingSet()

    def begin_list(self) -> None:
        cache, kind = self._cache, self._resource.model_kind
        self._changes, self._stored_set = {}, EbbingSet()
        self._unseen = {*cache.cluster.pods} if kind == "Pod" else {*cache.cluster.refs(kind)}
        cache.unreadable -= {ref for ref in cache.unreadable if ref.kind == kind}

    def listed(self, item: msgspec.Raw) -> None:
        """Only differences are kept for the end, so a relist needs little memory or time there."""
        ref, new = self._decode(item)
        if isinstance(new, EbbingSet):
            self._stored_set = new
        self._unseen.discard(new.key if isinstance(new, Pod) else ref)
        if self._is_first:
            self._cache.apply(ref, new)
        elif self._cache.cluster.get(ref) != new:
            self._changes[ref] = new

    async def end_list(self) -> None:
        self._cache.cluster.forbidden.discard(self._resource.title)
        changes, self._changes = self._changes, {}
        async for key in in_batches(self._unseen):
            changes[key if isinstance(key, Ref) else Ref("Pod", *str(key).split("/"))] = None
        self._unseen, self._is_first = set(), False
        # The cache is not current before this returns, so nothing evicts on half of it.
        async for ref, new in in_batches(changes.items()):
            self._cache.apply(ref, new)

    def forbidden(self) -> None:
        self._cache.cluster.forbidden.add(self._resource.title)

    def changed(self, item: msgspec.Raw) -> None:
        ref, new = self._decode(item)
        if isinstance(new, EbbingSet):
            # The leader's cache runs ahead of the ConfigMap, whose other keys change too.
            if new == self._stored_set:
                return
            self._stored_set = new
        self._cache.apply(ref, new)

    def deleted(self, item: msgspec.Raw) -> None:
        ref = ref_of(self._resource, item)
        self._cache.unreadable.discard(ref)
        if self._resource.is_own:
            self._stored_set = EbbingSet()
        self._cache.apply(ref, None)

    def _decode(self, item: msgspec.Raw) -> tuple[Ref, ClusterObject | None]:
        try:
            new = decode(self._resource, item, self._cache.all_annotations)
        except Undecodable as error:
            self._cache.undecodable += 1
            log.warning("ignoring an object that cannot be read", extra={"cause": str(error)})
            ref = ref_of(self._resource, item)
            self._cache.unreadable.add(ref)
            return ref, None
        if self._cache.unreadable:
            self._cache.unreadable.discard(new.ref)
        return new.ref, new
