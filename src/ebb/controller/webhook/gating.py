"""Puts a scheduling gate on a detached pod's replacement as it is created, and on no other pod."""

from ebb.controller.runtime.context import ControllerContext
from ebb.controller.webhook.review import Creation
from ebb.model.markers import NOMINATION
from ebb.model.moves import Nomination, Surge, detached_pods, surge_of
from ebb.model.objects import Pod
from ebb.model.times import format_time

# The ReplicaSet controller may have seen the surge before this cache has.
_CACHE_SECONDS = 0.5
_GATE_SECONDS = 30


class Gating:
    """The mutating webhook. Each surge gates one pod, so a scale-up beside it is not held."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._served: set[tuple[str, str]] = set()

    async def patch_for(self, new: Creation) -> list[dict[str, object]] | None:
        context = self._context
        await context.cache.within(_CACHE_SECONDS, lambda: bool(self._waiting(new)))
        if not (waiting := self._waiting(new)):
            return None
        pod, surge = max(waiting, key=lambda entry: entry[1].since)
        self._served.add((pod.uid, surge.since))
        until = format_time(context.clock.now() + _GATE_SECONDS)
        gate, mark = {"name": NOMINATION}, Nomination(until, surge.to, pod.name).text
        changes: dict[str, object] = {}
        if new.has_gates:
            changes["/spec/schedulingGates/-"] = gate
        else:
            changes["/spec/schedulingGates"] = [gate]
        if new.has_annotations:
            changes[f"/metadata/annotations/{NOMINATION.replace('/', '~1')}"] = mark
        else:
            changes["/metadata/annotations"] = {NOMINATION: mark}
        return [{"op": "add", "path": path, "value": value} for path, value in changes.items()]

    def _waiting(self, new: Creation) -> list[tuple[Pod, Surge]]:
        cluster = self._context.cache.cluster
        surges = [(pod, surge) for pod in detached_pods(cluster) if (surge := surge_of(pod))]
        self._served &= {(pod.uid, surge.since) for pod, surge in surges}
        replica_set = cluster.workloads.get(new.owner)
        if replica_set is None or len(cluster.active_pods(replica_set)) >= replica_set.replicas:
            return []
        return [
            (pod, surge)
            for pod, surge in surges
            if surge.uid == new.owner_uid
            and surge.to
            and (pod.uid, surge.since) not in self._served
        ]
