"""Changes to an object: as the fields of its manifest, as commands, and as edits of the model."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.objects import Node, Pod, PodShape, Workload
from ebb.model.refs import Ref

Command = tuple[str, ...]
Annotations = Mapping[str, str | None]
"""None removes one."""

REMOVE_OBJECT = {"$patch": "delete"}
# `kubectl patch` merges the lists of built-in kinds only, and only these replace their pods.
_PATCHED_BY_KUBECTL = ("Deployment", "StatefulSet", "DaemonSet")


class Change(NamedTuple):
    """What to change in one object."""

    ref: Ref
    fields: Mapping[str, Any]
    """As in a merge patch, where None removes a field. Empty if only a person can write them."""
    deployed_by: str = ""


class Fix(NamedTuple):
    """What lifts a blocker."""

    advice: str
    changes: Sequence[Change]
    commands: Sequence[Command]
    """They make the change in the cluster itself."""
    apply: Callable[[Cluster], None]
    """Makes the same change to a copy of the cluster."""
    owner: Ref | None = None
    """The operator's resource that has to change instead."""
    needs_commands: bool = False
    """No change to a manifest would reach the pods or the node that are there now."""


def kubectl(verb: str, ref: Ref, *words: str) -> Command:
    namespace = ("-n", ref.namespace) if ref.namespace else ()
    kind = "pdb" if ref.kind == "PodDisruptionBudget" else ref.kind.lower()
    return "kubectl", *namespace, verb, kind, ref.name, *words


def patch(ref: Ref, body: object, patch_type: str = "") -> Command:
    stated = ("--type", patch_type) if patch_type else ()
    return kubectl("patch", ref, *stated, "-p", json.dumps(body, separators=(",", ":")))


def change_template(
    advice: str, workload: Ref, template: Mapping[str, Any], apply: Callable[[Cluster], None]
) -> Fix:
    fields: dict[str, Any] = {"spec": {"template": template}}
    if workload.kind == "CronJob":
        fields = {"spec": {"jobTemplate": fields}}
    commands = [patch(workload, fields)] if workload.kind in _PATCHED_BY_KUBECTL else []
    return Fix(advice, [Change(workload, fields)], commands, apply)


def left_to_a_person(advice: str, ref: Ref, apply: Callable[[Cluster], None]) -> Fix:
    return Fix(advice, [Change(ref, {})], [], apply)


def annotate(advice: str, refs: Sequence[Ref], changes: Annotations) -> Fix:
    """The objects are of one kind and namespace."""

    def apply(cluster: Cluster) -> None:
        for item in filter(None, map(cluster.get, refs)):
            assert isinstance(item, Pod | Node | Workload)
            merged = {**item.annotations, **changes}
            kept = {key: value for key, value in merged.items() if value is not None}
            cluster.put(replace(item, annotations=kept))

    words = [f"{key}-" if value is None else f"{key}={value}" for key, value in changes.items()]
    overwrite = ["--overwrite"] if any(changes.values()) else []
    command = kubectl("annotate", refs[0], *(ref.name for ref in refs[1:]), *overwrite, *words)
    fields = {"metadata": {"annotations": changes}}
    return Fix(advice, [Change(ref, fields) for ref in refs], [command], apply)


def annotate_template(advice: str, workload: Ref, pods: Sequence[Pod], changes: Annotations) -> Fix:
    on_pods = annotate(advice, [pod.ref for pod in pods], changes)
    if workload.kind == "Pod":
        return on_pods
    fix = change_template(advice, workload, {"metadata": {"annotations": changes}}, on_pods.apply)
    return fix._replace(commands=fix.commands or on_pods.commands)


def reshape(
    pods: Sequence[Pod], change: Callable[[PodShape], PodShape]
) -> Callable[[Cluster], None]:
    """Changes their owners' templates too, since replacements are made from those."""

    def apply(cluster: Cluster) -> None:
        changed = cache(change)
        for pod in filter(None, (cluster.pods.get(pod.key) for pod in pods)):
            cluster.put(replace(pod, shape=changed(pod.shape)))
        for ref in {pod.owner.ref for pod in pods if pod.owner}:
            if (owner := cluster.workloads.get(ref)) and owner.template:
                cluster.put(replace(owner, template=changed(owner.template)))

    return apply
