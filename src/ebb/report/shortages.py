"""For how long a workload has too few Ready pods after a disruption."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod
from ebb.model.refs import Ref


class Shortage(NamedTuple):
    """A stretch of time in which a workload was short."""

    workload: str
    cause: str
    start: float
    end: float


@dataclass
class _Open:
    cause: str
    needed: int
    since: float


class Shortages:
    """A workload is short until it is back at the Ready pods that it had, or at its replicas.

    So neither a scale-up nor a pod that was broken before makes a shortage longer. If disruptions
    overlap, the time goes to the first. No change looks at other pods than its own.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ready: Counter[Ref] = Counter()
        self._open: dict[Ref, _Open] = {}
        self._ended: list[Shortage] = []
        for pod in cluster.pods.values():
            self.count(pod, +1)

    def count(self, pod: Pod, sign: int) -> None:
        if pod.ready and pod.active and pod.owner:
            self._ready[pod.owner.ref] += sign
            if not self._ready[pod.owner.ref]:
                del self._ready[pod.owner.ref]

    def note_loss(self, workload: Ref, cause: str, now: float) -> None:
        """It has just lost a Ready pod, which `count` has been told of."""
        self._need(workload, cause, self._ready_pods(workload) + 1, now)

    def check(self, workload: Ref, now: float) -> None:
        """Call it when the workload or one of its pods has changed."""
        if (short := self._open.get(workload)) is None:
            return
        short.needed = min(short.needed, self._replicas(workload))
        if self._ready_pods(workload) >= short.needed:
            del self._open[workload]
            self._ended.append(Shortage(str(workload), short.cause, short.since, now))

    def take(self, now: float) -> list[Shortage]:
        """All the time short since the last call."""
        taken, self._ended = self._ended, []
        for workload, short in self._open.items():
            taken.append(Shortage(str(workload), short.cause, short.since, now))
            short.since = now
        return taken

    def still_open(self) -> dict[str, tuple[str, int]]:
        return {str(ref): (short.cause, short.needed) for ref, short in self._open.items()}

    def adopt(self, others: Mapping[str, tuple[str, int]], now: float) -> None:
        """Goes on with those that began before this replica did."""
        for name, (cause, needed) in others.items():
            if len(parts := name.split("/")) == len(Ref._fields):
                self._need(Ref(*parts), cause, needed, now)

    def _need(self, workload: Ref, cause: str, pods: int, now: float) -> None:
        needed = min(pods, self._replicas(workload))
        if self._ready_pods(workload) < needed:
            short = self._open.setdefault(workload, _Open(cause, needed, now))
            short.needed = max(short.needed, needed)

    def _replicas(self, ref: Ref) -> int:
        """0 for a kind that does not say how many pods it wants, so it is never short."""
        workload = self._cluster.workloads.get(ref)
        return workload.replicas if workload and ref.traits.has_replicas else 0

    def _ready_pods(self, workload: Ref) -> int:
        """A detached pod still serves, and its workload owns it directly."""
        owners = [workload, *(each.ref for each in self._cluster.replica_sets_of(workload))]
        return sum(self._ready[owner] for owner in owners)
