"""How much is on a node."""

from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Node, Pod, size_of

SIZED = ("cpu", "memory", "pods")

Size = tuple[int, int, int]


def must_move(pod: Pod) -> bool:
    return pod.active and not pod.belongs_to_node and not pod.is_placeholder


class NodeUsage(NamedTuple):
    """What a node's pods request, by whether they would have to move."""

    moving_pods: list[Pod]
    moving: Size
    staying: Size
    """DaemonSet, static and terminating pods."""
    room: Size
    expendable: list[Pod]
    """They need no place elsewhere, and count as staying."""

    @property
    def utilisation(self) -> float:
        """As Cluster Autoscaler has it: the larger share of cpu and memory that is requested."""
        shares = (
            (self.moving[index] + self.staying[index]) / max(self.room[index], 1)
            for index in (0, 1)
        )
        return max(shares)

    @property
    def usable(self) -> Size:
        """What the cluster loses with this node."""
        cpu, memory, pods = (
            max(0, amount - held) for amount, held in zip(self.room, self.staying, strict=True)
        )
        return cpu, memory, pods


def usage_of(cluster: Cluster, node: Node, expendable_below: int | None = None) -> NodeUsage:
    moving_pods: list[Pod] = []
    staying: list[Pod] = []
    pods = cluster.pods_by_node[node.name]
    for key in sorted(pods):
        (moving_pods if must_move(pods[key]) else staying).append(pods[key])
    expendable = []
    if expendable_below is not None:
        expendable = [pod for pod in moving_pods if pod.shape.priority < expendable_below]
    if expendable:
        moving_pods = [pod for pod in moving_pods if pod not in expendable]
        staying += expendable
    cpu, memory, slots = (node.allocatable.get(resource, 0) for resource in SIZED)
    return NodeUsage(
        moving_pods, size_of(moving_pods), size_of(staying), (cpu, memory, slots), expendable
    )
