"""Shelter: Cluster Autoscaler is kept off a half-empty node while scale-downs go on emptying it.

One pod on the node carries the opt-out, so no shelter outlives its pod, whatever becomes of ebb.
"""

from collections.abc import Callable, Iterable, Sequence

from ebb.config.settings import NodeSettings
from ebb.model.cluster import Cluster
from ebb.model.costs import parse_time
from ebb.model.markers import SHELTERED_UNTIL, Fate
from ebb.model.objects import Node, Pod, Workload
from ebb.model.opt_outs import SAFE_TO_EVICT
from ebb.model.ownership import workload_ref
from ebb.model.sizes import size_of
from ebb.nodes.fate import sign_of

ShelterChange = tuple[Pod, float | None]
"""The pod is to shelter its node until then, or with None no longer."""


def carriers(pods: Iterable[Pod]) -> list[Pod]:
    return [it for it in pods if SHELTERED_UNTIL in it.annotations and it.active]


class Shelters:
    def __init__(
        self, cluster: Cluster, settings: NodeSettings, is_steered: Callable[[Workload], bool]
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._is_steered = is_steered
        self._deadlines: dict[str, float] = {}
        """Kept while a node stays underused, so that it is not sheltered again when time is up."""

    def changes(self, now: float) -> list[ShelterChange]:
        """New shelters come first, so that a node is never bare while one moves to another pod."""
        cluster, settings = self._cluster, self._settings
        present = carriers(cluster.pods.values())
        stated = {it.node_name: parse_time(it.annotations[SHELTERED_UNTIL]) or 0 for it in present}
        known, self._deadlines = stated | self._deadlines, {}
        wanted: dict[str, ShelterChange] = {}
        for name, node in cluster.nodes.items():
            share = _share(node, cluster.requested.get(name, (0, 0)))
            if share > settings.shelter_from:
                continue
            pod = self._carrier(node, now) if share > settings.shelter_down_to else None
            if pod or name in known:
                latest = now + settings.shelter_seconds
                until = self._deadlines[name] = min(known.get(name, latest), latest)
                if pod and now < until:
                    wanted[pod.key] = pod, until
        new = [it for it in wanted.values() if SHELTERED_UNTIL not in it[0].annotations]
        return [*new, *((it, None) for it in present if it.key not in wanted)]

    def _carrier(self, node: Node, now: float) -> Pod | None:
        """None if scale-downs cannot bring the node down far enough to be worth the wait."""
        if not node.ready or sign_of(Fate.GOING, self._cluster, node, now):
            return None
        leaving: list[Pod] = []
        staying: list[Pod] = []
        for pod in self._cluster.pods_by_node[node.name].values():
            if pod.active:
                (leaving if self._may_leave(pod) else staying).append(pod)
        if _share(node, size_of(staying)) > self._settings.shelter_down_to:
            return None
        return min(
            (it for it in leaving if SAFE_TO_EVICT not in it.annotations),
            key=lambda it: (SHELTERED_UNTIL not in it.annotations, it.key),
            default=None,
        )

    def _may_leave(self, pod: Pod) -> bool:
        cluster = self._cluster
        owner = cluster.owner_of(pod)
        if owner is None or owner.ref.kind != "ReplicaSet":
            return False
        ref = workload_ref(owner)
        replicas = cluster.workloads.get(ref, owner).replicas
        hpas = cluster.autoscalers_by_target[ref].values()
        return any(replicas > it.min_replicas for it in hpas) and self._is_steered(owner)


def _share(node: Node, requests: Sequence[int]) -> float:
    """As Cluster Autoscaler counts it: the larger of cpu and memory, DaemonSets included."""
    room = node.allocatable
    return max(requests[0] / (room.get("cpu") or 1), requests[1] / (room.get("memory") or 1))
