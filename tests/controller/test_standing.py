"""Which changes give standing mode work, in simulated time."""

import asyncio

import pytest

from ebb.controller.reconcilers.standing import StandingReconciler
from ebb.kube.tasks import in_background
from harness import builders as b
from harness.cases.steering import NODES, web
from harness.memory_cluster import MemoryClient, controller_context

HOUR = 3600


def passes(context):
    [family] = context.metrics.standing_passes.collect()
    return family.samples[0].value


@pytest.mark.parametrize(
    ("change", "has_work"),
    [
        pytest.param(("Node", "a1", "annotations", {"heartbeat": "1"}), False, id="a heartbeat"),
        pytest.param(("Pod", "web-r1-0", "annotations", {"note": "1"}), False, id="a pod's note"),
        pytest.param(("Node", "a1", "labels", {b.ZONE: "b"}), True, id="a node's zone"),
        pytest.param(("Pod", "web-r1-0", "annotations", {b.COST: "9"}), True, id="a pod's cost"),
    ],
)
async def test_only_a_change_that_ebb_reads_ends_its_rest(clock, change, has_work):
    client = MemoryClient(clock, NODES, web())
    async with (
        controller_context(client) as context,
        in_background(StandingReconciler(context).run()),
    ):
        await asyncio.sleep(10)
        at_rest = passes(context)
        client.change(*change)
        await asyncio.sleep(HOUR)
        assert (at_rest > 0, passes(context) > at_rest) == (True, has_work)
