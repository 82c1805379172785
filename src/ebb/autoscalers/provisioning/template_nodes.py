"""A layout with spare nodes, which count for nothing until they are opened."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ebb.autoscalers.catalogue import Catalog, Offering
from ebb.autoscalers.provisioning.daemon_pods import DaemonPods
from ebb.model.cluster import Cluster
from ebb.model.markers import RemovalState
from ebb.model.node_kinds import is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.objects import Node, Pod
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.packing import Packer
from ebb.scheduling.profile import Schedulers

T = TypeVar("T")


class NodeSupply:
    """Where new nodes come from, and what each brings."""

    def __init__(self, catalog: Catalog, daemons: DaemonPods, schedulers: Schedulers) -> None:
        self.catalog = catalog
        self.daemons = daemons
        self.schedulers = schedulers
        self.room = {
            offering: daemons.room_on(offering.node("new")) for offering in catalog.offerings
        }
        """The cpu, memory and pods that a new node's DaemonSets leave."""

    def holds(self, offering: Offering, size: Sequence[int]) -> bool:
        return all(amount <= room for amount, room in zip(size, self.room[offering], strict=True))


class NewNode(NamedTuple):
    """A node to provision, and the pods that it is for."""

    offering: Offering
    pods: list[Pod]


class OutOfTemplateNodes(Exception):
    """A layout needs more spare nodes of an offering."""

    def __init__(self, offering: Offering) -> None:
        self.offering = offering


class TemplateNodes:
    """The cluster's layout, with new nodes that can be opened and closed."""

    def __init__(
        self,
        cluster: Cluster,
        now: float,
        supply: NodeSupply,
        spares: Mapping[Offering, int],
        coming: Sequence[Node] = (),
    ) -> None:
        """`coming` nodes have been launched, and are not in the cluster yet."""
        self.supply = supply
        nodes = [cluster.nodes[name] for name in sorted(cluster.nodes)]
        going = [
            removal_evidence(RemovalState.GOING, cluster, node, now) is not None for node in nodes
        ]
        self._coming = range(len(nodes), len(nodes) + len(coming))
        nodes += coming
        self.offering_of: dict[int, Offering] = {}
        self._slots: dict[Offering, range] = {}
        for offering, count in spares.items():
            slots = self._slots[offering] = range(len(nodes), len(nodes) + count)
            self.offering_of |= dict.fromkeys(slots, offering)
            nodes += [offering.node(f"(new node {slot})") for slot in slots]
        self.layout = layout = Layout(cluster, nodes)
        self.packer = Packer(layout, supply.schedulers)
        self.targets = np.array([node.ready and not is_virtual(node) for node in nodes], dtype=bool)
        self._in_zone = Counter(node.zone for node in nodes[: self._coming.stop])
        for node in self.offering_of:
            layout.set_state(node, NodeState.DELETED)
        for node in np.flatnonzero(going).tolist():
            layout.set_state(node, NodeState.DRAINED)

    def expect(self, pods: Iterable[Pod]) -> None:
        """Call it before any pod moves: a count that is made later would miss the new daemons."""
        for pod in pods:
            self.packer.filters(pod)
        for node in self._coming:
            self._start_daemons(node)

    def opened(self) -> list[int]:
        first = self._coming.stop
        return [first + int(offset) for offset in np.flatnonzero(self.layout.is_open[first:])]

    def nodes_by_zone(self) -> Counter[str | None]:
        return self._in_zone + Counter(
            self.offering_of[position].zone for position in self.opened()
        )

    def open(self, offering: Offering) -> int:
        node = next(
            (position for position in self._slots[offering] if not self.layout.is_open[position]),
            None,
        )
        if node is None:
            raise OutOfTemplateNodes(offering)
        self.layout.set_state(node, NodeState.OPEN)
        self._start_daemons(node)
        return node

    def close(self, node: int) -> None:
        for pod in list(self.layout.pods_on[node].values()):
            self.layout.remove_pod(pod)
        self.layout.set_state(node, NodeState.DELETED)

    def arrivals(self, node: int) -> list[Pod]:
        return [pod for pod in self.layout.pods_on[node].values() if not pod.belongs_to_node]

    def _start_daemons(self, node: int) -> None:
        for pod in self.supply.daemons.on(self.layout.table.nodes[node]):
            self.layout.add_pod(pod, node, pod.requests)


def with_enough_template_nodes(
    spares: dict[Offering, int], work: Callable[[Mapping[Offering, int]], T]
) -> T:
    """A layout's nodes are fixed, so the work starts again with more if they run out."""
    while True:
        try:
            return work(spares)
        except OutOfTemplateNodes as error:
            for offering in spares:
                if offering.type is error.offering.type:
                    spares[offering] *= 4
