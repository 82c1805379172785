"""Changes to a workload, as kubectl commands and as edits of the model."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.objects import Node, Pod, PodShape, Workload
from ebb.model.refs import Ref

Command = tuple[str, ...]
Annotations = Mapping[str, str | None]
"""None removes one."""

# A Job's template cannot change, and a change of a ReplicaSet's does not reach its pods.
ROLLS_OUT = ("Deployment", "StatefulSet", "DaemonSet")


class Fix(NamedTuple):
    """What lifts a blocker."""

    advice: str
    commands: Sequence[Command]
    """Empty if only a person can say what to write."""
    apply: Callable[[Cluster], None]
    """Makes the same change to a copy of the cluster."""


def kubectl(verb: str, ref: Ref, *words: str) -> Command:
    namespace = ("-n", ref.namespace) if ref.namespace else ()
    return "kubectl", *namespace, verb, ref.kind.lower(), ref.name, *words


def patch(ref: Ref, body: object, patch_type: str = "") -> Command:
    stated = ("--type", patch_type) if patch_type else ()
    return kubectl("patch", ref, *stated, "-p", json.dumps(body, separators=(",", ":")))


def patch_template(ref: Ref, **parts: object) -> list[Command]:
    return [patch(ref, {"spec": {"template": parts}})] if ref.kind in ROLLS_OUT else []


def annotate(refs: Sequence[Ref], changes: Annotations) -> Command:
    words = [f"{key}-" if value is None else f"{key}={value}" for key, value in changes.items()]
    overwrite = ["--overwrite"] if any(changes.values()) else []
    return kubectl("annotate", refs[0], *(ref.name for ref in refs[1:]), *overwrite, *words)


def with_annotations(refs: Sequence[Ref], changes: Annotations) -> Callable[[Cluster], None]:
    """What `annotate` does, as an edit of the model."""

    def apply(cluster: Cluster) -> None:
        for item in map(cluster.get, refs):
            assert isinstance(item, Pod | Node | Workload)
            merged = {**item.annotations, **changes}
            kept = {key: value for key, value in merged.items() if value is not None}
            cluster.put(replace(item, annotations=kept))

    return apply


def annotate_pods(
    advice: str, workload: Ref, pods: Sequence[Pod], changes: Annotations, in_template: bool = True
) -> Fix:
    refs = [pod.ref for pod in pods]

    commands = patch_template(workload, metadata={"annotations": changes}) if in_template else []
    return Fix(advice, commands or [annotate(refs, changes)], with_annotations(refs, changes))


def reshape(
    pods: Sequence[Pod], change: Callable[[PodShape], PodShape]
) -> Callable[[Cluster], None]:
    """Changes their owners' templates too, since replacements are made from those."""

    def apply(cluster: Cluster) -> None:
        changed = cache(change)
        for pod in (cluster.pods[pod.key] for pod in pods):
            cluster.put(replace(pod, shape=changed(pod.shape)))
        for ref in {pod.owner.ref for pod in pods if pod.owner}:
            if (owner := cluster.workloads.get(ref)) and owner.template:
                cluster.put(replace(owner, template=changed(owner.template)))

    return apply
