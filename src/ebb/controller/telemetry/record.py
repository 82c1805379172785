"""What the replicas have seen, as it is kept in ebb's ConfigMap. It outlasts each of them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct

from ebb.model.schema import json_or_none

RECORD_KEY = "status"
HEARTBEAT_SECONDS = 60
_MOST_REPLICAS = 20


class Count(StrEnum):
    """What is counted."""

    HITS = "hits"
    MISSES = "misses"
    FAILED_REVIEWS = "failedReviews"
    UNREVIEWED = "unreviewed"
    """Every replica may count the same one, so only its time means anything."""
    NODES_EMPTIED = "nodesEmptied"
    NODES_DRAINED = "nodesDrained"
    EVICTIONS = "evictions"


class ReplicaRecord(Struct, frozen=True, rename="camel"):
    """What one process says of itself."""

    version: str = ""
    mode: str = ""
    flags: tuple[str, ...] = ()
    has_cache: bool = True
    yielded: int = 0
    counts: dict[str, int] = {}
    heard: float = 0

    def is_fresh(self, now: float) -> bool:
        return now - self.heard < 2.5 * HEARTBEAT_SECONDS


class Record(Struct, frozen=True, rename="camel"):
    """Times are Unix seconds."""

    since: float = 0
    counts: dict[str, int] = {}
    last: dict[str, float] = {}
    """When each count last rose."""
    failures_in_a_row: int = 0
    """Misses and failed reviews since the last hit."""
    replicas: dict[str, ReplicaRecord] = {}


def record_in(config_map: Mapping[str, Any] | None) -> Record | None:
    """One that cannot be read is started again."""
    return json_or_none((config_map or {}).get("data", {}).get(RECORD_KEY, ""), Record)


def with_news(
    record: Record, name: str, own: ReplicaRecord, recorded: Mapping[str, int], is_leaving: bool
) -> Record:
    """Adds what the replica has counted since it last wrote, so a repeat adds nothing.

    `recorded` is what it remembers of that, should its entry be gone.
    """
    before = record.replicas[name].counts if name in record.replicas else recorded
    news = {key: count - before.get(key, 0) for key, count in own.counts.items()}
    failures = record.failures_in_a_row + news.get(Count.MISSES, 0)
    failures += news.get(Count.FAILED_REVIEWS, 0)
    others = [entry for entry in record.replicas.items() if entry[0] != name]
    newest = sorted(others, key=lambda entry: entry[1].heard)[-_MOST_REPLICAS:]
    return Record(
        record.since or own.heard,
        record.counts | {key: record.counts.get(key, 0) + count for key, count in news.items()},
        record.last | {key: own.heard for key, count in news.items() if count},
        0 if news.get(Count.HITS) else failures,
        dict(newest) | ({} if is_leaving else {name: own}),
    )
