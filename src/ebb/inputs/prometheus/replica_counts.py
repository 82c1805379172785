"""Deployments' replica counts through time, as kube-state-metrics has reported them."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ebb.errors import InputError
from ebb.inputs.files.history.load import replica_count
from ebb.inputs.files.history.names import named_by_labels
from ebb.inputs.prometheus.client import Prometheus, QueryRefused, QueryResult
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, listed
from ebb.model.refs import Ref
from ebb.simulation.history import Recording

_METRIC = "kube_deployment_spec_replicas"
_NAME_LABELS = ("namespace", "exported_namespace", "deployment")
_CLUSTER_LABELS = ("cluster", "cluster_id", "cluster_name", "k8s_cluster", "k8s_cluster_name")
# Prometheus refuses more than 11,000 points in a series, and shorter queries show progress.
_POINTS_AT_ONCE, _FEWEST_POINTS = 2000, 10
# Two scrapers of one cluster disagree only for a moment after each change.
_DISPUTED_SHARE = 1 / 3
_ENOUGH_SHARE = 0.95


def replica_counts(
    server: Prometheus, end: float, seconds: float, step: float, progress: Progress = no_progress
) -> tuple[Recording, list[Reason]]:
    last, steps = end // step, max(round(seconds / step), 2)
    times = [(last - back) * step for back in reversed(range(steps))]
    selected, by = server.select(_METRIC), ", ".join((*_NAME_LABELS, *_CLUSTER_LABELS))
    most, least = (f"{function} by ({by}) ({selected})" for function in ("max", "min"))
    found: list[QueryResult] = []
    disputed: list[QueryResult] = []
    for first in range(0, steps, _POINTS_AT_ONCE):
        progress("Reading Prometheus", first, steps)
        some = times[first : first + _POINTS_AT_ONCE]
        found += _range(server, most, some, step)
        disputed += _range(server, f"{most} != {least}", some, step)
    _refuse_named_clusters(server, found)
    counts = _counts(server, found)
    if not counts:
        warned = "".join(f" It warns: {warning}." for warning in server.warnings)
        raise InputError(
            f"{server.url} has no {selected} for the {seconds / 3600:g} hours before the cluster "
            f"was read.{warned} It must scrape kube-state-metrics. Or give --history"
        )
    _refuse_disputes(server, disputed, counts)
    return Recording(server.url, counts), list(_gaps(server, counts, steps, step))


def _range(
    server: Prometheus, query: str, times: Sequence[float], step: float
) -> list[QueryResult]:
    try:
        return server.between(query, times[0], times[-1], step)
    except QueryRefused:
        if len(times) <= _FEWEST_POINTS:
            raise
    half = len(times) // 2
    return _range(server, query, times[:half], step) + _range(server, query, times[half:], step)


def _counts(server: Prometheus, found: list[QueryResult]) -> dict[Ref, dict[float, int]]:
    counts: dict[Ref, dict[float, int]] = {}
    for series in found:
        if (name := named_by_labels(series.metric)) and series.values:
            try:
                points = {at: replica_count(value, str(name)) for at, value in series.values}
            except ValueError as error:
                raise InputError(f"{server.url}: {error}") from error
            counts.setdefault(name, {}).update(points)
    return counts


def _refuse_named_clusters(server: Prometheus, found: list[QueryResult]) -> None:
    for label in _CLUSTER_LABELS:
        if len(names := sorted({series.metric.get(label, "") for series in found})) > 1:
            raise InputError(
                f"{server.url} holds several clusters: {listed(list(map(json.dumps, names)))}. "
                f"Choose yours, as with --prometheus-selector {label}={names[-1]}"
            )


def _refuse_disputes(
    server: Prometheus, disputed: list[QueryResult], counts: Mapping[Ref, Mapping[float, int]]
) -> None:
    """For clusters that are told apart by a label of the user's own."""
    points: Counter[Ref] = Counter()
    for series in disputed:
        if (name := named_by_labels(series.metric)) is None or name not in counts:
            continue
        points[name] += len(series.values)
        if points[name] > _DISPUTED_SHARE * len(counts[name]):
            own = (f"{key}={json.dumps(series.metric.get(key, ''))}" for key in _NAME_LABELS)
            rivals = server.at(server.select(_METRIC, *own), series.values[-1][0])
            labels = sorted({label for rival in rivals for label in rival.metric})
            differing = [
                label for label in labels if len({each.metric.get(label) for each in rivals}) > 1
            ]
            raise InputError(
                f"{server.url} seems to hold several clusters: {name} has several counts at "
                f"once, in series that differ by {listed(differing)}. Choose yours with "
                "--prometheus-selector LABEL=VALUE"
            )


def _gaps(
    server: Prometheus, counts: Mapping[Ref, Mapping[float, int]], steps: int, step: float
) -> Iterator[Reason]:
    known = len({at for points in counts.values() for at in points})
    if known < _ENOUGH_SHARE * steps:
        yield Reason(
            Code.PARTIAL_HISTORY,
            f"{server.url} has replica counts for {known * step / 3600:.1f} of the last "
            f"{steps * step / 3600:g} hours. ebb plays from the first to the last, and a count "
            "holds through a gap",
        )
