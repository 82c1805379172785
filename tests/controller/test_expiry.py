"""The expiry of marks, in simulated time."""

import asyncio
import contextlib

from ebb.controller.reconcilers.expiry import expire_marks
from ebb.kube.tasks import in_background
from ebb.model.times import format_time
from harness import builders as b
from harness.cases.steering import NODES
from harness.memory_cluster import MemoryClient, controller_context


@contextlib.asynccontextmanager
async def expiring(client):
    async with (
        controller_context(client) as context,
        in_background(expire_marks(context.cache, context.writer, context.metrics)),
    ):
        yield


def victim(name, seconds, cost="-1"):
    notes = {b.COST: cost, b.MANAGED: "-1", b.UNTIL: format_time(b.NOW + seconds)}
    return b.pod(name, "a1", annotations=notes)


async def test_each_mark_is_removed_when_it_expires_and_no_sooner(clock):
    client = MemoryClient(clock, NODES, victim("early", 30), victim("late", 600))
    async with expiring(client):
        for second, left in ((29.5, ["early", "late"]), (31, ["late"]), (601, []), (700, [])):
            await asyncio.sleep(second - clock.elapsed)
            assert list(client.marks()) == left
    assert client.requests == [(30, "PATCH"), (600, "PATCH")]


async def test_expiry_leaves_a_cost_that_someone_else_has_set_since(clock):
    client = MemoryClient(clock, victim("pinned", 30, cost="7"))
    async with expiring(client):
        await asyncio.sleep(31)
    assert client.manifests[0]["metadata"]["annotations"] == {b.COST: "7"}


async def test_a_refused_removal_is_tried_again_after_a_pause(clock):
    client = MemoryClient(clock, victim("stuck", 30))
    client.refuses = True
    async with expiring(client):
        await asyncio.sleep(45)
        client.refuses = False
        await asyncio.sleep(60)
    assert ([at for at, _ in client.requests], client.marks()) == ([30, 41, 52], {})


async def test_no_mark_is_removed_while_the_watch_is_lost(clock):
    client = MemoryClient(clock, victim("early", 30))
    client.watches_are_cut = True
    async with expiring(client):
        await asyncio.sleep(100)
        assert client.requests == []
        client.watches_are_cut = False
        await asyncio.sleep(10)
    assert client.marks() == {}
