"""The two kinds of move, and what a move in flight leaves on pods. Any later ebb can read it."""

from enum import StrEnum
from functools import lru_cache
from typing import TypeVar, cast

import msgspec
from msgspec import Struct

from ebb.model.cluster import Cluster
from ebb.model.markers import EVICTING, FAILED_MOVES, HOLD, NOMINATION, SURGE
from ebb.model.objects import Pod
from ebb.model.refs import Ref
from ebb.model.schema import json_or_none
from ebb.model.times import parse_time


class MoveKind(StrEnum):
    """The order in which a pod and its replacement are dealt with."""

    REPLACE_FIRST = "replace-first"
    EVICT_FIRST = "evict-first"


class _Mark(Struct, frozen=True, rename="camel", omit_defaults=True):
    until: str

    def is_overdue(self, now: float) -> bool:
        return (parse_time(self.until) or 0) <= now

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


class Surge(_Mark, frozen=True):
    """Marks a detached pod. Its workload owns it for now, so its ReplicaSet starts another."""

    replica_set: str
    uid: str
    """The UID of that ReplicaSet."""
    since: str
    available: int
    """The pods that the workload had available, and must have again before this one goes."""
    to: str = ""
    """The node to nominate for the replacement."""
    is_evacuation: bool = False
    """Someone else asked for the eviction."""
    may_skew: bool = False
    """A spread does not count if the pod's domain goes away with its node."""
    is_forced: bool = False
    """`ebb drain --force` started it, so the pod's own opt-out does not count."""
    marks: dict[str, str] = {}
    """The annotations that were set with the surge, and that are removed with it."""
    is_loop: bool = False
    """One of the controller's loops started it, and not a command."""


class Hold(_Mark, frozen=True):
    """Marks a pod whose eviction ebb has refused for now. It is forgotten at `until`."""

    since: str
    """When the evictor began to ask, or began again after a pause."""
    asked: str
    """Roughly when the evictor last asked."""
    due: str = ""
    """The deadline. Only one pod of a workload has one at a time."""
    cannot_surge: bool = False
    """A second copy has no place, or has been tried in vain."""
    place_seen: str = ""
    """For a pod that must stop first: when ebb last saw a node that would take its replacement."""


class Nomination(_Mark, frozen=True):
    """Marks a replacement that has ebb's scheduling gate."""

    node: str
    replaces: str
    """The detached pod's name."""


class FailedMoves(_Mark, frozen=True):
    """Marks a pod whose replacements were placed badly, so that ebb does not try for ever."""

    count: int


class Evicting(_Mark, frozen=True):
    """Marks a pod that ebb is about to evict first. Kubernetes does not record who evicts."""

    is_loop: bool = False


M = TypeVar("M", bound=_Mark)


def _read(pod: Pod, key: str, form: type[M]) -> M | None:
    return cast(M | None, _parse(pod.annotations[key], form)) if key in pod.annotations else None


@lru_cache(maxsize=4096)
def _parse(text: str, form: type[_Mark]) -> _Mark | None:
    return json_or_none(text, form)


def surge_of(pod: Pod) -> Surge | None:
    return _read(pod, SURGE, Surge)


def maker_of(pod: Pod) -> Ref:
    """Its owner, or the ReplicaSet from which it is detached."""
    if surge := surge_of(pod):
        return Ref("ReplicaSet", pod.namespace, surge.replica_set)
    return pod.owner.ref if pod.owner else pod.ref


def hold_of(pod: Pod) -> Hold | None:
    return _read(pod, HOLD, Hold)


def nomination_of(pod: Pod) -> Nomination | None:
    return _read(pod, NOMINATION, Nomination)


def failed_moves_of(pod: Pod) -> FailedMoves | None:
    return _read(pod, FAILED_MOVES, FailedMoves)


def evicting_of(pod: Pod) -> Evicting | None:
    return _read(pod, EVICTING, Evicting)


def detached_pods(cluster: Cluster) -> list[Pod]:
    return [pod for pod in cluster.pods_by_mark[SURGE].values() if pod.active and surge_of(pod)]
