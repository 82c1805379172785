"""Replica counts through time: made up between bounds, or taken from a history."""

import math
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.model.refs import Ref
from ebb.simulation.setup import DAY, HOUR, Change, Setup, Stream

# An HPA leaves the count alone while the load is within a tenth of its target.
_TOLERANCE = 0.1
_STABILISATION_SECONDS = 300
_PEAKS_DIFFER_BY = 2 * HOUR
_NOISE, _NOISE_SECONDS = 0.05, 1800
_SPIKES_A_DAY, _SPIKE_SECONDS = 6, (900, 3600)
_BURSTS_A_DAY, _BURST_SECONDS = 5, (1200, 4 * HOUR)


class Pattern(StrEnum):
    """The shape of a workload's demand."""

    DAILY = "daily"
    SPIKY = "spiky"
    STATIC = "static"
    BURSTS = "bursts"
    """No daily shape. All such workloads burst at the same times."""
    DECLINE = "decline"


class ReplicaRange(NamedTuple):
    """How one workload's load moves."""

    least: int
    most: int
    pattern: Pattern = Pattern.DAILY
    start: int | None = None
    """The count to start from, on the way down. By default, what the load asks for."""


History = Mapping[Ref, Sequence[tuple[float, int]]]
"""Each workload's times and counts, in order."""


def generated_changes(
    replica_ranges: Mapping[Ref, ReplicaRange], setup: Setup, seed: int
) -> list[Change]:
    random = Stream.DEMAND.of(seed)
    times = np.arange(0, setup.end, setup.step)
    history = {}
    for ref, replica_range in replica_ranges.items():
        if replica_range.pattern is Pattern.BURSTS:
            quiet, shared = np.zeros(len(times)), Stream.BURSTS.of(seed)
            level = _with_bursts(quiet, times, _BURSTS_A_DAY, _BURST_SECONDS, shared)
        else:
            level = _level(replica_range, times, random)
        load = replica_range.least + (replica_range.most - replica_range.least) * level
        if replica_range.pattern is not Pattern.STATIC:
            load *= 1 + _noise(len(times), setup.step, random)
        counts = as_an_hpa_follows(load, replica_range, setup.step)
        history[ref] = list(zip(times.tolist(), counts, strict=True))
    return _changes(history)


def replayed(history: History, setup: Setup) -> list[Change]:
    """The history starts when the simulation does. Of several counts in a step, the last holds."""
    first = min(points[0][0] for points in history.values()) if history else 0
    stepped = {}
    for ref, points in history.items():
        counts = {setup.step * math.ceil((at - first) / setup.step): count for at, count in points}
        stepped[ref] = list(counts.items())
    return [change for change in _changes(stepped) if change.at < setup.end]


def with_rollouts(
    changes: list[Change], per_day: Mapping[Ref, float], setup: Setup, seed: int
) -> list[Change]:
    random = Stream.ROLLOUTS.of(seed)
    steps = math.ceil(setup.end / setup.step)
    rollouts: dict[float, list[Ref]] = {}
    for ref, rate in per_day.items():
        for step in np.flatnonzero(random.random(steps) < rate * setup.step / DAY).tolist():
            rollouts.setdefault(step * setup.step, []).append(ref)
    replicas = {change.at: change.replicas for change in changes}
    return [
        Change(at, replicas.get(at, {}), tuple(rollouts.get(at, ())))
        for at in sorted({*replicas, *rollouts})
    ]


def _changes(history: History) -> list[Change]:
    by_time: dict[float, dict[Ref, int]] = {}
    for ref, points in history.items():
        last = None
        for at, count in points:
            if count != last:
                by_time.setdefault(at, {})[ref] = last = count
    return [Change(at, by_time[at]) for at in sorted(by_time)]


def _level(
    replica_range: ReplicaRange, times: NDArray[np.float64], random: np.random.Generator
) -> NDArray[np.float64]:
    """From 0 at the workload's least to 1 at its most."""
    if replica_range.pattern is Pattern.STATIC:
        return np.ones(len(times))
    if replica_range.pattern is Pattern.DECLINE:
        return np.linspace(1, 0, len(times))
    shift = random.uniform(-_PEAKS_DIFFER_BY, _PEAKS_DIFFER_BY)
    least, most, _, start = replica_range
    if start is not None and most > least:
        share = min(max((start - least) / (most - least), 0), 1)
        shift = math.acos(2 * share - 1) / (2 * math.pi) * DAY
    level: NDArray[np.float64] = (1 + np.cos(2 * math.pi * (times + shift) / DAY)) / 2
    if replica_range.pattern is Pattern.SPIKY:
        return _with_bursts(level * 0.25, times, _SPIKES_A_DAY, _SPIKE_SECONDS, random)
    return level


def _with_bursts(
    level: NDArray[np.float64],
    times: NDArray[np.float64],
    per_day: float,
    seconds: tuple[float, float],
    random: np.random.Generator,
) -> NDArray[np.float64]:
    span = max(times[-1], 1)
    for begins in random.uniform(0, span, random.poisson(per_day * span / DAY)):
        during = (times >= begins) & (times < begins + random.uniform(*seconds))
        level[during] = np.maximum(level[during], random.uniform(0.5, 1))
    return level


def _noise(count: int, step: float, random: np.random.Generator) -> NDArray[np.float64]:
    kept = math.exp(-step / _NOISE_SECONDS)
    noise = random.normal(0, _NOISE * math.sqrt(1 - kept**2), count).tolist()
    for index in range(1, count):
        noise[index] += kept * noise[index - 1]
    return np.array(noise)


def as_an_hpa_follows(load: Iterable[float], replica_range: ReplicaRange, step: float) -> list[int]:
    counts: list[int] = []
    wishes: list[int] = []
    remembered = math.ceil(_STABILISATION_SECONDS / step) + 1
    count = replica_range.start
    for needed in map(float, load):
        if count and abs(needed / count - 1) <= _TOLERANCE:
            wishes.append(count)
        else:
            wishes.append(min(max(math.ceil(needed), replica_range.least), replica_range.most))
        count = (
            wishes[-1] if count is None else max(wishes[-1], min(count, max(wishes[-remembered:])))
        )
        counts.append(count)
    return counts
