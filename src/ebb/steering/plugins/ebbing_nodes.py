"""All workloads draw from the same few nodes, or each would half empty a different set."""

from collections.abc import Iterable

from ebb.model.node_removal import is_ebbing
from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import Plugin, ScaleDown, Scorer


class OnEbbingNode(Scorer[str | None]):
    """1 for a pod on an ebbing node."""

    def __init__(self, ebbing: set[str]) -> None:
        self._ebbing = ebbing

    def group(self, pod: Pod) -> str | None:
        return pod.node_name if pod.node_name in self._ebbing else None

    def score(self, group: str | None) -> int:
        return int(group is not None)

    def reason(self, group: str | None) -> Reason:
        return Reason(Code.EBBING_NODE, f"{group} is ebbing", (f"Node/{group}",))


class EbbingNodes(Plugin):
    """Takes the pods on ebbing nodes first."""

    tier = 4.3
    volatile = True

    def scorers(self, scale_down: ScaleDown) -> Iterable[OnEbbingNode]:
        cluster = scale_down.what_if.cluster
        names = {pod.node_name for pod in scale_down.candidates} & cluster.nodes.keys()
        ebbing = {name for name in names if is_ebbing(cluster, cluster.nodes[name])}
        return [OnEbbingNode(ebbing)] if ebbing else []
