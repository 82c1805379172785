"""Shed pods from the nodes that are nearest to empty: only an empty node stops costing money."""

from collections.abc import Iterable

from ebb.capacity.ranking import NodeLoad, Ranking
from ebb.model.objects import Pod
from ebb.model.ownership import workload_ref
from ebb.model.reasons import Code, Reason, counted
from ebb.model.settings import NodeSettings, Settings, Strategy
from ebb.moves.view import ClusterView
from ebb.steering.framework import MAX_SCORE, Plugin, ScaleDown, Scorer

_Group = tuple[str, int, int] | None
"""A node, with the weight and cpu of one candidate. None for nodes that cannot be emptied."""


class ByRank(Scorer[_Group]):
    """A pod scores its node's rank, which rises as the node empties."""

    def __init__(self, scale_down: ScaleDown, settings: NodeSettings) -> None:
        what_if, scaling = scale_down.what_if, workload_ref(scale_down.replica_set)
        self._strategy = settings.ranking
        self._ranking = Ranking(
            ClusterView(what_if.cluster, scale_down.now, Settings(nodes=settings)), scaling
        )
        self._loads: dict[str, NodeLoad] = {}
        self._groups: dict[str, set[_Group]] = {}
        for name in {pod.node_name for pod in scale_down.candidates}:
            node = what_if.cluster.nodes.get(name)
            if node and name in self._ranking.anchors:
                # Its rank does not depend on its pods, and most nodes are anchors.
                self._loads[name], self._groups[name] = NodeLoad(node), set()
            elif node and (node_load := self._ranking.node_load(node, what_if.pods_on(name))):
                self._loads[name], self._groups[name] = node_load, set()

    def group(self, pod: Pod) -> _Group:
        if pod.node_name not in self._loads:
            return None
        group = pod.node_name, self._ranking.weight(pod) or 0, pod.requests.get("cpu", 0)
        self._groups[pod.node_name].add(group)
        return group

    def score(self, group: _Group) -> int:
        return self._ranking.score(self._loads[group[0]]) if group else -MAX_SCORE

    def shift(self, group: _Group, by: int) -> Iterable[_Group]:
        if group is None:
            return ()
        node, weight, cpu = group
        node_load = self._loads[node]
        node_load.pods += by
        node_load.weight += by * weight
        node_load.cpu += by * cpu
        return self._groups[node]

    def reason(self, group: _Group) -> Reason:
        node = group[0] if group else ""
        left, about = self._loads[node].pods - 1, (f"Node/{node}",)
        if node in self._ranking.anchors:
            return Reason(
                Code.NODE_RANK, f"{node} is needed less than the other pods' nodes", about
            )
        if left > 0 and self._strategy not in (Strategy.LIKELIEST, Strategy.FEWEST_PODS):
            return Reason(Code.NODE_RANK, f"{node} ranks high by `{self._strategy}`", about)
        outcome = (
            f"leaves just {counted(left, 'pod')} of any workload on" if left > 0 else "empties"
        )
        return Reason(Code.EMPTIEST_NODE, f"removing it {outcome} {node}", about)


class NodeRank(Plugin):
    """Takes the pods on the nodes that are likeliest to be emptied."""

    tier = 4.4
    volatile = True

    def __init__(self, settings: NodeSettings) -> None:
        self._settings = settings

    def scorers(self, scale_down: ScaleDown) -> Iterable[ByRank]:
        return [ByRank(scale_down, self._settings)]
