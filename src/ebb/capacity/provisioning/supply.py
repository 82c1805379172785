"""Where new nodes come from, and which of them anyone would buy."""

import copy
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.autoscalers.node_types import Offering
from ebb.model.node_usage import SIZED
from ebb.model.objects import Pod
from ebb.model.spec.selectors import ANY_NODE, NodeFilter


class _Rooms(dict[Offering, tuple[int, ...]]):
    """Each is worked out when first asked for, since a long list of types has thousands."""

    def __init__(self, daemons: DaemonPods) -> None:
        self._daemons = daemons

    def __missing__(self, offering: Offering) -> tuple[int, ...]:
        return self.setdefault(offering, self._daemons.room_on(offering.node("new")))


class NodeSupply:
    """The catalogue's offerings, and what each has left for pods."""

    def __init__(self, catalog: Catalog, daemons: DaemonPods) -> None:
        self.catalog = catalog
        self.daemons = daemons
        self.offerings = catalog.offerings
        self.room = _Rooms(daemons)
        """The cpu, memory and pods that a new node's DaemonSets leave."""
        self._worth_buying: dict[frozenset[NodeFilter], list[Offering]] = {}

    def holds(self, offering: Offering, size: Sequence[int]) -> bool:
        return all(amount <= room for amount, room in zip(size, self.room[offering], strict=True))

    def for_pods(self, pods: Iterable[Pod]) -> "NodeSupply":
        """Without the offerings for which there is one as cheap that is as good for these pods."""
        filters = frozenset(pod.shape.node_filter for pod in pods) - {ANY_NODE}
        if filters not in self._worth_buying:
            alike: dict[Hashable, list[Offering]] = {}
            for each in self.catalog.offerings:
                matched = (wanted.matches("", each.labels) for wanted in filters)
                alike.setdefault((each.zone, each.type.taints, *matched), []).append(each)
            kept = {each for offerings in alike.values() for each in self.unbeaten(offerings)}
            self._worth_buying[filters] = [each for each in self.catalog.offerings if each in kept]
        narrowed = copy.copy(self)
        narrowed.offerings = self._worth_buying[filters]
        return narrowed

    def unbeaten(self, offerings: Sequence[Offering]) -> list[Offering]:
        """Of these, which stand cheapest first: those with more of something than any before."""
        others = sorted({name for each in offerings for name in each.type.allocatable} - {*SIZED})
        sizes = np.array(
            [
                [*self.room[each], *(each.type.allocatable.get(name, 0) for name in others)]
                for each in offerings
            ]
        )
        return [
            offering
            for index, offering in enumerate(offerings)
            if not (sizes[:index] >= sizes[index]).all(axis=1).any()
        ]
