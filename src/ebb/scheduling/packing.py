"""Bin packing: each pod gets the tightest place that the scheduler's filters accept."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ebb.model.objects import Pod
from ebb.model.spec.resources import Resources
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.incoming_pod import IncomingPod, incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask, Numbers
from ebb.scheduling.profile import Schedulers

T = TypeVar("T")
Shares = NDArray[np.floating[Any]]
_SIZES = ("cpu", "memory")


def in_rounds(items: Iterable[T], place_each: Callable[[list[T]], list[T]]) -> list[T]:
    """Those that find no place. A spread or an affinity may admit one once others have theirs."""
    waiting = list(items)
    while waiting and len(left := place_each(waiting)) < len(waiting):
        waiting = left
    return waiting


class FreeRoom:
    """The cpu and memory that nodes would have left, as shares of a typical node."""

    def __init__(self, layout: Layout, typical: Callable[[Numbers], float]) -> None:
        self._free = [layout.free(name) for name in _SIZES]
        sizes = (layout.table.allocatable(name) for name in _SIZES)
        self.scale = [1 / max(float(typical(size)), 1) if len(size) else 1 for size in sizes]

    def after(self, requests: Resources, nodes: Numbers) -> tuple[Shares, Shares]:
        return (
            (self._free[0][nodes] - requests.get("cpu", 0)) * self.scale[0],
            (self._free[1][nodes] - requests.get("memory", 0)) * self.scale[1],
        )

    def waste(self, requests: Resources, nodes: Numbers) -> Shares:
        """The least is the tightest fit, which strands the least of either resource."""
        return np.maximum(*self.after(requests, nodes))


class Packer:
    """Places pods on a layout, each on its tightest node."""

    def __init__(self, layout: Layout, schedulers: Schedulers) -> None:
        self.layout = layout
        self._schedulers = schedulers
        self._filters: dict[object, PodFilters] = {}
        self._room = FreeRoom(layout, np.max)

    def filters(self, pod: Pod) -> PodFilters:
        """For a pod that waits, or for a bound one's replacement."""
        is_unique = pod.was_resized or pod.shape.volumes.ephemeral
        like = pod.shape, pod.origin, bool(pod.node_name), is_unique and pod.key
        if like not in self._filters:
            self._filters[like] = PodFilters(self.layout, self.incoming(pod), self._schedulers)
        return self._filters[like]

    def incoming(self, pod: Pod) -> IncomingPod:
        return incoming_pod_for(self.layout.cluster, pod)

    def largest_first(self, pods: Iterable[Pod]) -> list[Pod]:
        def size(pod: Pod) -> float:
            amounts = (pod.requests.get(resource, 0) for resource in _SIZES)
            return float(
                sum(amount * scale for amount, scale in zip(amounts, self._room.scale, strict=True))
            )

        return sorted(pods, key=lambda pod: (-size(pod), pod.key))

    def place_on(self, pod: Pod, node: int) -> bool:
        filters = self.filters(pod)
        if filters.rejects(node) or not filters.can_start[node]:
            return False
        self.layout.add_pod(pod, node, filters.context.pod.shape.requests)
        return True

    def place(self, pod: Pod, targets: Mask) -> bool:
        filters = self.filters(pod)
        nodes = np.flatnonzero(targets & filters.can_start & ~filters.rejects())
        if not len(nodes):
            return False
        requests = filters.context.pod.shape.requests
        self.layout.add_pod(pod, int(nodes[self._room.waste(requests, nodes).argmin()]), requests)
        return True

    def place_all(
        self, pods: Iterable[Pod], targets: Mask, hints: Mapping[str, int] | None = None
    ) -> list[Pod]:
        """Returns those that find no place. `hints` name the nodes to try first."""
        hinted = hints or {}

        def as_hinted(waiting: list[Pod]) -> list[Pod]:
            return [
                pod
                for pod in waiting
                if not (pod.key in hinted and self.place_on(pod, hinted[pod.key]))
            ]

        def anywhere(waiting: list[Pod]) -> list[Pod]:
            left, refused = [], set()
            for pod in waiting:
                if (filters := self.filters(pod)) in refused or not self.place(pod, targets):
                    refused.add(filters)
                    left.append(pod)
            return left

        return in_rounds(in_rounds(pods, as_hinted), anywhere)
