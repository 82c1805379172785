"""Marking victims, and the expiry of marks, in simulated time."""

import asyncio
import contextlib

import pytest

from ebb.actions.steering.marking import Marking
from ebb.controller.reconcilers.expiry import expire_marks
from ebb.kube.tasks import in_background
from ebb.model.refs import Ref
from ebb.model.settings import Settings
from ebb.model.times import format_time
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
