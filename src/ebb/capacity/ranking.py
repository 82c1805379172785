"""Which nodes can be emptied, and in what order to try."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from ebb.autoscalers.rules import PodRules
from ebb.capacity.anchors import choose_anchors
from ebb.model.markers import CA_DAEMON, MIRROR, SYSTEM_NAMESPACE, RemovalState
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import numbered
from ebb.model.objects import Node, Pod, PodShape
from ebb.model.opt_outs import OPT_OUT_ANNOTATIONS
from ebb.model.ownership import workload_of
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Owner, Ref
from ebb.model.settings import Strategy
from ebb.moves.view import ClusterView

# What a pod weighs that is sure to leave by itself, that is being scaled by hand, and that stays.
_LEAVING, _SCALING, _STAYING = 10, 625, 1000
# A spread lets a pod go only in its domain's turn, and there are usually three zones.
_TURNS = 3
# More than the pods of any node weigh.
_ANCHORED = 10_000 * _STAYING
_BLOCKING_ANNOTATIONS = frozenset({*OPT_OUT_ANNOTATIONS, MIRROR, CA_DAEMON})
_REMOVAL_STATES = tuple(RemovalState)
_TEMPORARY_BLOCKERS = (
    Code.ALREADY_GOING,
    Code.NOMINATED_POD,
    Code.JOB_WOULD_FAIL,
    Code.POOL_FROZEN,
)


_Weighed = tuple[Owner | None, PodRules, int | None]


@dataclass(slots=True)
class NodeLoad:
    """What has to leave a node before it is empty."""

    node: Node
    pods: int = 0
    weight: int = 0
    cpu: int = 0
    """Its DaemonSets' too."""


