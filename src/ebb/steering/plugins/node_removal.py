"""A pod on a node that is on its way out would be evicted soon, so it goes for free."""

from collections.abc import Iterable

from ebb.model.markers import RemovalState
from ebb.model.node_kinds import is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import FixedScorer, Plugin, ScaleDown, Scorer


def _scorers(removal_state: RemovalState, scale_down: ScaleDown) -> Iterable[Scorer[str]]:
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
    code = Code(f"node-{removal_state.value}")
    if signs:
        yield FixedScorer(
            group=lambda pod: pod.node_name if pod.node_name in signs else "",
            score=lambda name: int(name in signs),
            reason=lambda name: Reason(code, f"{name} {signs[name]}", (f"Node/{name}",)),
        )


class NodeGoing(Plugin):
    """Takes the pods on nodes that are being removed."""

    tier = 2

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[str]]:
        return _scorers(RemovalState.GOING, scale_down)


class NodeUnwanted(Plugin):
    """Takes the pods on nodes that are cordoned, drifted, near their expiry or virtual."""

    tier = 4.1

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[str]]:
        return _scorers(RemovalState.UNWANTED, scale_down)
