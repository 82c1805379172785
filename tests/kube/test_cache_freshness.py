"""How long a cache may be steered from, in simulated time."""

import asyncio
import contextlib

import pytest

from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import NODE
from ebb.kube.cache import Cache
from ebb.kube.client import ApiError, Page
from ebb.kube.tasks import in_background


@contextlib.asynccontextmanager
async def following(client):
    cache = Cache(client, [NODE])
    await cache.sync()
    async with in_background(cache.follow()):
        yield cache


class Forgetful:
    """Its watches work for 300 s, fail for a while, and then expire. The second list never ends."""

    def __init__(self, clock, outage):
        self.clock, self._outage, self._started = clock, outage, clock.monotonic()
        self.relisting = asyncio.Event()

    async def pages(self, *_):
        if self.clock.monotonic() > self._started:
            self.relisting.set()
            await asyncio.Event().wait()
        yield Page([], "1")

    async def watch(self, *_):
        age = self.clock.monotonic() - self._started
        if 300 <= age < 300 + self._outage:
            raise ClusterError("connection refused")
        yield []
        if age >= 300:
            raise ApiError(410, "too old")
        await asyncio.sleep(10)


@pytest.mark.parametrize(
    ("outage", "listing", "is_recent"),
    [(0, 60, True), (30, 30, True), (0, 130, False), (600, 0, False)],
)
async def test_a_cache_is_recent_for_two_minutes_from_its_last_news(
    clock, outage, listing, is_recent
):
    client = Forgetful(clock, outage)
    async with following(client) as cache:
        await client.relisting.wait()
        await asyncio.sleep(listing)
        assert (cache.current, cache.is_recent) == (False, is_recent)


class Interrupted:
    """Its watches fail for a while, from the tenth second on."""

    def __init__(self, clock, outage):
        self.clock, self._outage, self._started = clock, outage, clock.monotonic()
        self.is_back = asyncio.Event()

    async def pages(self, *_):
        yield Page([], "1")

    async def watch(self, *_):
        age = self.clock.monotonic() - self._started
        if 10 <= age < 10 + self._outage:
            raise ClusterError("connection refused")
        yield []
        if age >= 10:
            self.is_back.set()
        await asyncio.sleep(10)


@pytest.mark.parametrize(
    ("outage", "later", "has_caught_up"), [(0.05, 0, True), (5, 10, False), (5, 12, True)]
)
async def test_after_an_outage_a_cache_gives_the_kubelets_one_sync(
    clock, outage, later, has_caught_up
):
    client = Interrupted(clock, outage)
    async with following(client) as cache:
        await client.is_back.wait()
        await asyncio.sleep(later)
        assert (cache.current, cache.is_complete) == (True, has_caught_up)
