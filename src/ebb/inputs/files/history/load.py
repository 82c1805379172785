"""Replica counts through time: a Prometheus range-query result, or a CSV file."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ebb.errors import InputError
from ebb.inputs.files.history.names import named_by_labels
from ebb.inputs.files.history.table import Sample, table_samples
from ebb.inputs.files.sources import as_text, read_file
from ebb.model.refs import Ref
from ebb.simulation.history import Recording

_MAX_REPLICAS = 100_000


class _Series(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[tuple[float, float]] | None = None


class _Data(msgspec.Struct):
    result: list[_Series] = []


class _Response(_Data):
    """The API's whole answer, or its `data` alone."""

    data: _Data | None = None
    error: str = ""


def load_history(path: Path, day_first: bool | None = None) -> Recording:
    data = read_file(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}: this is a workbook or an archive. Save the sheet as CSV")
    is_json = re.match(rb"\s*(\{|\[\s*[{\[\]])", data)
    text = as_text(data)
    counts: dict[Ref, dict[float, int]] = {}
    try:
        samples, with_text = (_prometheus(text), {}) if is_json else table_samples(text, day_first)
        for where, name, at, value in samples:
            count = replica_count(value, where)
            if (other := counts.setdefault(name, {}).setdefault(at, count)) != count:
                raise ValueError(
                    f"{where}: {name} has both {other} and {count} replicas at one time. Keep one "
                    "series for each workload, with times in UTC and to the second"
                )
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    if not counts:
        raise InputError(f"{path}: {next(iter(with_text.values()), 'it holds no replica counts')}")
    return Recording(str(path), counts, with_text)


def replica_count(value: float, where: str) -> int:
    if not 0 <= value <= _MAX_REPLICAS:
        raise ValueError(f"{where}: {value:g} is not from 0 to {_MAX_REPLICAS:,} replicas")
    # An average over a step may have a fraction.
    return math.floor(value + 0.5)


def _prometheus(text: str) -> Iterator[Sample]:
    try:
        whole = msgspec.json.decode(text, type=msgspec.Raw)
        answer = msgspec.json.decode(whole, type=_Response | list[_Series], strict=False)
    except msgspec.DecodeError as error:
        raise ValueError(f"not the result of a Prometheus range query: {error}") from error
    if isinstance(answer, _Response):
        if answer.error:
            raise ValueError(f"the query failed: {answer.error}")
        answer = (answer.data or answer).result
    for number, series in enumerate(answer, 1):
        if series.values is None:
            raise ValueError("it is the result of an instant query. Ask /api/v1/query_range")
        if not (name := named_by_labels(series.metric)):
            raise ValueError(
                f"series {number} has no label that names a workload. "
                "Query max by (namespace, deployment) (kube_deployment_spec_replicas)"
            )
        for at, value in series.values:
            if not math.isnan(value):
                yield Sample(f"series {number}", name, at, value)
