"""One steered scale-down, with nothing installed in the cluster."""

import asyncio
import contextlib

from ebb.actions.gathering import Gatherer
from ebb.actions.steering.marking import MarkedScaleDown, Marking
from ebb.actions.writers.deletion_costs import CostWriter, CostWrites, as_written
from ebb.errors import ClusterError, InputError, LeftUndone
from ebb.inputs.decoding.resources import BY_KIND, POD
from ebb.inputs.files.config import Config
from ebb.kube.cache import Cache
from ebb.kube.client import MERGE_PATCH, Client
from ebb.kube.tasks import in_background
from ebb.model.cluster import Cluster
from ebb.model.markers import ENABLED
from ebb.model.objects import Workload
from ebb.model.ownership import opt_in
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.refs import Ref
from ebb.steering.explanation import Explanation, explain
from ebb.steering.facts import NO_FACTS
from ebb.steering.replica_sets import not_found, replica_set_for

_WATCH_SECONDS = 15


async def steered_scale(
    client: Client,
    cache: Cache,
    config: Config,
    ref: Ref,
    replicas: int,
    dry_run: bool,
    asks_pods: bool = False,
) -> tuple[Explanation, LeftUndone | None]:
    """Returns the choice, and an error if other pods went. A pod that stays loses its mark."""
    cluster = cache.cluster
    replica_set = replica_set_for(cluster, ref)
    target = _target(cluster, ref, replica_set)
    writer = CostWriter(client, config.settings)
    marking = Marking(cache, writer, config)
    facts = NO_FACTS
    if 0 < replicas < len(cluster.active_pods(replica_set)):
        facts = await Gatherer.for_cli(client, config, asks_pods).gather(cluster, replica_set)
    step = marking.choose(replica_set, replicas, facts=facts)
    explanation = explain(cluster, replica_set, replicas, step.chooser, step.choice)

    async def set_replicas(**query: str) -> None:
        path = BY_KIND[ref.kind].path(ref.namespace, ref.name, "scale")
        change = {"metadata": {"uid": target.uid}, "spec": {"replicas": replicas}}
        await client.request("PATCH", path, change, MERGE_PATCH, query)

    # A refusal should come before any pod is touched.
    await set_replicas(dryRun="All")
    await client.require([("watch", POD), ("get", POD), ("patch", POD)], ref.namespace)
    if dry_run:
        explanation.warnings.append(Reason(Code.DRY_RUN, "nothing was changed"))
        return explanation, None
    async with in_background(cache.follow()):
        try:
            await _mark(marking, step, config)
            await set_replicas()
            await cache.within(
                _WATCH_SECONDS, lambda: len(cluster.active_pods(replica_set)) <= replicas
            )
            return explanation, _shortfall(cluster, step)
        finally:
            await _unmark(cluster, writer, step)


def _target(cluster: Cluster, ref: Ref, replica_set: Workload) -> Workload:
    if ref.kind == "ReplicaSet" and replica_set.owner:
        owner = replica_set.owner.ref
        raise InputError(
            f"{ref} belongs to {owner}, which would scale it back. Scale that instead."
        )
    if opt_in(cluster, replica_set) is False:
        raise InputError(f'{ref} has opted out with {ENABLED}: "false". Use kubectl scale.')
    if ref not in cluster.workloads:
        raise not_found(cluster, ref)
    return cluster.workloads[ref]


async def _mark(marking: Marking, step: MarkedScaleDown, config: Config) -> None:
    writes_per_second = min(50, config.settings.writes_per_second)
    timeout_seconds = _WATCH_SECONDS + len(step.writes.changes) / writes_per_second
    try:
        async with asyncio.timeout(timeout_seconds):
            await marking.mark(step)
    except TimeoutError as error:
        raise ClusterError("the marks did not show in time, so nothing was scaled") from error
    if step.writes.failures:
        raise ClusterError(
            f"cannot mark the victims, so nothing was scaled: {step.writes.failures[0]}"
        )
    if step.writes.overtaken:
        names = listed([pod.name for pod in step.writes.overtaken])
        raise LeftUndone(f"someone else just changed the cost of {names}. Nothing was scaled.")
    await marking.settle(step.replica_set)


def _shortfall(cluster: Cluster, step: MarkedScaleDown) -> LeftUndone | None:
    alive = {pod.uid for pod in cluster.active_pods(step.replica_set)}
    spared = [pod.name for pod, _ in step.choice.victims if pod.uid in alive]
    if not spared:
        return None
    return LeftUndone(
        f"the replica count was set, but {counted(len(spared), 'chosen pod')} did not go: "
        f"{listed(spared)}. Something else, such as an HPA, may be scaling this workload too."
    )


async def _unmark(cluster: Cluster, writer: CostWriter, step: MarkedScaleDown) -> None:
    """Removes unused marks, also those not yet in the cache: no controller may be running."""
    alive = {pod.uid for pod in cluster.active_pods(step.replica_set)}
    marked = [
        as_written(pod, mark) for pod, mark in step.writes.changes if mark and pod.uid in alive
    ]
    if marked and len(step.writes.written) < len(step.writes.changes):
        # The API server may still store a write that was interrupted.
        await asyncio.sleep(0.3)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_WATCH_SECONDS):
            await writer.write(CostWrites([(pod, None) for pod in marked]))
