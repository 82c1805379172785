"""The daily record, as it is kept in ebb's ConfigMap. Times are Unix seconds, and days are UTC.

The text has one line of JSON for the head and one for each day, so that damage costs only the
lines that it touches.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ebb.errors import ClusterError
from ebb.model.money import PriceSource, Pricing
from ebb.model.schema import json_or_none
from ebb.report.causes import Cause

DAYS_KEY = "days"
VERSION = 1
DAY_SECONDS = 86400
UNNAMED = ""
"""Stands for the workloads whose names did not fit in the record."""

Amount = Annotated[float, Meta(ge=0, le=1e18)]
Number = Annotated[int, Meta(ge=0, le=10**15)]
Time = Annotated[float, Meta(ge=0, le=1e11)]


class Prices(Struct, frozen=True, omit_defaults=True):
    """Which prices a sum was made with. Only sums with equal `Prices` may be compared."""

    source: PriceSource
    currency: str
    digest: str = ""
    """Of the list, if the prices are from a file."""

    @property
    def pricing(self) -> Pricing:
        return Pricing(self.source, self.currency)


class Impact(Struct, array_like=True):
    """The pods that were disrupted, and the seconds for which their workload was short."""

    pods: Number = 0
    seconds: Amount = 0

    def add(self, other: "Impact") -> None:
        self.pods += other.pods
        self.seconds = round(self.seconds + other.seconds, 3)


def sum_of(impacts: Iterable[Impact]) -> Impact:
    total = Impact()
    for impact in impacts:
        total.add(impact)
    return total


class Day(Struct, rename="camel", omit_defaults=True):
    """One day, or the part of it in which ebb ran in one way and with the same prices."""

    first: Time
    last: Time
    prices: Prices
    is_dry_run: bool = False
    turn: Number = 0
    """It rises when ebb goes back to a dry run. Within a turn, the dry run comes first."""
    seconds: Amount = 0
    """How much of it was observed. All the sums below cover just that time."""
    node_hours: Amount = 0
    cost: Amount = 0
    estimated_cost: Amount = 0
    plain_cost: Amount = 0
    """Of the nodes without accelerators, whose pods' requests follow."""
    cpu_hours: Amount = 0
    gib_hours: Amount = 0
    kinds: dict[str, tuple[Amount, Amount]] = {}
    """Hours and cost of the main kinds of node. Only for prices from metrics, which drift."""
    nodes: dict[str, Number] = {}
    """By `NodeChange`."""
    disruptions: dict[str, dict[str, Impact]] = {}
    """By workload, and then by `Cause`."""

    @property
    def number(self) -> int:
        return int(self.first // DAY_SECONDS)

    @property
    def total(self) -> Impact:
        return sum_of(each for by_cause in self.disruptions.values() for each in by_cause.values())

    def impact(self, workload: str, cause: str) -> Impact:
        return self.disruptions.setdefault(workload, {}).setdefault(cause, Impact())


class Latest(Struct, frozen=True, rename="camel"):
    """The cluster as a replica last saw it."""

    at: Time
    nodes: Number
    hourly_cost: Amount
    prices: Prices
    units: Amount


class Head(Struct, rename="camel", omit_defaults=True):
    """What is not about one day. Most of it keeps replicas from counting anything twice."""

    version: int
    latest: Latest | None = None
    covered: list[tuple[Time, Time]] = []
    """The stretches of time that are in the record already, in order."""
    counted: dict[str, Time] = {}
    """The latest disruptions and node changes that are in it, by a digest of the object's UID."""
    forgotten_until: Time = 0
    """Those up to this time no longer fit in `counted`, so no more of them are accepted."""
    short: dict[str, tuple[str, Number]] = {}
    """The workloads that are still short, with the cause and the Ready pods that they need."""
    aged_out: dict[str, Amount] = {}
    """The `totals` of the days that were dropped."""
    kept_from: Time = 0
    """Of the days before this time, only baselines are left."""
    earlier_evictions: Number | None = None
    """The loops' evictions that an ebb without this record had counted."""
    damaged_at: Time = 0


@dataclass
class DailyRecord:
    """All that `ebb status --since` reads."""

    head: Head = field(default_factory=lambda: Head(VERSION))
    days: list[Day] = field(default_factory=list)

    def totals(self) -> dict[str, float]:
        """Since the record began."""
        return totals(self.days, self.head.aged_out)

    @property
    def loop_evictions(self) -> int:
        return int(self.totals().get(f"pods/{Cause.LOOP}", 0))

    def text(self) -> str:
        return "\n".join(msgspec.json.encode(part).decode() for part in (self.head, *self.days))


def totals(days: Iterable[Day], earlier: dict[str, float]) -> dict[str, float]:
    """The keys are `seconds`, `cost/CURRENCY`, `nodes/CHANGE`, `pods/CAUSE` and `short/CAUSE`."""
    sums = defaultdict(float, earlier)
    for day in days:
        sums["seconds"] += day.seconds
        sums[f"cost/{day.prices.currency}"] += day.cost
        for change, count in day.nodes.items():
            sums[f"nodes/{change}"] += count
        for by_cause in day.disruptions.values():
            for cause, impact in by_cause.items():
                sums[f"pods/{cause}"] += impact.pods
                sums[f"short/{cause}"] += impact.seconds
    return dict(sums)


class NewerRecord(ClusterError):
    """This ebb must neither read it nor write over it."""


class _Versioned(Struct):
    version: int


def daily_record_in(config_map: Mapping[str, Any] | None, now: float) -> DailyRecord:
    return read_record((config_map or {}).get("data", {}).get(DAYS_KEY, ""), now)


def read_record(text: str, now: float) -> DailyRecord:
    """Keeps every line that can be read, and notes the time if one cannot."""
    lines = [line for line in text.split("\n") if line.strip()]
    if not lines:
        return DailyRecord()
    stated = json_or_none(lines[0], _Versioned)
    if stated and stated.version > VERSION:
        raise NewerRecord(
            f"the daily record has version {stated.version}, so it needs a newer ebb than this"
        )
    head = json_or_none(lines[0], Head)
    days = [day for line in lines if (day := json_or_none(line, Day))]
    if head is None:
        # What was counted is no longer known, so nothing from that time is accepted again.
        end = max((day.last for day in days), default=0)
        head = Head(VERSION, covered=[(0, end)], forgotten_until=end, damaged_at=now)
    elif len(days) < len(lines) - 1:
        head.damaged_at = now
    return DailyRecord(head, sorted(days, key=lambda day: day.first))
