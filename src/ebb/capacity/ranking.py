"""The one order in which nodes should empty, and why a node has no place in it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ebb.autoscalers.rules import PodRules
from ebb.capacity.anchors import choose_anchors
from ebb.capacity.forecast.outlook import outlook_of
from ebb.capacity.loop_limits import LoopLimits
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

# These are the weights of a pod that is sure to leave, that is scaled by hand, and that stays.
_LEAVING, _SCALING, _STAYING = 10, 625, 1000
# A spread lets a pod go only in its domain's turn, and there are usually three zones.
_TURNS = 3
# This is more than the pods of any node weigh.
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
    """This includes its DaemonSets."""


class Ranking:
    """Orders the nodes, from the likeliest to be emptied."""

    def __init__(
        self,
        view: ClusterView,
        scaling: Ref | None = None,
        progress: Progress = no_progress,
        loop: LoopLimits | None = None,
    ) -> None:
        """`scaling` is the workload that is shrinking now. `loop` is given if the loop drains."""
        self._cluster = cluster = view.cluster
        self._view = view
        self._loop = loop
        self._settings = settings = view.settings.nodes
        self._scaling = scaling
        self._progress = progress
        self._has_anchors = settings.ranking is Strategy.LIKELIEST
        self.anchors = cluster.ebbing.anchors if self._has_anchors else {}
        self._checks = view.checks
        self._autoscalers = self._checks.autoscalers
        self._weights: dict[PodShape, _Weighed] = {}

    def node_load(self, node: Node, pods: Iterable[Pod]) -> NodeLoad | None:
        """None if the node cannot be emptied."""
        if any(
            reason.code not in _TEMPORARY_BLOCKERS for reason in self._checks.node_blockers(node)
        ):
            return None
        count = total = cpu = 0
        rules = self._autoscalers.rules(node.name)
        for pod in pods:
            if (weight := self._weight(pod, rules)) is None:
                return None
            count += weight > 0
            total += weight
            cpu += pod.requests.get("cpu", 0)
        return NodeLoad(node, count, total, cpu)

    def pod_blocker(self, node: Node) -> Reason | None:
        """What keeps the loop from draining a node that the autoscaler would remove once empty."""
        if not self.node_load(node, ()):
            return None
        if self._current_load(node):
            return self._loop.objection(node) if self._loop else None
        blockers = self._checks.blockers_on(node)
        return next((why for why in blockers if why.code not in _TEMPORARY_BLOCKERS), None)

    def ebbing(self) -> Iterator[Node]:
        """The ebbing nodes that can be emptied, in order."""
        nodes, ebbing = self._cluster.nodes, self._cluster.ebbing.nodes
        return self.in_order(nodes[name] for name in ebbing if name in nodes)

    def weight(self, pod: Pod) -> int | None:
        """How firmly it holds its node: 0 if it goes with the node, None if it blocks it."""
        return self._weight(pod, self._autoscalers.rules(pod.node_name))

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

    def in_order(
        self, nodes: Iterable[Node] | None = None, wanted: Callable[[Node], bool] = lambda _: True
    ) -> Iterator[Node]:
        """Those that can be emptied, of these or of all. Those that the loop leaves come last.

        `wanted` is asked at each node's turn, so that the pods of an unwanted anchor are not read.
        """
        loads = []
        for node in self._cluster.nodes.values() if nodes is None else nodes:
            if node.name in self.anchors:
                loads.append(NodeLoad(node))
            elif node_load := self._current_load(node):
                loads.append(node_load)
        left_by_loop = []
        for node in filter(wanted, [each.node for each in sorted(loads, key=self._place)]):
            if node.name in self.anchors and not self._current_load(node):
                continue
            if self._loop and self._loop.leaves(node) and node.name not in self._loop.refused:
                left_by_loop.append(node)
            else:
                yield node
        yield from filter(wanted, left_by_loop)

    def _place(self, node_load: NodeLoad) -> tuple[list[bool], bool, float, str]:
        """The lowest comes first. Nodes that are already on their way out lead."""
        node, is_anchor = node_load.node, node_load.node.name in self.anchors
        trouble: float = -self.score(node_load)
        if self._loop and self._settings.ranking is Strategy.LIKELIEST and not is_anchor:
            # The loop pays for each pod with a move, and a move buys more on an expensive node.
            trouble = node_load.pods / (self._view.catalog.price_of(node) or 1)
        stays = [not evidence for evidence in self._removal_evidence(node)]
        return stays, is_anchor, trouble, node.name

    def _removal_evidence(self, node: Node) -> list[str | None]:
        cluster, now = self._cluster, self._view.now
        return [removal_evidence(state, cluster, node, now) for state in _REMOVAL_STATES]

    def anchor_anew(self) -> None:
        cluster, loop = self._cluster, self._loop
        if not self._has_anchors or not any(True for _ in cluster.hpas_by_target):
            self.anchors = {}
            return
        pinned: list[Node] = []
        others: list[Node] = []
        for node in cluster.nodes.values():
            if not any(self._removal_evidence(node)):
                (others if self._current_load(node) else pinned).append(node)
        unmovable = {node.name for node in others if loop and loop.objection(node)}
        self.anchors = numbered(choose_anchors(cluster, pinned, others, unmovable, self._progress))

    def _current_load(self, node: Node) -> NodeLoad | None:
        self._progress("Ranking the nodes", 0, 0)
        pods = self._cluster.pods_by_node[node.name].values()
        return self.node_load(node, [pod for pod in pods if not pod.terminating])

    def _lasting_weight(self, pod: Pod, rules: PodRules) -> int | None:
        """The cluster keeps the answer, since weighing takes most of a large cluster's choice."""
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
            blockers = self._checks.lasting_blockers(pod, may_leave)
            if any(reason.code not in _TEMPORARY_BLOCKERS for reason in blockers):
                return None
        return weight

    def _wait(self, pod: Pod) -> int:
        """A pod weighs less, the more surplus pods its workload has: one of them leaves sooner."""
        ref = workload_of(self._cluster, pod)
        outlook = outlook_of(self._cluster, ref)
        if outlook.finishes:
            return _LEAVING
        if outlook.surplus:
            chances = outlook.surplus / _TURNS if pod.shape.spread else outlook.surplus
            return _LEAVING + int((_STAYING - _LEAVING) / (1 + chances))
        return _SCALING if ref == self._scaling else _STAYING
