"""When the loops that evict act, and when they back off, in simulated time."""

import asyncio
import json
import logging
from itertools import pairwise

import pytest

from ebb.actions.disruption.result import DisruptionResult
from ebb.capacity.pacer import Pacer
from ebb.controller.reconcilers.disruption import DisruptionLoops
from ebb.controller.reconcilers.ebbing import EbbingReconciler
from ebb.kube.tasks import in_background
from ebb.model.reasons import Code, Reason
from ebb.model.settings import LoopSettings, Settings
from ebb.model.times import format_time
from harness import builders as b
from harness.cases.drains import KEEP, skewed
from harness.cases.random_plan import DRAIN
from harness.memory_cluster import MemoryClient, controller_context

DAY = 86400
REMOVABLE = [b.node("n1"), b.node("n2", annotations=KEEP), b.workload("x", "n1")]
DONE = DisruptionResult()
TIMED_OUT = DisruptionResult(stopped=Reason(Code.TIMEOUT, "time ran out"))
GAVE_UP = DisruptionResult(given_up={"n1": []})
PAUSED = DisruptionResult(stopped=Reason(Code.PAUSED, "paused"))


async def run_loops(client, seconds, loops=DisruptionLoops, flag="consolidates", **settings):
    settings = Settings(loops=LoopSettings(headroom=0, min_per_zone=0, **settings))
    options = {flag: True, "all_workloads": True, "dry_run": True}
    pacer = Pacer(settings.loops)
    async with (
        controller_context(client, settings, **options) as context,
        in_background(EbbingReconciler(context, pacer).run()),
        in_background(loops(context, pacer).run()),
    ):
        await asyncio.sleep(seconds)


def waits(client):
    """The back-off between passes. Each pass begins by reading the cool-downs."""
    interval = LoopSettings().interval_seconds
    return [round(later - at - interval) for (at, _), (later, _) in pairwise(client.requests)]


@pytest.fixture
def dry_runs(clock, caplog):
    """The simulated second of each time that a loop would have acted."""
    seconds = []

    def note(record):
        seconds.extend([round(clock.elapsed)] * record.getMessage().startswith("dry run"))
        return True

    caplog.set_level(logging.INFO)
    caplog.handler.addFilter(note)
    yield seconds
    caplog.handler.removeFilter(note)


async def test_each_failure_doubles_the_back_off(clock):
    client = MemoryClient(clock, REMOVABLE)
    client.refuses = True
    await run_loops(client, 2400)
    assert waits(client) == [300, 600, 1200]


async def test_the_back_off_is_at_most_a_day(clock, caplog):
    client = MemoryClient(clock, REMOVABLE)
    client.refuses = True
    await run_loops(client, 61, back_off_seconds=2 * DAY)
    assert [record.seconds for record in caplog.records if record.msg == "backing off"] == [DAY]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        pytest.param([TIMED_OUT, GAVE_UP], [10, 20], id="a stop and a node given up both count"),
        pytest.param([TIMED_OUT, DONE, TIMED_OUT], [10, 0, 10], id="a success starts anew"),
        pytest.param([TIMED_OUT, None, TIMED_OUT], [10, 0, 20], id="an idle pass does not"),
        pytest.param([TIMED_OUT, PAUSED, TIMED_OUT], [10, 0, 20], id="a pause is neither"),
        pytest.param([KeyError(), DONE], [10, 0], id="a bug does not end the loop"),
    ],
)
async def test_what_counts_as_a_failure(clock, results, expected):
    coming = iter(results)

    class Scripted(DisruptionLoops):
        async def _consolidate(self):
            if isinstance(result := next(coming, None), Exception):
                raise result
            return result

    client = MemoryClient(clock)
    await run_loops(client, 300, Scripted, back_off_seconds=10)
    assert waits(client)[: len(results)] == expected


@pytest.mark.parametrize(
    ("flag", "parts", "first"),
    [
        pytest.param("consolidates", REMOVABLE, 120, id="a drain pays for a minute"),
        pytest.param("rebalances", skewed(), 180, id="a rule stays broken for two"),
    ],
)
async def test_a_loop_acts_only_on_what_has_lasted(clock, dry_runs, flag, parts, first):
    await run_loops(MemoryClient(clock, parts), first + 1, flag=flag)
    assert dry_runs == [first]


async def test_a_stored_cool_down_is_waited_out(clock, dry_runs):
    evicted = json.dumps({"Deployment/default/x": format_time(b.NOW - 100)})
    state = b.thing("v1", "ConfigMap", "kube-ebb", "kube-system", data={"evicted": evicted})
    await run_loops(MemoryClient(clock, REMOVABLE, state), 541, removable_seconds=0)
    assert dry_runs == [540]


@pytest.mark.parametrize(
    ("flag", "parts"), [("consolidates", REMOVABLE), ("rebalances", skewed())], ids=["drain", "fix"]
)
async def test_a_paused_loop_makes_no_pass(clock, dry_runs, flag, parts):
    paused = b.namespace("kube-system", annotations={"kube-ebb.io/paused": "true"})
    client = MemoryClient(clock, parts, paused)
    await run_loops(client, 3600, flag=flag)
    assert (dry_runs, client.requests) == ([], [])


@pytest.mark.parametrize(
    ("lasts", "drains"),
    [pytest.param(3600, [60], id="it stays"), pytest.param(70, [], id="it is about to lapse")],
)
async def test_a_drain_that_needs_an_emptied_nodes_taint(clock, dry_runs, lasts, drains):
    """Without its taint, n1 is an empty domain of the spread, and n3 can take no more pods."""
    taint = DRAIN | {"value": str(int(b.NOW) + lasts)}
    emptied = b.node("n1", taints=[taint], annotations={"kube-ebb.io/emptied": b.OLD})
    rule = b.spread("web", b.HOST, nodeTaintsPolicy="Honor")
    web = b.workload("web", "n2 n3 n3", spreads=[rule])
    client = MemoryClient(clock, emptied, b.node("n2"), b.node("n3", annotations=KEEP), web)
    await run_loops(client, 61, removable_seconds=0)
    assert dry_runs == drains
