"""Node labels change after a pod is placed, and the scheduler places pods against preferences."""

from collections.abc import Iterable

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.model.spec.selectors import ANY_NODE, NodeFilter
from ebb.steering.framework import Plugin, ScaleDown, Scorer


class OffRequiredNodes(Scorer[NodeFilter | None]):
    """A group is the rule that its pods break."""

    def __init__(self, scale_down: ScaleDown) -> None:
        self._nodes = scale_down.what_if.cluster.nodes

    def group(self, pod: Pod) -> NodeFilter | None:
        node, rule = self._nodes.get(pod.node_name), pod.shape.node_filter
        return None if node is None or rule.matches(node.name, node.labels) else rule

    def score(self, group: NodeFilter | None) -> int:
        return int(group is not None)

    def reason(self, group: NodeFilter | None) -> Reason:
        return Reason(Code.NODE_AFFINITY, f"its node no longer has what it requires: {group}")


class OffPreferredNodes(Scorer[int]):
    """A group is the weight of the preferences that its pods' nodes miss."""

    def __init__(self, scale_down: ScaleDown) -> None:
        self._nodes = scale_down.what_if.cluster.nodes

    def group(self, pod: Pod) -> int:
        node = self._nodes.get(pod.node_name)
        if node is None:
            return 0
        terms = pod.shape.preferred_nodes
        return sum(weight for weight, term in terms if not term.matches(node.name, node.labels))

    def score(self, group: int) -> int:
        return group

    def reason(self, group: int) -> Reason:
        return Reason(
            Code.PREFERRED_NODE_AFFINITY, f"its node misses preferences of weight {group}"
        )


class RequiredNodeAffinity(Plugin):
    """Takes the pods whose node no longer has the labels that they require."""

    tier = 1.3

    def scorers(self, scale_down: ScaleDown) -> Iterable[OffRequiredNodes]:
        if any(shape.node_filter != ANY_NODE for shape in scale_down.shapes):
            yield OffRequiredNodes(scale_down)


class PreferredNodeAffinity(Plugin):
    """Takes the pods whose node misses their preferences."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[OffPreferredNodes]:
        if any(shape.preferred_nodes for shape in scale_down.shapes):
            yield OffPreferredNodes(scale_down)
