"""The pods of one workload that others want to evict, in the order in which they may go.

The order comes from marks on the pods, so replicas that answer at the same moment do not each
spend the same spare pod.
"""

from functools import cached_property

from msgspec.structs import replace

from ebb.model.availability import Availability, is_available
from ebb.model.cluster import Cluster
from ebb.model.markers import HOLD, SURGE, RemovalState
from ebb.model.moves import Hold, hold_of
from ebb.model.node_removal import removal_evidence
from ebb.model.objects import Pod
from ebb.model.times import format_micro_time, format_time, parse_time
from ebb.moves.surge.in_flight import is_victim

# Cluster Autoscaler pauses for a quarter of an hour, and a descheduler may run once an hour.
_REMEMBERED_SECONDS = 2 * 3600
# Karpenter asks at least every 10 s, and the descheduler by default every 2 minutes.
_SHORTEST_SILENCE, _LONGEST_SILENCE = 15, 150
# For every replica to have seen a new mark, or an eviction that was admitted just before it.
_SETTLE_SECONDS = 1


def _silence(hold_seconds: float) -> float:
    """After so long without a request, an evictor has paused or given up."""
    return min(max(hold_seconds / 2, _SHORTEST_SILENCE), _LONGEST_SILENCE)


def is_being_asked_for(pod: Pod, now: float, hold_seconds: float) -> bool:
    return now < _asked(pod) + _silence(hold_seconds)


def hold_after_request(pod: Pod, now: float, hold_seconds: float) -> Hold:
    """The time of the last request is only renewed now and then, since each costs a write."""
    hold, asked = hold_of(pod), format_micro_time(now)
    until = format_time(now + _REMEMBERED_SECONDS)
    if hold is None or hold.is_overdue(now):
        return Hold(until, since=asked, asked=asked)
    silent = now - _asked(pod)
    if silent > _LONGEST_SILENCE:
        return replace(hold, until=until, since=asked, asked=asked)
    if silent > _silence(hold_seconds) / 6:
        return replace(hold, until=until, asked=asked)
    return hold


class Queue:
    """Detached pods stand first, and then those that are being asked for, the earliest first."""

    def __init__(
        self, cluster: Cluster, workload: Availability, now: float, hold_seconds: float
    ) -> None:
        self._cluster = cluster
        self._workload = workload
        self._now = now
        self._unlent = [
            pod
            for replica_set in cluster.replica_sets_of(workload.ref)
            for pod in cluster.active_pods(replica_set)
        ]
        asked_for = [pod for pod in self._unlent if is_being_asked_for(pod, now, hold_seconds)]
        self._line = [
            *workload.detached,
            *sorted(asked_for, key=lambda pod: (_since(pod), pod.key)),
        ]
        self._places = {pod.key: place for place, pod in enumerate(self._line)}
        self._victims = [pod for pod in self._unlent if is_victim(pod, now)]
        self._available = {
            pod.key
            for pod in (*workload.detached, *self._unlent)
            if is_available(cluster, pod, now)
        }
        self.head = next(
            (pod for pod in self._line if is_being_asked_for(pod, now, hold_seconds)), None
        )
        """The only pod that has a deadline."""

    def can_spare(self, pod: Pod, floor: int) -> bool:
        """Whether so many pods stay available if it goes, and all that may go before it."""
        if floor < 1:
            return True
        if (ahead := self._ahead_of(pod)) is None:
            return False
        going = {other.key for other in (*ahead, *self._victims, pod)}
        return self._workload.available - len(going & self._available) >= floor

    def _ahead_of(self, pod: Pod) -> list[Pod] | None:
        """None while another replica would not expect this pod to go."""
        if pod.key in self._places:
            is_settled = SURGE in pod.annotations or self._now >= _asked(pod) + _SETTLE_SECONDS
            return self._line[: self._places[pod.key]] if is_settled else None
        if not self._is_foreseen(pod):
            return None
        return [*self._line, *(other for other in self._foreseen if other.key < pod.key)]

    @cached_property
    def _foreseen(self) -> list[Pod]:
        return list(filter(self._is_foreseen, self._unlent))

    def _is_foreseen(self, pod: Pod) -> bool:
        """It has been asked for before, or its node is being drained."""
        node = self._cluster.nodes.get(pod.node_name)
        if node is None or HOLD in pod.annotations or node.cordoned:
            return True
        return bool(removal_evidence(RemovalState.GOING, self._cluster, node, self._now))


def _since(pod: Pod) -> float:
    hold = hold_of(pod)
    return (parse_time(hold.since) or 0) if hold else 0


def _asked(pod: Pod) -> float:
    hold = hold_of(pod)
    return (parse_time(hold.asked) or 0) if hold else 0
