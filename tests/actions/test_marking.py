"""Marking victims, in simulated time."""

import asyncio
import contextlib

import pytest

from ebb.actions.steering.marking import Marking
from ebb.model.refs import Ref
from ebb.model.settings import Settings
from harness import builders as b
from harness.cases.steering import NODES, web
from harness.memory_cluster import MemoryClient, controller_context

SHARING = [
    b.nodes("a1 b1"),
    *(
        b.workload(name, "a1 b1", labels={"tier": "x"}, spreads=[b.spread({"tier": "x"})])
        for name in ("shop", "blog")
    ),
]


class Steering:
    def __init__(self, context):
        self.context = context
        self.marking = Marking(context.cache, context.writer, context.options.config)

    def choose(self, name, replicas):
        replica_set = self.context.cache.cluster.get(Ref("ReplicaSet", "default", f"{name}-r1"))
        return self.marking.choose(replica_set, replicas)

    async def mark(self, name, replicas, **options):
        await self.marking.mark(step := self.choose(name, replicas), **options)
        return step


@contextlib.asynccontextmanager
async def steering(client, **settings):
    async with controller_context(client, Settings(**settings)) as context:
        yield Steering(context)


async def test_only_victims_are_marked_and_for_the_configured_time(clock):
    client = MemoryClient(clock, NODES, web())
    async with steering(client, mark_seconds=45) as ebb:
        await asyncio.sleep(100)
        step = await ebb.mark("web", 9)
    assert client.marks() == {chosen.pod.name: 145 for chosen in step.choice.victims}
    assert len(client.requests) == 3


@pytest.mark.parametrize(
    ("later", "writes", "until"),
    [
        pytest.param(25, 3, 30, id="a mark with life left is kept"),
        pytest.param(27, 6, 57, id="one about to expire is renewed"),
    ],
)
async def test_a_repeated_review(clock, later, writes, until):
    client = MemoryClient(clock, NODES, web())
    async with steering(client) as ebb:
        await ebb.mark("web", 9)
        first = client.marks()
        await asyncio.sleep(later)
        await ebb.mark("web", 9)
    assert (client.marks(), len(client.requests)) == (dict.fromkeys(first, until), writes)


async def test_marking_waits_for_its_own_watch_and_then_for_the_controllers(clock):
    client = MemoryClient(clock, NODES, web())
    client.watch_delay = 2
    async with steering(client, settle_seconds=0.5) as ebb:
        step = await ebb.mark("web", 9)
        assert clock.elapsed == pytest.approx(2)
        for _ in range(2):
            await ebb.marking.settle(step.replica_set)
            assert clock.elapsed == pytest.approx(2.5)


async def test_writes_beyond_the_burst_keep_to_the_cap(clock):
    client = MemoryClient(clock, NODES, web())
    async with steering(client, write_burst=2, writes_per_second=0.5) as ebb:
        await ebb.mark("web", 7)
    assert [at for at, _ in client.requests] == pytest.approx([0, 0, 2, 4, 6], abs=0.01)


@pytest.mark.parametrize("is_written", [False, True], ids=["reserved", "marked"])
@pytest.mark.parametrize(("later", "counts_as_gone"), [(29, True), (31, False)])
async def test_anothers_victim_counts_as_gone_until_it_expires(
    clock, is_written, later, counts_as_gone
):
    async with steering(MemoryClient(clock, SHARING)) as ebb:
        first = await ebb.mark("shop", 1) if is_written else ebb.choose("shop", 1)
        await asyncio.sleep(later)
        second = ebb.choose("blog", 1)
    zones = {b.nodes_of(step.choice.victims) for step in (first, second)}
    assert (len(zones) == 2) == counts_as_gone
