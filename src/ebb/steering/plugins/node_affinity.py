"""Node labels change after a pod is placed, and the scheduler places pods against preferences."""

from collections.abc import Iterable

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.model.spec.selectors import ANY_NODE, NodeFilter
from ebb.steering.framework import FixedScorer, Plugin, ScaleDown, Scorer


class RequiredNodeAffinity(Plugin):
    """Takes the pods whose node no longer has the labels that they require."""

    tier = 1.3

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[NodeFilter | None]]:
        nodes = scale_down.what_if.cluster.nodes

        def broken_rule(pod: Pod) -> NodeFilter | None:
            node, rule = nodes.get(pod.node_name), pod.shape.node_filter
            return None if node is None or rule.matches(node.name, node.labels) else rule

        def reason(rule: NodeFilter | None) -> Reason:
            return Reason(Code.NODE_AFFINITY, f"its node no longer has what it requires: {rule}")

        if any(shape.node_filter != ANY_NODE for shape in scale_down.shapes):
            yield FixedScorer(broken_rule, lambda rule: int(rule is not None), reason)


class PreferredNodeAffinity(Plugin):
    """Takes the pods whose node misses their preferences."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[int]]:
        nodes = scale_down.what_if.cluster.nodes

        def missed_weight(pod: Pod) -> int:
            node = nodes.get(pod.node_name)
            if node is None:
                return 0
            terms = pod.shape.preferred_nodes
            return sum(weight for weight, term in terms if not term.matches(node.name, node.labels))

        def reason(weight: int) -> Reason:
            message = f"its node misses preferences of weight {weight}"
            return Reason(Code.PREFERRED_NODE_AFFINITY, message)

        if any(shape.preferred_nodes for shape in scale_down.shapes):
            yield FixedScorer(missed_weight, lambda weight: weight, reason)
