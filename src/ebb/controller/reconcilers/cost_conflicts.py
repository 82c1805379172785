"""Notices another controller that keeps rewriting ebb's costs, and yields the workload to it."""

from dataclasses import dataclass, field

from ebb.controller.telemetry.metrics import Metrics
from ebb.controller.telemetry.reporter import Reporter
from ebb.kube.cache import Cache
from ebb.model.deletion_cost import own_mark
from ebb.model.markers import DELETION_COST, MANAGED_COST
from ebb.model.objects import ClusterObject, Pod, Workload
from ebb.model.ownership import workload_ref
from ebb.model.refs import Ref

_FIRST_QUIET_SECONDS = 15
_LONGEST_QUIET_SECONDS = 3600
_GROWTH = 4
_FORGET_SECONDS = 3600
_OVERWRITES_TO_YIELD = 3


@dataclass
class _Record:
    last_seen: float = 0
    rounds: int = 0
    overwritten: set[str] = field(default_factory=set)
    written_since: set[str] = field(default_factory=set)
    quiet_seconds: float = 0
    """For how long the rival had to stop when ebb last yielded."""
    yielded_until: float = 0


class CostConflicts:
    """Tells a rival controller from a person who sets the cost of a few pods.

    A rival overwrites most of a workload's costs, or overwrites ebb's newest cost three times.
    A script that ran once must not stop the steering for an hour. So the first yield is short, and
    each return of the rival makes the next one longer.
    """

    def __init__(self, cache: Cache, reporter: Reporter, metrics: Metrics) -> None:
        self._now = cache.clock.monotonic
        self._cluster = cache.cluster
        self._reporter = reporter
        self._records: dict[Ref, _Record] = {}
        metrics.yielded.set_function(self._count_yielded)
        cache.listeners.append(self._note)

    def has_yielded(self, replica_set: Workload) -> bool:
        return self.seconds_left(replica_set) > 0

    def seconds_left(self, replica_set: Workload) -> float:
        """How long it is until ebb steers again, if the rival writes no more."""
        record = self._record(workload_ref(replica_set))
        return max(0, record.yielded_until - self._now()) if record else 0

    def _count_yielded(self) -> int:
        return sum(record.yielded_until > self._now() for record in list(self._records.values()))

    def _record(self, ref: Ref) -> _Record | None:
        record = self._records.get(ref)
        if record and self._now() - max(record.last_seen, record.yielded_until) > _FORGET_SECONDS:
            del self._records[ref]
            return None
        return record

    def _note(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if isinstance(old, Workload) and new is None:
            self._records.pop(old.ref, None)
        if not (isinstance(old, Pod) and isinstance(new, Pod)) or old.uid != new.uid:
            return
        if old.annotations.get(DELETION_COST) == new.annotations.get(DELETION_COST):
            return
        replica_set = self._cluster.owner_of(new)
        if replica_set is None:
            return
        ref = workload_ref(replica_set)
        record = self._record(ref)
        if own_mark(new):
            if record:
                record.written_since.add(new.uid)
        elif own_mark(old) and MANAGED_COST in new.annotations:
            # Someone else did this: when ebb removes a cost, it removes its annotation too.
            self._count_overwrite(
                record or self._records.setdefault(ref, _Record()), replica_set, new
            )
        elif record and DELETION_COST in new.annotations:
            self._saw_write(record)

    def _saw_write(self, record: _Record) -> None:
        record.last_seen = self._now()
        if record.yielded_until > record.last_seen:
            record.yielded_until = record.last_seen + record.quiet_seconds

    def _count_overwrite(self, record: _Record, replica_set: Workload, pod: Pod) -> None:
        self._saw_write(record)
        if record.yielded_until > record.last_seen:
            return
        if not record.rounds or pod.uid in record.written_since:
            record.rounds += 1
            record.written_since.clear()
        alive = {pod.uid for pod in self._cluster.active_pods(replica_set)}
        record.overwritten = (record.overwritten | {pod.uid}) & alive
        majority = len(alive) // 2 + 1
        has_overwritten_most = len(record.overwritten) >= max(_OVERWRITES_TO_YIELD, majority)
        if has_overwritten_most or record.rounds >= _OVERWRITES_TO_YIELD:
            self._yield(record, replica_set)

    def _yield(self, record: _Record, replica_set: Workload) -> None:
        quiet = min(record.quiet_seconds * _GROWTH or _FIRST_QUIET_SECONDS, _LONGEST_QUIET_SECONDS)
        self._records[workload_ref(replica_set)] = _Record(
            record.last_seen, quiet_seconds=quiet, yielded_until=record.last_seen + quiet
        )
        self._reporter.warn_once(
            replica_set,
            "Yielded",
            "Another controller keeps rewriting this workload's pod deletion costs. ebb yields: it "
            f"does not steer the workload until that has stopped for {_FIRST_QUIET_SECONDS} "
            "seconds, and waits longer each time that it starts again, up to an hour.",
        )
