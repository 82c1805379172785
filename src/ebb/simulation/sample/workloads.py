"""The workloads of a sample, and how many pods each keeps.

A small workload is kept whole or left out, since its spreads and PDBs mean something else at half
its size. A large one is made smaller, or it alone would decide the result.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, size_of
from ebb.model.ownership import workload_of
from ebb.model.refs import Ref
from ebb.simulation.deployments import scalable

_SMALLEST_CUT = 9


class Member(NamedTuple):
    """A workload in the sample."""

    pods: list[Pod]
    share: float
    """Of its real size."""


def choose_workloads(
    cluster: Cluster,
    kinds: Mapping[str, Hashable],
    shares: Mapping[Hashable, float],
    swings: Mapping[Ref, float],
) -> dict[Ref, Member]:
    """`kinds` has each node's kind, and `shares` the share to take of each kind's requests.

    A workload with no node has the kind None. `swings` has each one's mean size over the time that
    is played, divided by its present size.
    """
    pods: dict[Ref, list[Pod]] = {ref: [] for ref in scalable(cluster)}
    for _, pod in sorted(cluster.pods.items()):
        if not pod.belongs_to_node:
            pods.setdefault(workload_of(cluster, pod), []).append(pod)
    at_home: dict[Hashable, dict[Ref, list[Pod]]] = {}
    for ref, own in pods.items():
        homes = Counter(kinds[pod.node_name] for pod in own if pod.node_name)
        at_home.setdefault(max(homes, key=homes.__getitem__, default=None), {})[ref] = own
    return {
        ref: member
        for kind, workloads in at_home.items()
        for ref, member in _take(cluster, workloads, shares[kind], swings)
    }


def _take(
    cluster: Cluster, workloads: Mapping[Ref, list[Pod]], share: float, swings: Mapping[Ref, float]
) -> Iterator[tuple[Ref, Member]]:
    """Goes through alike workloads in turn, and takes one whenever the sample has fallen behind."""
    totals = size_of([pod for pods in workloads.values() for pod in pods])

    def mass(pods: Sequence[Pod]) -> float:
        parts = zip(size_of(pods), totals, strict=True)
        return sum(amount / max(total, 1) for amount, total in parts) or 1 / len(workloads)

    def likeness(ref: Ref) -> tuple[object, ...]:
        pods = workloads[ref]
        notes = sorted({key for pod in pods for key in pod.annotations})
        # The smallest come last, so that little is left over.
        return ref not in swings, ref.kind, notes, round(swings.get(ref, 1), 1), -mass(pods), ref

    behind = 0.0
    for ref in sorted(workloads, key=likeness):
        pods = workloads[ref]
        kept = _first_to_keep(cluster, ref, pods)[: max(round(share * len(pods)), _SMALLEST_CUT)]
        behind += share * mass(pods)
        if behind >= mass(kept) / 2:
            behind -= mass(kept)
            yield ref, Member(kept, len(kept) / len(pods) if pods else 1)


def _first_to_keep(cluster: Cluster, ref: Ref, pods: list[Pod]) -> list[Pod]:
    """A StatefulSet's lowest ordinals, and for others one from each zone in turn."""
    if (workload := cluster.workloads.get(ref)) and workload.members:
        return sorted(pods, key=lambda pod: (len(pod.key), pod.key))
    seen: Counter[str | None] = Counter()
    turns = {}
    for pod in pods:
        zone = cluster.nodes[pod.node_name].zone if pod.node_name else None
        seen[zone] += 1
        turns[pod.key] = seen[zone]
    return sorted(pods, key=lambda pod: turns[pod.key])
