"""The ways in which a history names a workload."""

import re
from collections.abc import Mapping

from ebb.inputs.decoding.resources import resource_named
from ebb.model.refs import Ref

# kube-state-metrics' labels, and the headings that people choose.
KIND_BY_LABEL = {
    "deployment": "Deployment",
    "horizontalpodautoscaler": "HorizontalPodAutoscaler",
    "hpa": "HorizontalPodAutoscaler",
    "rollout": "Rollout",
    "replicaset": "ReplicaSet",
    "workload": "",
    "name": "",
}
_LABEL = re.compile(r'\b(\w+) ?[=:] ?(?:"([^"]*)"|([\w./-]+))')
_BETWEEN_WORDS = re.compile(r"[\s:,|_()\[\]{}–—→]+")  # noqa: RUF001
# What a legend says of the count, and not of whose it is.
_OF_THE_COUNT = {
    "-",
    "replicas",
    "replica",
    "pods",
    "count",
    "desired",
    "value",
    "spec",
    "kube",
    "in",
}


def named_by_labels(labels: Mapping[str, str]) -> Ref | None:
    # Where a scrape's own label clashes with a metric's, Prometheus renames the metric's.
    namespace = labels.get("exported_namespace") or labels.get("namespace", "")
    for label, kind in KIND_BY_LABEL.items():
        if labels.get(label):
            stated = named(labels[label])
            return Ref(stated.kind or kind, stated.namespace or namespace.lower(), stated.name)
    return None


def named(text: str) -> Ref:
    """From `[KIND/][NAMESPACE/]NAME`, from a series' labels, or from a legend.

    Of a legend such as `web (shop) replicas`, the name is the words that may be a workload's and
    a namespace's: `web shop`. Only the cluster can tell which is which.
    """
    labels = {label.lower(): quoted or bare for label, quoted, bare in _LABEL.findall(text)}
    if by_labels := named_by_labels(labels):
        return by_labels
    words = [word for word in _BETWEEN_WORDS.split(text.lower()) if word]
    if len(words) > 1 and (rest := [word for word in words if word not in _OF_THE_COUNT]):
        kind = KIND_BY_LABEL.get(rest[0]) if len(rest) > 1 else None
        text = f"{kind}/{' '.join(rest[1:])}" if kind else " ".join(rest)
    *before, name = (part.strip() for part in text.lower().split("/"))
    resource = resource_named(before[0]) if before else None
    if resource and resource.kind in KIND_BY_LABEL.values():
        return Ref(resource.kind, "/".join(before[1:]), name)
    return Ref("", "/".join(before), name)
