"""Turns the changes that one replica sees into spans of time, disruptions and node changes."""

from collections import deque
from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.markers import VICTIM_UNTIL
from ebb.model.moves import surge_of
from ebb.model.objects import ClusterObject, Node, Pod, Workload
from ebb.model.ownership import workload_of
from ebb.model.refs import Ref
from ebb.model.times import parse_time
from ebb.report.causes import (
    Cause,
    NodeChange,
    cause_of,
    cause_of_surge,
    is_on_lost_node,
    removal_of,
)
from ebb.report.fleet import Fleet, digest
from ebb.report.shortages import Shortage, Shortages
from ebb.report.units import Requests

SPAN_SECONDS = 5
# A span this long means that the process was frozen, or that the clock has jumped.
_LONGEST_SPAN_SECONDS = 30
# What cannot be written waits up to these limits. The oldest then goes, and shows as a gap.
_MOST_SPANS, _MOST_EVENTS = 1000, 200_000


class Span(NamedTuple):
    """A few seconds in which the cache was current, and the nodes' cost did not change."""

    start: float
    end: float
    fleet: Fleet
    cpus: float
    gibibytes: float
    """Both are means over the span."""
    shortages: list[Shortage]


class Event(NamedTuple):
    """A disruption or a node change. Every replica gives it the same `key`."""

    key: str
    at: float
    what: Cause | NodeChange
    workload: str = ""


class Observer:
    """Whoever writes the `spans` and `events` to the record takes them away."""

    def __init__(self, cluster: Cluster, now: float) -> None:
        self._cluster = cluster
        self._began = now
        self.requests = Requests(cluster)
        self.shortages = Shortages(cluster)
        self.spans: deque[Span] = deque(maxlen=_MOST_SPANS)
        self.events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self.fleet: Fleet | None = None
        """Set it anew when `nodes_have_changed`. It then holds from that change on."""
        self.nodes_have_changed = True
        self.span_start: float | None = None
        self._summed_until = now
        self._cpu_seconds = self._gib_seconds = 0.0
        self._given_back: dict[str, tuple[Cause, float]] = {}

    def end_span(self, now: float, goes_on: bool = True) -> None:
        """Unless it `goes_on`, the time until the next call is not observed."""
        self._sum_requests(now)
        start, shortages = self.span_start, self.shortages.take(now)
        if start is not None and self.fleet and 0 < now - start < _LONGEST_SPAN_SECONDS:
            means = self._cpu_seconds / (now - start), self._gib_seconds / (now - start)
            self.spans.append(Span(start, now, self.fleet, *means, shortages))
        self.span_start = now if goes_on else None
        self._cpu_seconds = self._gib_seconds = 0
        self._given_back = {uid: each for uid, each in self._given_back.items() if each[1] > now}

    def note(self, old: ClusterObject | None, new: ClusterObject | None, now: float) -> None:
        """The cluster has `new` already."""
        item = new or old
        if isinstance(item, Workload):
            self.shortages.check(item.ref, now)
        elif isinstance(old, Pod | Node) and isinstance(new, Pod | Node) and old.uid != new.uid:
            # A relist shows no deletion where the name was used again.
            self.note(old, None, now)
            self.note(None, new, now)
        elif isinstance(old, Pod | None) and isinstance(new, Pod | None):
            self._note_pod(old, new, now)
        elif isinstance(old, Node | None) and isinstance(new, Node | None):
            self._note_node(old, new, now)

    def _sum_requests(self, now: float) -> None:
        seconds, self._summed_until = max(now - self._summed_until, 0), now
        self._cpu_seconds += self.requests.cpus * seconds
        self._gib_seconds += self.requests.gibibytes * seconds

    def _note_node(self, old: Node | None, new: Node | None, now: float) -> None:
        if old and new and (old.labels, old.allocatable) == (new.labels, new.allocatable):
            return
        if not self.nodes_have_changed:
            self.end_span(now, goes_on=self.span_start is not None)
        self.nodes_have_changed = True
        self._sum_requests(now)
        if new:
            self.requests.set_node(new.name, new)
            if old is None:
                self._add(f"added {new.uid}", new.created, now, NodeChange.ADDED)
        elif old:
            self.requests.set_node(old.name, None)
            self._add(old.uid, None, now, removal_of(self._cluster, old))

    def _note_pod(self, old: Pod | None, new: Pod | None, now: float) -> None:
        self._sum_requests(now)
        for pod, sign in ((old, -1), (new, +1)):
            if pod:
                self.requests.count(pod, sign)
                self.shortages.count(pod, sign)
        if old and old.active and old.node_name and not (old.belongs_to_node or old.is_placeholder):
            if new and new.active:
                self._note_change(old, new, now)
            else:
                self._note_end(old, new or old, now)
        if new and new.ready:
            self.shortages.check(workload_of(self._cluster, new), now)

    def _note_change(self, old: Pod, new: Pod, now: float) -> None:
        cluster = self._cluster
        if old.ready and not new.ready:
            # A lost node's pods are deleted only minutes after they have stopped serving.
            lost = Cause.NODE_LOST if is_on_lost_node(cluster, new) else None
            if cause := cause_of(cluster, new, now) or lost:
                self.shortages.note_loss(workload_of(cluster, new), cause, now)
        # Some moves end as ebb gives the pod back, marked as the one for its ReplicaSet to delete.
        if (surge := surge_of(old)) and not surge_of(new) and VICTIM_UNTIL in new.annotations:
            until = parse_time(new.annotations[VICTIM_UNTIL]) or 0
            self._given_back[new.uid] = cause_of_surge(surge), until

    def _note_end(self, old: Pod, pod: Pod, now: float) -> None:
        cause = cause_of(self._cluster, pod, now)
        if pod.uid in self._given_back:
            cause, _ = self._given_back.pop(pod.uid)
        if cause is None:
            return
        workload = workload_of(self._cluster, pod)
        self._add(pod.uid, pod.disruption.since if pod.disruption else None, now, cause, workload)
        # The watch may have shown the pod as unready before it showed its node as lost.
        if old.ready or (cause is Cause.NODE_LOST and old.lost_readiness):
            self.shortages.note_loss(workload, cause, now)

    def _add(
        self,
        uid: str,
        stated: float | None,
        now: float,
        what: Cause | NodeChange,
        workload: Ref | None = None,
    ) -> None:
        """The time that the object states is the same for all replicas, however late they are."""
        at = min(max(stated or now, self._began), now)
        self.events.append(Event(digest(uid), at, what, str(workload or "")))
