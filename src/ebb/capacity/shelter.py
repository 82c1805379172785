"""Shelter: Cluster Autoscaler is kept off a half-empty node while scale-downs go on emptying it.

One pod on the node carries the opt-out, so no shelter outlives its pod, whatever becomes of ebb.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ebb.capacity.forecast.outlook import outlook_of
from ebb.model.cluster import Cluster
from ebb.model.markers import SHELTERED_UNTIL
from ebb.model.objects import Node, Pod, Workload, size_of
from ebb.model.opt_outs import SAFE_TO_EVICT
from ebb.model.ownership import workload_ref
from ebb.model.times import parse_time
from ebb.moves.view import ClusterView

# ebb writes to one pod this often in one turn. If someone undoes every write, ebb gives up.
_MAX_WRITES = 3

ShelterChange = tuple[Pod, float | None]
"""The pod is to shelter its node until then, or with None no longer."""


def carriers(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if SHELTERED_UNTIL in pod.annotations and pod.active]


@dataclass
class _Turn:
    """It lasts while the node stays underused, so a shelter that has ended does not come back."""

    until: float
    writes: Counter[str] = field(default_factory=Counter)


class Shelters:
    """Decides which pods should carry a shelter, and until when."""

    def __init__(self, is_steered: Callable[[Workload], bool]) -> None:
        self._is_steered = is_steered
        self._turns: dict[str, _Turn] = {}

    def changes(self, view: ClusterView) -> list[ShelterChange]:
        """New shelters come first, so that a node is never bare while one moves to another pod."""
        cluster, now, settings = view.cluster, view.now, view.settings.nodes
        present = carriers(cluster.pods.values())
        latest = now + settings.shelter_seconds
        known, self._turns = self._turns, {}
        for other in present:
            stated = known.setdefault(other.node_name, _Turn(latest))
            stated.until = min(stated.until, parse_time(other.annotations[SHELTERED_UNTIL]) or 0)
        new: list[ShelterChange] = []
        kept = set()
        for name, node in cluster.nodes.items():
            share = _share(node, cluster.requested.get(name, (0, 0)))
            if share > settings.shelter_from:
                continue
            pod = self._carrier(view, node) if share > settings.shelter_down_to else None
            if pod is None and name not in known:
                continue
            turn = self._turns[name] = known.get(name) or _Turn(latest)
            if pod is None or now >= turn.until:
                continue
            if SHELTERED_UNTIL in pod.annotations:
                kept.add(pod.key)
            elif turn.writes[pod.key] < _MAX_WRITES:
                turn.writes[pod.key] += 1
                new.append((pod, turn.until))
        return [*new, *((pod, None) for pod in present if pod.key not in kept)]

    def _carrier(self, view: ClusterView, node: Node) -> Pod | None:
        """None if the node is blocked or going, or if scale-downs cannot empty it far enough."""
        if not node.ready or node.cordoned or any(view.checks.node_blockers(node)):
            return None
        leaving: list[Pod] = []
        staying: list[Pod] = []
        for pod in view.cluster.pods_by_node[node.name].values():
            if pod.active:
                if pod.annotations and any(
                    view.checks.lasting_blockers(pod, may_be_scaled_away=True)
                ):
                    return None
                (leaving if self._may_leave(view.cluster, pod) else staying).append(pod)
        if _share(node, size_of(staying)) > view.settings.nodes.shelter_down_to:
            return None
        return min(
            (pod for pod in leaving if SAFE_TO_EVICT not in pod.annotations),
            key=lambda pod: (SHELTERED_UNTIL not in pod.annotations, pod.key),
            default=None,
        )

    def _may_leave(self, cluster: Cluster, pod: Pod) -> bool:
        owner = cluster.owner_of(pod)
        if owner is None or not owner.ref.traits.honours_deletion_costs:
            return False
        return outlook_of(cluster, workload_ref(owner)).surplus > 0 and self._is_steered(owner)


def _share(node: Node, requests: Sequence[int]) -> float:
    """As Cluster Autoscaler counts it: the larger of cpu and memory, DaemonSets included."""
    room = node.allocatable
    return max(requests[0] / (room.get("cpu") or 1), requests[1] / (room.get("memory") or 1))
