"""Removes everything that ebb wrote, and nothing else."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from ebb.actions.disruption.mover import Mover, by_replica_set
from ebb.actions.disruption.recovery import CUT_SHORT, DrainInProgress, acquire_lease
from ebb.actions.writers import nominations, registration
from ebb.actions.writers.deletion_costs import CostWriter, CostWrites
from ebb.actions.writers.nodes import annotate_node, change_node
from ebb.actions.writers.placeholders import OWN_NAMESPACE, delete_job
from ebb.actions.writers.pod_metadata import change_mark
from ebb.actions.writers.shelters import change_shelter
from ebb.errors import EbbError, LeftUndone
from ebb.inputs.decoding.resources import (
    DEPLOYMENT,
    JOB,
    LEASE,
    MUTATING_WEBHOOKS,
    NAMESPACE,
    NODE,
    POD,
    PRIORITY_CLASS,
    REPLICA_SET,
    SECRET,
    STATE,
    WEBHOOKS,
    WORKLOADS,
)
from ebb.kube.cache import Cache
from ebb.kube.client import Client, Forbidden
from ebb.kube.lease import DRAIN_LEASE, LEADER_LEASE, Lease
from ebb.kube.state_namespace import is_state_namespace_stated
from ebb.kube.tasks import all_of, in_background
from ebb.model.deletion_cost import has_trace_of_ebb
from ebb.model.markers import (
    DRAINING_TAINT,
    EMPTIED,
    EVICTING,
    FAILED_MOVES,
    HOLD,
    KEEP_OFF_TAINT,
    MOVE_MARKS,
    NOMINATION,
    OWN_TAINTS,
    PLACEHOLDER_NAMESPACES,
    SHELTERED_UNTIL,
    SURGE,
    UPGRADE,
)
from ebb.model.moves import detached_pods, surge_of
from ebb.model.objects import Pod
from ebb.model.reasons import counted
from ebb.model.refs import Ref
from ebb.model.settings import Settings
from ebb.model.workload_kinds import traits_of
from ebb.moves.surge.steps import Situation
from ebb.report.record import DAYS_KEY

_OBJECTS = (
    (STATE, STATE.only_name),
    (SECRET, SECRET.only_name),
    (LEASE, LEADER_LEASE),
    (LEASE, DRAIN_LEASE),
)


async def is_installed(client: Client, namespace: str) -> bool:
    """Whether the chart's Deployment is there, and is not being deleted."""
    found = await client.find(DEPLOYMENT.path(namespace, "kube-ebb"))
    return found is not None and "deletionTimestamp" not in found["metadata"]


