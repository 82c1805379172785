"""Which nodes the consolidation loop may drain."""

from ebb.model.node_removal import is_empty
from ebb.model.node_usage import usage_of
from ebb.model.objects import Node
from ebb.model.reasons import Code, Reason
from ebb.model.spec.selectors import parse_selector
from ebb.moves.view import ClusterView


class LoopLimits:
    """The loop's settings and scope, and the nodes for which it has recently found no plan."""

    def __init__(self, view: ClusterView, refused: dict[str, Reason]) -> None:
        self._view = view
        self.refused = refused
        self._selector = parse_selector(view.settings.loops.node_selector)
        self._leaves: dict[str, bool] = {}

    def selects(self, node: Node) -> bool:
        threshold = self._view.settings.loops.threshold
        if threshold < 1 and usage_of(self._view.cluster, node).utilisation > threshold:
            return False
        return self._selector.matches(node.labels)

    def is_in_scope(self, node: Node) -> bool:
        """The loop may move its pods, however full it is."""
        return self._selector.matches(node.labels) and not self.objection(node)

    def objection(self, node: Node) -> Reason | None:
        """The node is cordoned, or it has a pod that the loop may not move."""
        blockers = self._view.checks.drain_blockers(node)
        return next((why for why in blockers if why.code != Code.COOLING_DOWN), None)

    def leaves(self, node: Node) -> bool:
        """Whether the node has pods, and the loop will not drain it."""
        if node.name not in self._leaves:
            self._leaves[node.name] = not is_empty(self._view.cluster, node) and bool(
                node.name in self.refused or not self.selects(node) or self.objection(node)
            )
        return self._leaves[node.name]
