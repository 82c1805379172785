"""ebb's choice beside stock Kubernetes' choice."""

from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, Workload
from ebb.model.reasons import Code, Reason, counted
from ebb.steering.chooser import Choice, Victim, VictimChooser


class Explanation(NamedTuple):
    """All that `ebb explain` shows."""

    replica_set: Workload
    replicas: int
    pods: list[Pod]
    victims: list[Victim]
    stock: list[Victim]
    warnings: list[Reason]
    zone_of_node: dict[str, str | None]


def explain(
    cluster: Cluster, replica_set: Workload, replicas: int, chooser: VictimChooser, choice: Choice
) -> Explanation:
    pods = chooser.pods
    warnings = list(choice.warnings)
    if not choice.victims:
        message = f"it has {counted(len(pods), 'active pod')}, so none has to go"
        warnings.append(Reason(Code.NO_SCALE_DOWN, message))
    nodes = {pod.node_name: cluster.nodes.get(pod.node_name) for pod in pods}
    if missing := sorted(name for name, node in nodes.items() if name and node is None):
        message = f"{counted(len(missing), 'node')} with its pods on cannot be found"
        warnings.append(
            Reason(Code.UNKNOWN_NODE, message, tuple(f"Node/{name}" for name in missing))
        )
    zones = {name: node.zone if node else None for name, node in nodes.items()}
    stock = chooser.stock_victims(replicas)
    return Explanation(replica_set, replicas, pods, choice.victims, stock, warnings, zones)
