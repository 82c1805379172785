"""What the columns of a history hold, by their headings."""

import re
from collections.abc import Collection, Sequence

from ebb.inputs.files.history.names import KIND_BY_LABEL

TIME = ("time", "timestamp", "datetime", "date")
_COUNT = ("replicas", "value", "count", "pods")
_NAMESPACE = ("namespace", "exported_namespace")
# These may as well be workloads' names, so they count only where a column holds no numbers.
_SYNONYMS = {
    "ns": "namespace",
    **{label: label for label in KIND_BY_LABEL},
    **dict.fromkeys(("app", "application", "service", "series", "metric", "target"), "workload"),
}
_COUNT_IN_HEADING = re.compile(r"replica|pod|count|instances|desired|value", re.IGNORECASE)


def first_word(heading: str) -> str:
    """`Time (UTC)` is time, and `time-service` is not."""
    return re.split(r"[ (\[#]", heading.lower().lstrip("# "))[0]


def time_columns(header: Sequence[str]) -> list[int]:
    """One, or a date's and a time's."""
    words = [first_word(heading) for heading in header]
    found = [word for word in TIME if word in words]
    return sorted(map(words.index, found if found == ["time", "date"] else found[:1]))


def label_columns(header: Sequence[str], numeric: Collection[int]) -> dict[str, int]:
    """Those that say whose count a row holds, by the label that each stands for."""
    words = [first_word(heading) for heading in header]
    has_count = not set(_COUNT).isdisjoint(words)
    labels: dict[str, int] = {}
    for column, word in enumerate(words):
        # `Deployment web`, over numbers, is a legend.
        is_legend = column in numeric and not has_count
        is_label = word in _NAMESPACE or (word in KIND_BY_LABEL and not is_legend)
        if is_label and labels.setdefault(word, column) != column:
            raise ValueError(f"two columns are headed {word}. Keep one")
    if KIND_BY_LABEL.keys().isdisjoint(labels) and _count_columns(header, numeric):
        for column, heading in enumerate(header):
            word = re.sub(r"^(kube|k8s)[ _.]|[ _.]?name$", "", heading.lower())
            label = word if word in _NAMESPACE else _SYNONYMS.get(word)
            if label and column not in numeric and labels.setdefault(label, column) != column:
                both = f"{header[labels[label]]!r} and {heading!r}"
                raise ValueError(f"{both} could each name the {label}. Head one of them {label}")
    return labels


def count_column(header: Sequence[str], numeric: Collection[int]) -> int:
    found = _count_columns(header, numeric)
    if not found:
        raise ValueError(f"no column is headed {' or '.join(_COUNT)}")
    if len(found) > 1:
        headings = " and ".join(repr(header[column]) for column in found)
        raise ValueError(f"{headings} could each be the count. Keep one")
    return found[0]


def _count_columns(header: Sequence[str], numeric: Collection[int]) -> list[int]:
    words = [first_word(heading) for heading in header]
    if best := next((word for word in _COUNT if word in words), None):
        return [column for column, word in enumerate(words) if word == best]
    return [column for column in sorted(numeric) if _COUNT_IN_HEADING.search(header[column])]