class Ranking:
    """Orders the nodes, from the likeliest to be emptied."""

    def __init__(
        self,
        view: ClusterView,
        scaling: Ref | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """`scaling` is the workload that is shrinking now, and so is not static."""
        self._cluster = cluster = view.cluster
        self._now = view.now
        self._settings = settings = view.settings.nodes
        self._scaling = scaling
        self._progress = progress
        self._has_anchors = settings.ranking is Strategy.LIKELIEST
        self.anchors = cluster.ebbing.anchors if self._has_anchors else {}
        self._gate = view.checks
        self.autoscalers = self._gate.autoscalers
        self._weights: dict[PodShape, _Weighed] = {}

    def node_load(self, node: Node, pods: Iterable[Pod]) -> NodeLoad | None:
        """None if the node cannot be emptied."""
        if any(reason.code not in _TEMPORARY_BLOCKERS for reason in self._gate.node_blockers(node)):
            return None
        count = total = cpu = 0
        rules = self.autoscalers.rules(node.name)
        for pod in pods:
            if (weight := self._weight(pod, rules)) is None:
                return None
            count += weight > 0
            total += weight
            cpu += pod.requests.get("cpu", 0)
        return NodeLoad(node, count, total, cpu)

    def first_blocker(self, node: Node) -> Reason | None:
        """Why it has no `node_load`."""
        blockers = chain(self._gate.node_blockers(node), self._gate.blockers_on(node))
        return next((why for why in blockers if why.code not in _TEMPORARY_BLOCKERS), None)

    def weight(self, pod: Pod) -> int | None:
        """How firmly it holds its node: 0 if it goes with the node, None if it blocks it."""
        return self._weight(pod, self.autoscalers.rules(pod.node_name))

    def _weight(self, pod: Pod, rules: PodRules) -> int | None:
        if pod.annotations and not _BLOCKING_ANNOTATIONS.isdisjoint(pod.annotations):
            return self._weigh(pod)
        known = self._weights.get(pod.shape)
        if known is None or known[1] is not rules or known[0] != pod.owner:
            known = self._weights[pod.shape] = pod.owner, rules, self._lasting_weight(pod, rules)
        return known[2]

    def score(self, node_load: NodeLoad) -> int:
        """The highest is emptied first."""
        node, pods = node_load.node, node_load.pods
        cpu = node.allocatable.get("cpu", 0)
        match self._settings.ranking:
            case Strategy.LIKELIEST:
                need = self.anchors.get(node.name)
                return -_ANCHORED - need if need else -node_load.weight
            case Strategy.FEWEST_PODS:
                return -pods
            case Strategy.MOST_UNALLOCATED:
                return (cpu - node_load.cpu) // max(pods, 1)
            case Strategy.SMALLEST:
                return -cpu * 1000 - pods
            case Strategy.LARGEST:
                return cpu * 1000 - pods
            case Strategy.RANDOM:
                seeded = f"{self._settings.seed} {node.name}".encode()
                return int.from_bytes(hashlib.sha256(seeded).digest()[:3])

    def in_order(self, nodes: Iterable[Node] | None = None) -> Iterator[Node]:
        """Those that can be emptied, of these or of all. Those on their way out come first."""
        cluster, keys = self._cluster, {}
        for node in cluster.nodes.values() if nodes is None else nodes:
            # An anchor's pods are read only if the caller gets that far.
            if (
                node_load := NodeLoad(node)
                if node.name in self.anchors
                else self._current_load(node)
            ):
                removal_states = [
                    removal_evidence(removal_state, cluster, node, self._now) is None
                    for removal_state in _REMOVAL_STATES
                ]
                keys[node.name] = (*removal_states, -self.score(node_load), node.name)
        for name in sorted(keys, key=keys.__getitem__):
            if name not in self.anchors or self._current_load(cluster.nodes[name]):
                yield cluster.nodes[name]

    def anchor_anew(self) -> None:
        cluster = self._cluster
        pinned: list[Node] = []
        others: list[Node] = []
        if not self._has_anchors or not any(True for _ in cluster.hpas_by_target):
            self.anchors = {}
            return
        for node in cluster.nodes.values():
            if not any(
                removal_evidence(removal_state, cluster, node, self._now)
                for removal_state in _REMOVAL_STATES
            ):
                (others if self._current_load(node) else pinned).append(node)
        self.anchors = numbered(choose_anchors(cluster, pinned, others, self._progress))

    def _current_load(self, node: Node) -> NodeLoad | None:
        self._progress("Ranking the nodes", 0, 0)
        pods = self._cluster.pods_by_node[node.name].values()
        return self.node_load(node, [pod for pod in pods if not pod.terminating])

    def _lasting_weight(self, pod: Pod, rules: PodRules) -> int | None:
        """Kept from one ranking to the next: on a large cluster, weighing is most of a choice."""
        memo = self._cluster.memo_in(pod.shape.namespace)
        # What a system pod weighs changes with its age.
        if pod.namespace in (self._scaling and self._scaling.namespace, SYSTEM_NAMESPACE):
            return self._weigh(pod)
        known: _Weighed | None = memo.get(pod.shape)
        if known is None or known[0] != pod.owner or known[1] is not rules:
            known = memo[pod.shape] = pod.owner, rules, self._weigh(pod)
        return known[2]

    def _weigh(self, pod: Pod) -> int | None:
        weight = 0 if pod.belongs_to_node else self._wait(pod)
        may_leave = 0 < weight < _STAYING
        # Only an annotation protects a pod that may be scaled away.
        if pod.annotations or not may_leave:
            blockers = self._gate.lasting_blockers(pod, may_leave)
            if any(reason.code not in _TEMPORARY_BLOCKERS for reason in blockers):
                return None
        return weight

    def _wait(self, pod: Pod) -> int:
        """How much of its workload's way down to the HPA's minimum it takes to be rid of it.

        A workload with many pods to spare sheds one soon, and one with few makes its node wait.
        """
        ref = workload_of(self._cluster, pod)
        if ref.traits.is_batch:
            return _LEAVING
        workload = self._cluster.workloads.get(ref)
        for hpa in self._cluster.hpas_by_target[ref].values():
            if workload and workload.replicas > hpa.min_replicas:
                spare = (workload.replicas - hpa.min_replicas) / (_TURNS if pod.shape.spread else 1)
                return _LEAVING + int((_STAYING - _LEAVING) / (1 + spare))
        return _SCALING if ref == self._scaling else _STAYING
