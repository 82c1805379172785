"""A layout with templates of new nodes, which count for nothing until they are opened."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ebb.autoscalers.node_types import Offering
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.model.objects import Node, Pod
from ebb.moves.view import ClusterView
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.placer import Placer

T = TypeVar("T")


class NewNode(NamedTuple):
    """A node to provision, and the pods that it is for."""

    offering: Offering
    pods: list[Pod]


class OutOfTemplateNodes(Exception):
    """A layout needs more template nodes of an offering."""

    def __init__(self, offering: Offering) -> None:
        self.offering = offering


class TemplateNodes:
    """The cluster's layout, with new nodes that can be opened and closed."""

    def __init__(
        self,
        view: ClusterView,
        supply: NodeSupply,
        counts: Mapping[Offering, int],
        coming: Sequence[Node] = (),
        takes_pods: Callable[[Node], bool] = lambda _: True,
    ) -> None:
        """`coming` nodes have been launched, and are not in the cluster yet."""
        self.supply = supply
        nodes = [node for _, node in sorted(view.cluster.nodes.items())]
        targets = [view.takes_moved_pods(node) for node in nodes]
        going = [position for position, node in enumerate(nodes) if view.is_going(node)]
        self._coming = range(len(nodes), len(nodes) + len(coming))
        nodes += coming
        self.offering_of: dict[int, Offering] = {}
        self._slots: dict[Offering, range] = {}
        for offering, count in counts.items():
            slots = self._slots[offering] = range(len(nodes), len(nodes) + count)
            self.offering_of |= dict.fromkeys(slots, offering)
            nodes += [offering.node(f"(new node {slot})") for slot in slots]
        self.layout = layout = view.layout(nodes)
        self.placer = Placer(layout)
        self.placer.targets[: len(targets)] = targets
        self.placer.targets &= np.fromiter(map(takes_pods, nodes), bool)
        self._maker = MovingPods(layout, view.schedulers)
        self._moving: dict[str, MovingPod] = {}
        self._in_zone = Counter(node.zone for node in nodes[: self._coming.stop])
        for node in self.offering_of:
            layout.set_state(node, NodeState.DELETED)
        for node in going:
            layout.set_state(node, NodeState.DRAINED)

    def expect(self, pods: Iterable[Pod]) -> list[MovingPod]:
        """Call it before any pod moves: a count that is made later would miss the new daemons."""
        self._moving = {moving.pod.key: moving for moving in self._maker.of(pods)}
        for node in self._coming:
            self._start_daemons(node)
        return list(self._moving.values())

    def opened(self) -> list[int]:
        first = self._coming.stop
        return [first + int(offset) for offset in np.flatnonzero(self.layout.is_open[first:])]

    def nodes_by_zone(self) -> Counter[str | None]:
        return self._in_zone + Counter(
            self.offering_of[position].zone for position in self.opened()
        )

    def open(self, offering: Offering) -> int:
        node = next((slot for slot in self._slots[offering] if not self.layout.is_open[slot]), None)
        if node is None:
            raise OutOfTemplateNodes(offering)
        self.layout.set_state(node, NodeState.OPEN)
        self._start_daemons(node)
        return node

    def close(self, node: int) -> None:
        self.layout.remove_pods(list(self.layout.pods_on[node].values()))
        self.layout.set_state(node, NodeState.DELETED)

    def arrivals(self, node: int) -> list[MovingPod]:
        return [self._moving[key] for key in self.layout.pods_on[node] if key in self._moving]

    def _start_daemons(self, node: int) -> None:
        for pod in self.supply.daemons.on(self.layout.table.nodes[node]):
            self.layout.add_pod(pod, node, pod.requests)


def with_enough_template_nodes(
    counts: dict[Offering, int], work: Callable[[Mapping[Offering, int]], T]
) -> T:
    """A layout's nodes are fixed, so the work starts again with more if they run out."""
    while True:
        try:
            return work(counts)
        except OutOfTemplateNodes as error:
            for offering in counts:
                if offering.type is error.offering.type:
                    counts[offering] *= 4
