"""A pod on a node that is on its way out would be evicted soon, so it goes for free."""

from collections.abc import Iterable

from ebb.model.markers import RemovalState
from ebb.model.node_kinds import is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import Plugin, ScaleDown, Scorer


class OnNodeBeingRemoved(Scorer[str | None]):
    """1 for a pod on a node in that state."""

    def __init__(self, removal_state: RemovalState, signs: dict[str, str]) -> None:
        self._removal_state = removal_state
        self._signs = signs

    def group(self, pod: Pod) -> str | None:
        return pod.node_name if pod.node_name in self._signs else None

    def score(self, group: str | None) -> int:
        return int(group is not None)

    def reason(self, group: str | None) -> Reason:
        message = f"{group} {self._signs[group or '']}"
        return Reason(Code(f"node-{self._removal_state.value}"), message, (f"Node/{group}",))


def _scorers(removal_state: RemovalState, scale_down: ScaleDown) -> list[OnNodeBeingRemoved]:
    cluster = scale_down.what_if.cluster
    nodes = cluster.nodes
    signs = {}
    for name in {pod.node_name for pod in scale_down.candidates}:
        sign = None
        if node := nodes.get(name):
            sign = removal_evidence(removal_state, cluster, node, scale_down.now)
            if not sign and removal_state is RemovalState.UNWANTED and is_virtual(node):
                sign = "bills by the pod"
        elif name and nodes and removal_state is RemovalState.GOING:
            sign = "no longer exists"
        if sign:
            signs[name] = sign
    return [OnNodeBeingRemoved(removal_state, signs)] if signs else []


class NodeGoing(Plugin):
    """Takes the pods on nodes that are being removed."""

    tier = 2

    def scorers(self, scale_down: ScaleDown) -> Iterable[OnNodeBeingRemoved]:
        return _scorers(RemovalState.GOING, scale_down)


class NodeUnwanted(Plugin):
    """Takes the pods on nodes that are cordoned, drifted, near their expiry or virtual."""

    tier = 4.1

    def scorers(self, scale_down: ScaleDown) -> Iterable[OnNodeBeingRemoved]:
        return _scorers(RemovalState.UNWANTED, scale_down)
