"""One evicting run at a time, and each begins by clearing up after the one before."""

import asyncio
from collections.abc import Callable

from ebb.actions.disruption.mover import Mover, by_replica_set
from ebb.actions.disruption.waiting import WATCH_SECONDS
from ebb.actions.writers.nodes import change_node
from ebb.actions.writers.placeholders import Placeholders
from ebb.capacity.replacement.ordering import swap_jobs
from ebb.errors import LeftUndone
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.kube.lease import Lease
from ebb.kube.tasks import all_of
from ebb.model.markers import EMPTIED, SURGE
from ebb.model.moves import surge_of
from ebb.model.objects import Pod
from ebb.model.reasons import counted
from ebb.model.times import format_time
from ebb.moves.leftover_taints import Leftover, leftovers
from ebb.moves.surge.steps import Action, Situation
from ebb.scheduling.profile import Schedulers

_MAX_ROUNDS = 3
_STARTING_SECONDS = 60
CUT_SHORT = "the work on it was cut short"


class DrainInProgress(LeftUndone):
    """Another ebb holds the drain Lease."""


async def acquire_lease(lease: Lease, waiting: Callable[[str], None], queues: bool = False) -> None:
    """Waits for a dead holder's lease to lapse, and for a live one only if it `queues`."""
    renewals, has_said = lease.renewals_seen, False
    while not await lease.try_to_take():
        if lease.renewals_seen > renewals and has_said and not queues:
            raise DrainInProgress(
                f"another ebb ({lease.holder}) is evicting pods. Try again when it is done."
            )
        if not has_said:
            waiting(f"Waiting to see whether the last run ({lease.holder}) is still alive")
            renewals, has_said = lease.renewals_seen, True
        await asyncio.sleep(lease.retry_seconds / 4)


async def clear_up(
    client: Client, cache: Cache, schedulers: Schedulers, say: Callable[[str], None]
) -> None:
    """After a run that was killed. Call it with the Lease held."""
    await _end_abandoned_moves(client, cache, say)
    await end_abandoned_orders(client, cache, say)
    for _ in range(_MAX_ROUNDS):
        found = leftovers(cache.cluster, client.clock.now(), schedulers)
        await remove_leftovers(client, cache, found, say)


async def end_abandoned_orders(client: Client, cache: Cache, say: Callable[[str], None]) -> None:
    """Call it with the Lease held. For a user without the rights, each Job's deadline does it."""
    jobs = swap_jobs(cache.cluster)
    if jobs and (placeholders := await Placeholders.if_allowed(client, cache)):
        say(f"Ending {counted(len(jobs), 'order')} for a node, which an earlier run made")
        await all_of(map(placeholders.release, jobs))
        await cache.within(WATCH_SECONDS, lambda: not swap_jobs(cache.cluster))


async def _end_abandoned_moves(client: Client, cache: Cache, say: Callable[[str], None]) -> None:
    """An evacuation is its controller's, so it is ended only if that should have happened."""
    mover = Mover(client, cache)

    async def end_in_turn(pods: list[Pod]) -> None:
        for pod in pods:
            surge = surge_of(pod)
            if surge and not surge.is_evacuation:
                say(f"Ending the move of {pod.key}, which an earlier run began")
                step = await mover.end(pod, Situation(ending=CUT_SHORT), _STARTING_SECONDS)
            elif mover.decide(pod, Situation()).action is not Action.WAIT:
                step = await mover.advance(pod, Situation())
            else:
                continue
            if step.action is Action.FINISH:
                say(f"Evicted {pod.key} from {pod.node_name}; its replacement is available")
            elif step.action is Action.UNDO:
                say(f"Rolled back the surge of {pod.key}: {step.why}")

    detached = (pod for pod in cache.cluster.pods_by_mark[SURGE].values() if pod.active)
    await all_of(map(end_in_turn, by_replica_set(detached)))


async def remove_leftovers(
    client: Client, cache: Cache, found: list[Leftover], say: Callable[[str], None]
) -> None:
    for node, lift, is_emptied, why, _ in found:
        mark = (
            node.annotations.get(EMPTIED, format_time(client.clock.now())) if is_emptied else None
        )
        await change_node(client, node, dict.fromkeys(lift), mark, only_if_as_seen=True)
        if lift:
            say(f"Lifted the taint from {node.name}: {why}")
    nodes = cache.cluster.nodes
    await cache.within(
        WATCH_SECONDS,
        lambda: all(nodes.get(leftover.node.name) != leftover.node for leftover in found),
    )
