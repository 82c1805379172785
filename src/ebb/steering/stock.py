"""The order in which the ReplicaSet controller deletes pods (upstream: ActivePodsWithRanks)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cmp_to_key
from itertools import count

from ebb.model.cluster import Cluster
from ebb.model.deletion_cost import foreign_cost
from ebb.model.objects import Pod, Workload
from ebb.model.reasons import Code, Reason

_PHASE_RANK = {"Unknown": 1, "Running": 2}
STOCK_AGE = Reason(
    Code.STOCK_ORDER, "nothing else sets it apart: youngest first, then most restarts"
)


def health(pod: Pod) -> tuple[bool, int, bool]:
    """What the controller compares before any cost. The least goes first."""
    return bool(pod.node_name), _PHASE_RANK.get(pod.phase, 0), pod.ready


def health_reason(pod: Pod) -> Reason | None:
    if not pod.node_name:
        return Reason(Code.UNSCHEDULED, "it is on no node, which Kubernetes puts before any cost")
    if pod.phase != "Running":
        return Reason(Code.NOT_RUNNING, "it is not Running, which Kubernetes puts before any cost")
    if not pod.ready:
        return Reason(Code.NOT_READY, "it is not Ready, which Kubernetes puts before any cost")
    return None


def youngest_first(pod: Pod) -> tuple[float, int, int, float, str]:
    """ebb's last tie-break. Unlike the controller's, it does not change as time passes."""
    ready_since, created = pod.ready_since or math.inf, pod.created or math.inf
    return -ready_since, -pod.restarts[0], -pod.restarts[1], -created, pod.key


def node_ranks(cluster: Cluster, replica_set: Workload) -> Counter[str]:
    """Active pods on each node, over all ReplicaSets of the same owner. Empty with no owner."""
    siblings = cluster.replica_sets_of(replica_set.owner.ref) if replica_set.owner else []
    return Counter(pod.node_name for sibling in siblings for pod in cluster.active_pods(sibling))


def stock_order(
    pods: Sequence[Pod], ranks: Counter[str], now: float, takes_turns: bool = False
) -> list[Pod]:
    """One possible order without ebb's own costs. Ties go by name, or to nodes in turn."""
    ordered = sorted(pods, key=lambda pod: pod.key)
    if takes_turns:
        turns: defaultdict[str, Iterator[int]] = defaultdict(count)
        ordered.sort(key=lambda pod: next(turns[pod.node_name]))
    return controller_order(ordered, ranks, now)


def controller_order(pods: Sequence[Pod], ranks: Counter[str], now: float) -> list[Pod]:
    """The comparison has ties and cycles, so the order in which the pods are given counts."""

    def by_age(a: Pod, b: Pod, a_time: float | None, b_time: float | None) -> int:
        if a_time is None or b_time is None:
            return -1 if a_time is None else 1
        return _compare((_bucket(now - a_time), a.uid), (_bucket(now - b_time), b.uid))

    def compare(a: Pod, b: Pod) -> int:
        if first := _compare(leading[a.key], leading[b.key]):
            return first
        if a.ready and a.ready_since != b.ready_since:
            return by_age(a, b, a.ready_since, b.ready_since)
        if a.restarts != b.restarts:
            return _compare(b.restarts, a.restarts)
        return by_age(a, b, a.created, b.created) if a.created != b.created else 0

    leading = {pod.key: (*health(pod), foreign_cost(pod), -ranks[pod.node_name]) for pod in pods}
    return sorted(pods, key=cmp_to_key(compare))


def stock_reason(pod: Pod, ranks: Counter[str]) -> Reason:
    if unhealthy := health_reason(pod):
        return unhealthy
    if cost := foreign_cost(pod):
        return Reason(Code.DELETION_COST, f"its deletion cost is {cost}")
    if ranks[pod.node_name] > 1:
        return doubled_up(pod.node_name, ranks[pod.node_name])
    return STOCK_AGE


def doubled_up(node: str, pods: int) -> Reason:
    return Reason(Code.DOUBLED_UP, f"{pods} of the workload's pods share {node}", (f"Node/{node}",))


def _bucket(age: float) -> int:
    return int(age * 1e9).bit_length() - 1 if age > 0 else -1


def _compare(a: tuple[int | str, ...], b: tuple[int | str, ...]) -> int:
    if a == b:
        return 0
    return 1 if a > b else -1
