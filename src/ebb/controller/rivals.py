"""Notices another controller that keeps rewriting ebb's costs, and yields the workload to it."""

import time
from dataclasses import dataclass, field

from ebb.controller.metrics import Metrics
from ebb.controller.reporter import Reporter
from ebb.kube.cache import Cache
from ebb.model.costs import own_mark
from ebb.model.markers import DELETION_COST, MANAGED_COST
from ebb.model.objects import ClusterObject, Pod, Workload
from ebb.model.ownership import workload_ref
from ebb.model.refs import Ref

QUIET_SECONDS = 3600
_STRIKES = 3


@dataclass
class _Record:
    last_seen: float = 0
    rounds: int = 0
    overwritten: set[str] = field(default_factory=set)
    written_since: set[str] = field(default_factory=set)
    yielded: bool = False


class Rivals:
    """A person who pins a few pods is no rival.

    A rival overwrites most of a workload's costs, or three times over undoes a value that ebb
    wrote after the last time.
    """

    def __init__(self, cache: Cache, reporter: Reporter, metrics: Metrics) -> None:
        self._cluster = cache.cluster
        self._reporter = reporter
        self._records: dict[Ref, _Record] = {}
        metrics.yielded.set_function(self._count_yielded)
        cache.listeners.append(self._note)

    def has_yielded(self, replica_set: Workload) -> bool:
        record = self._record(workload_ref(replica_set))
        return record is not None and record.yielded

    def _count_yielded(self) -> int:
        return sum(bool(it and it.yielded) for it in map(self._record, list(self._records)))

    def _record(self, ref: Ref) -> _Record | None:
        record = self._records.get(ref)
        if record and time.monotonic() - record.last_seen > QUIET_SECONDS:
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
            # ebb's own removals take the mark along with the cost.
            self._strike(record or self._records.setdefault(ref, _Record()), replica_set, new)
        elif record and DELETION_COST in new.annotations:
            record.last_seen = time.monotonic()

    def _strike(self, record: _Record, replica_set: Workload, pod: Pod) -> None:
        record.last_seen = time.monotonic()
        if not record.rounds or pod.uid in record.written_since:
            record.rounds += 1
            record.written_since.clear()
        alive = {it.uid for it in self._cluster.active_pods(replica_set)}
        record.overwritten = (record.overwritten | {pod.uid}) & alive
        most = len(record.overwritten) >= max(_STRIKES, len(alive) // 2 + 1)
        if not record.yielded and (most or record.rounds >= _STRIKES):
            record.yielded = True
            self._reporter.warn_once(
                replica_set,
                "Yielded",
                "Another controller keeps rewriting this workload's pod deletion costs. ebb "
                "yields: it does not steer the workload until that has stopped for an hour.",
            )