@dataclass
class Cleanup:
    """One run of `ebb cleanup`, and what it found."""

    client: Client
    dry_run: bool
    say: Callable[[str], None]
    pods: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    webhooks: list[str] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)
    failures: list[EbbError] = field(default_factory=list)

    async def run(self, namespace: str | None) -> None:
        """With a namespace, only the pods in it. One part's failure does not stop the others."""
        surging = [resource for resource in WORKLOADS if traits_of(resource.kind).can_surge]
        cache = Cache(self.client, [POD], [*surging, REPLICA_SET], namespace or "")
        await cache.sync()
        moves = partial(self._moves, cache)
        parts: list[Callable[[], Awaitable[None]]] = [moves]
        if not namespace:
            parts = [self._webhook, moves, self._nodes, self._orders, self._objects]
        for part in parts:
            try:
                await part()
            except EbbError as error:
                self.failures.append(error)
        await self._pods(cache)

    async def _webhook(self) -> None:
        if await registration.remove_own(self.client, WEBHOOKS, self.dry_run):
            self.webhooks.append(registration.NAME)
        if await registration.remove_own(self.client, MUTATING_WEBHOOKS, self.dry_run):
            self.webhooks.append(f"{registration.NAME} (mutating)")

    async def _nodes(self) -> None:
        cache = Cache(self.client, [NODE])
        await cache.sync()
        nodes = [
            node
            for _, node in sorted(cache.cluster.nodes.items())
            if node.annotations.keys() & {EMPTIED, UPGRADE} or any(map(node.taint, OWN_TAINTS))
        ]
        async with AsyncExitStack() as stack:
            is_draining = any(
                node.taint(DRAINING_TAINT) or node.taint(KEEP_OFF_TAINT) for node in nodes
            )
            if is_draining:
                await self._hold_drain_lease(stack)
            for node in nodes:
                if not self.dry_run:
                    await change_node(self.client, node, dict.fromkeys(OWN_TAINTS), emptied=None)
                    if UPGRADE in node.annotations:
                        await annotate_node(self.client, node, UPGRADE, None)
                self.nodes.append(node.name)

    async def _objects(self) -> None:
        is_busy = DrainInProgress in map(type, self.failures)
        namespaces = await self._state_namespaces()
        for namespace, (resource, name) in product(namespaces, _OBJECTS):
            path = resource.path(namespace, name)
            found = None if is_busy and name == DRAIN_LEASE else await self.client.find(path)
            if found and registration.is_ebbs(found):
                if DAYS_KEY in found.get("data", {}):
                    self.say("The record of `ebb status --since` goes too, with its baseline.")
                if not self.dry_run:
                    await self.client.delete(path, uid=found["metadata"]["uid"])
                self.objects.append(f"{resource.kind}/{namespace}/{name}")

    async def _orders(self) -> None:
        """Helm deletes the chart's namespace, so the hook has no rights there."""
        with suppress(Forbidden):
            for namespace in PLACEHOLDER_NAMESPACES:
                for job in (await self.client.get(JOB.path(namespace)))["items"]:
                    if registration.is_ebbs(job):
                        ref = Ref(JOB.kind, namespace, job["metadata"]["name"])
                        if not self.dry_run:
                            await delete_job(self.client, ref)
                        self.objects.append(str(ref))
            for resource in (PRIORITY_CLASS, NAMESPACE):
                path = resource.path(OWN_NAMESPACE, OWN_NAMESPACE)
                found = await self.client.find(path)
                if (
                    found
                    and registration.is_ebbs(found)
                    and "deletionTimestamp" not in found["metadata"]
                ):
                    if not self.dry_run:
                        await self.client.delete(path, uid=found["metadata"]["uid"])
                    self.objects.append(f"{resource.kind}/{OWN_NAMESPACE}")

    async def _state_namespaces(self) -> list[str]:
        """After an uninstall, no Deployment says where the state is."""
        namespaces = {self.client.connection.state_namespace}
        if not is_state_namespace_stated():
            for resource, name in _OBJECTS:
                if resource is not SECRET:
                    found = await self.client.find_everywhere(resource, name)
                    namespaces |= {item["metadata"]["namespace"] for item in found}
        return sorted(namespaces)

    async def _hold_drain_lease(self, stack: AsyncExitStack) -> None:
        """What a run that is still alive has written is its own to undo."""
        if not self.dry_run:
            lease = Lease(self.client, DRAIN_LEASE, Settings().lease_seconds)
            await acquire_lease(lease, self.say)
            await stack.enter_async_context(lease.held())

    async def _moves(self, cache: Cache) -> None:
        marked = cache.cluster.pods_by_mark
        found = [key for mark in MOVE_MARKS for key in marked[mark]]
        if self.dry_run or not found:
            self.pods += found
            return
        mover, situation = Mover(self.client, cache), Situation(ending=CUT_SHORT)

        async def end_in_turn(pods: list[Pod]) -> None:
            for pod in pods:
                with self._noting_failure(pod):
                    await mover.end(pod, situation)

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(in_background(cache.follow()))
            surges = map(surge_of, detached_pods(cache.cluster))
            if any(surge and not surge.is_evacuation for surge in surges):
                await self._hold_drain_lease(stack)
            self.pods += found
            await all_of(map(end_in_turn, by_replica_set(marked[SURGE].values())))
            for pod in list(marked[NOMINATION].values()):
                with self._noting_failure(pod):
                    await nominations.release(self.client, pod, None)
            for mark in (HOLD, FAILED_MOVES, EVICTING):
                for pod in list(marked[mark].values()):
                    with self._noting_failure(pod):
                        await change_mark(self.client, pod, mark, None)

    @contextmanager
    def _noting_failure(self, pod: Pod) -> Iterator[None]:
        try:
            yield
        except EbbError as error:
            self.failures.append(error)
            self.pods = [key for key in self.pods if key != pod.key]

    async def _pods(self, cache: Cache) -> None:
        marked = [pod for pod in cache.cluster.pods.values() if has_trace_of_ebb(pod)]
        writes = CostWrites([(pod, None) for pod in marked])
        if not self.dry_run:
            await CostWriter(self.client, Settings()).write(writes)
        cleaned = {pod.key for pod in (marked if self.dry_run else writes.written)}
        for pod in [
            pod for pod in cache.cluster.pods.values() if SHELTERED_UNTIL in pod.annotations
        ]:
            try:
                if self.dry_run or await change_shelter(self.client, pod, None):
                    cleaned.add(pod.key)
            except EbbError as error:
                self.failures.append(error)
        self.pods = sorted({*self.pods, *cleaned})
        self.failures += writes.failures
        if writes.overtaken:
            pods = counted(len(writes.overtaken), "pod")
            self.failures.append(
                LeftUndone(f"{pods} changed meanwhile. Stop `ebb run`, and repeat.")
            )
