"""Which ReplicaSets standing mode must look at again. While nothing changes, it sleeps."""

import asyncio
import contextlib

from msgspec.structs import replace

from ebb.kube.cache import Cache
from ebb.model.markers import RemovalState
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import AutoscalerStatus, EbbingSet, NodeClaim, NodePool
from ebb.model.objects import ClusterObject, Namespace, Node, Pod, PodShape, Workload
from ebb.model.ownership import workload_ref
from ebb.model.refs import Ref
from ebb.steering.related_workloads import related_shapes

# Pods arrive in waves, and one pass after the wave writes less than one for each pod.
_QUIET_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 2
_MAX_SHAPES_TO_TRACE = 100
_EXPIRY_CHECK_SECONDS = 60
_READ = Pod | Workload | Node | Namespace | NodeClaim | NodePool | AutoscalerStatus | EbbingSet


class WorkQueue:
    """The ReplicaSets whose order may have changed, in batches."""

    def __init__(self, cache: Cache) -> None:
        self._cluster = cache.cluster
        self._clock = cache.clock
        self._everything = True
        self._shapes: set[PodShape] = set()
        self._workloads: set[Ref] = set()
        self._timers: dict[Ref, asyncio.TimerHandle] = {}
        self._changed = asyncio.Event()
        self._is_following = False
        self._near_expiry: set[str] = set()
        cache.listeners.append(self._note)

    def start(self) -> None:
        self._is_following = self._everything = True
        self._changed.set()

    def stop(self) -> None:
        self._is_following, self._everything = False, True

    @property
    def is_clean(self) -> bool:
        return not (self._everything or self._shapes or self._workloads)

    def revisit(self, ref: Ref, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if timer := self._timers.get(ref):
            when = min(when, timer.when())
            timer.cancel()
        self._timers[ref] = loop.call_at(when, self._come_due, ref)

    async def next_batch(self) -> list[Ref]:
        while not self._changed.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_EXPIRY_CHECK_SECONDS):
                    await self._changed.wait()
            self._note_expiry()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                while self._changed.is_set():
                    self._changed.clear()
                    await asyncio.sleep(_QUIET_SECONDS)
        self._changed.clear()
        everything, shapes, workloads = self._everything, self._shapes, self._workloads
        self._everything, self._shapes, self._workloads = False, set(), set()

        cluster = self._cluster
        if everything or len(shapes) > _MAX_SHAPES_TO_TRACE:
            return [ref for ref in cluster.pods_by_owner if ref.traits.honours_deletion_costs]
        for shape in {other for own in shapes for other in related_shapes(cluster, own)}:
            workloads |= {
                pod.owner.ref for pod in cluster.pods_by_shape[shape].values() if pod.owner
            }
        # Revisions share a floor and weights, and take their settings from their owner.
        owners = {
            workload_ref(workload) for ref in workloads if (workload := cluster.workloads.get(ref))
        }
        for owner in owners | workloads:
            workloads |= {child.ref for child in cluster.replica_sets_of(owner)}
        return sorted(ref for ref in workloads if ref.traits.honours_deletion_costs)

    def _note_expiry(self) -> None:
        """A node that nears its expiry is the only change to the order that sends no event."""
        cluster, now = self._cluster, self._clock.now()
        nodes = (node for name, node in cluster.nodes.items() if cluster.claim_of(name))
        near = {
            node.name
            for node in nodes
            if removal_evidence(RemovalState.UNWANTED, cluster, node, now)
        }
        if near != self._near_expiry:
            self._near_expiry, self._everything = near, True
            self._changed.set()

    def _come_due(self, ref: Ref) -> None:
        del self._timers[ref]
        self._workloads.add(ref)
        self._changed.set()

    def _note(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not self._is_following or not isinstance(old or new, _READ):
            return
        if isinstance(old, Node) and isinstance(new, Node) and _as_read(old) == _as_read(new):
            return
        for item in (old, new):
            if isinstance(item, Pod):
                self._shapes.add(item.shape)
                self._everything |= item.unschedulable
                if item.owner:
                    self._workloads.add(item.owner.ref)
            elif isinstance(item, Workload):
                self._workloads.add(item.ref)
            elif item is not None:
                self._everything = True
        self._changed.set()


def _as_read(node: Node) -> Node:
    """Leaves out the images, which change at every pull and play no part in the order."""
    return replace(node, images={})
