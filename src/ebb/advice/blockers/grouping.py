"""The reasons why nodes stay, by cause and workload."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.moves.consolidation.plan import Keep

_FOR_ROOM = (
    Code.NO_ROOM,
    Code.NO_PACKING,
    Code.NO_OTHER_NODE,
    Code.RECEIVES_PODS,
    Code.TOO_MANY_PODS,
    Code.INSUFFICIENT_RESOURCE,
)


class Key(NamedTuple):
    """What tells one blocker from another."""

    cause: str
    subject: Ref | None
    """A workload, a Node or a NodePool. None if the cause is no one object's."""


@dataclass
class Blocker:
    """One cause on one workload, with all the nodes that it keeps."""

    key: Key
    example: Reason
    nodes: dict[str, None] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)


def grouped(cluster: Cluster, reasons: Iterable[tuple[str, Reason]]) -> dict[Key, Blocker]:
    """Each of `reasons` is a node's name, and a reason why that node stays."""
    blockers: dict[Key, Blocker] = {}
    for node, reason in reasons:
        pod = _pod_to_blame(cluster, reason)
        if reason.code.startswith(_FOR_ROOM):
            key = Key(Code.NO_ROOM, None)
        else:
            key = Key(reason.code, workload_of(cluster, pod) if pod else _object_to_blame(reason))
        blocker = blockers.get(key) or blockers.setdefault(key, Blocker(key, reason))
        blocker.nodes[node] = None
        if pod:
            blocker.pods[pod.key] = pod
    return blockers


def blockers_of(cluster: Cluster, keep: Iterable[Keep]) -> dict[Key, Blocker]:
    return grouped(cluster, ((kept.node, reason) for kept in keep for reason in _deciding(kept)))


def _deciding(kept: Keep) -> Iterator[Reason]:
    """A pod with no place has a reason for each kind of node. The nearest miss is its cause."""
    if kept.is_blocked:
        yield from kept.reasons
        return
    reasons = [reason for reason in kept.reasons if reason.code != Code.WOULD_PREEMPT]
    first, *others = reasons or kept.reasons
    if first.code == Code.NEEDS_NODE_DELETION and others:
        first = first._replace(objects=others[0].objects[:1])
    yield first


def _pod_to_blame(cluster: Cluster, reason: Reason) -> Pod | None:
    keys = (name.removeprefix("Pod/") for name in reason.objects if name.startswith("Pod/"))
    pods = [cluster.pods[key] for key in keys if key in cluster.pods]
    if reason.code == Code.POD_ANTI_AFFINITY:
        # The rule may be that of the pod which is already there.
        pods.sort(key=lambda pod: not pod.shape.anti_affinity)
    return pods[0] if pods else None


def _object_to_blame(reason: Reason) -> Ref | None:
    kind, _, name = reason.objects[0].partition("/") if reason.objects else ("", "", "")
    if kind == "Job":
        return Ref(kind, *name.split("/", 1))
    is_to_blame = kind == "NodePool" or (kind == "Node" and reason.code == Code.OPTED_OUT)
    return Ref(kind, "", name) if is_to_blame else None
