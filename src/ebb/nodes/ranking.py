"""Which nodes can be emptied, and in what order to try."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ebb.config.settings import NodeSettings, Strategy
from ebb.model.cluster import Cluster
from ebb.model.markers import CA_DAEMON, MIRROR, Fate
from ebb.model.objects import Node, Pod
from ebb.model.opt_outs import OPT_OUT_ANNOTATIONS
from ebb.model.ownership import workload_of
from ebb.model.policies import Autoscaler
from ebb.model.refs import Ref
from ebb.nodes.fate import sign_of
from ebb.nodes.pins import Pins

# A pod that is sure to leave by itself weighs the first, and one that never will the second.
_LEAVING, _STAYING = 10, 40
_TELLING = frozenset({*OPT_OUT_ANNOTATIONS, MIRROR, CA_DAEMON})
_PASSING_PINS = ("already-going", "nominated-pod", "job-would-fail")


@dataclass(slots=True)
class Holding:
    """What has to leave a node before it is empty."""

    node: Node
    pods: int = 0
    weight: int = 0
    cpu: int = 0
    """Its DaemonSets' too."""


class Ranking:
    def __init__(
        self, cluster: Cluster, now: float, settings: NodeSettings, scaling: Ref | None = None
    ) -> None:
        """`scaling` is the workload that is shrinking now, and so is not static."""
        self._cluster = cluster
        self._now = now
        self._settings = settings
        self._scaling = scaling
        self._pins = Pins(cluster, now)
        self._weights: dict[object, int | None] = {}

    def holding(self, node: Node, pods: Iterable[Pod]) -> Holding | None:
        """None if the node cannot be emptied."""
        if any(it.code not in _PASSING_PINS for it in self._pins.of_node(node)):
            return None
        count = total = cpu = 0
        for pod in pods:
            if (weight := self.weight(pod)) is None:
                return None
            count += weight > 0
            total += weight
            cpu += pod.requests.get("cpu", 0)
        return Holding(node, count, total, cpu)

    def weight(self, pod: Pod) -> int | None:
        """How firmly it holds its node: 0 if it goes with the node, None if it pins it."""
        if pod.annotations and not _TELLING.isdisjoint(pod.annotations):
            return self._weigh(pod)
        like = pod.shape, pod.owner
        if like not in self._weights:
            self._weights[like] = self._weigh(pod)
        return self._weights[like]

    def score(self, holding: Holding) -> int:
        """The highest is emptied first."""
        node, pods = holding.node, holding.pods
        cpu = node.allocatable.get("cpu", 0)
        match self._settings.ranking:
            case Strategy.LIKELIEST:
                return -holding.weight
            case Strategy.FEWEST_PODS:
                return -pods
            case Strategy.MOST_UNALLOCATED:
                return (cpu - holding.cpu) // max(pods, 1)
            case Strategy.SMALLEST:
                return -cpu * 1000 - pods
            case Strategy.LARGEST:
                return cpu * 1000 - pods
            case Strategy.RANDOM:
                seeded = f"{self._settings.seed} {node.name}".encode()
                return int.from_bytes(hashlib.sha256(seeded).digest()[:3])

    def in_order(self) -> list[Node]:
        """The nodes that can be emptied. Those that are on their way out anyway come first."""
        cluster, keys = self._cluster, {}
        for name, node in cluster.nodes.items():
            pods = (it for it in cluster.pods_by_node[name].values() if not it.terminating)
            if holding := self.holding(node, pods):
                fates = [sign_of(fate, cluster, node, self._now) is None for fate in Fate]
                keys[name] = (*fates, -self.score(holding), name)
        return [cluster.nodes[name] for name in sorted(keys, key=keys.__getitem__)]

    def _weigh(self, pod: Pod) -> int | None:
        chance = self._chance_to_leave(pod)
        if any(it.code not in _PASSING_PINS for it in self._pins.lasting(pod, chance > 0)):
            return None
        return 0 if pod.belongs_to_node else round(_STAYING - chance * (_STAYING - _LEAVING))

    def _chance_to_leave(self, pod: Pod) -> float:
        """The share of its workload's pods that are above the HPA's minimum."""
        ref = workload_of(self._cluster, pod)
        if ref.kind in ("Job", "CronJob"):
            return 1
        workload, minimum = self._cluster.workloads.get(ref), self._minimums.get(ref)
        if workload and minimum is not None and workload.replicas > minimum:
            return 1 - minimum / workload.replicas
        return 0.5 if ref == self._scaling else 0

    @cached_property
    def _minimums(self) -> dict[Ref, int]:
        return {it.target: it.min_replicas for it in self._cluster.every(Autoscaler)}
