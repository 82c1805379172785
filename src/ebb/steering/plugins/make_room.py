"""A pod that has to go anyway may as well go from where an unschedulable pod would then fit."""

from collections.abc import Iterable
from dataclasses import dataclass

from ebb.model.objects import Pod, PodShape
from ebb.model.reasons import Code, Reason
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import Schedulers
from ebb.steering.framework import Plugin, ScaleDown, Scorer

# These limit the work, since the scale-down waits for it.
_MAX_KINDS, _MAX_NODES = 4, 64
# A younger pod is most likely just on its way to the scheduler.
_SETTLED_SECONDS = 5

_Group = tuple[int, PodShape] | None


@dataclass(eq=False)
class _Queue:
    filters: PodFilters
    waiting: list[Pod]


class Room(Scorer[_Group]):
    """2 if the removal lets a pod in, and 1 if removing more candidates from that node would."""

    def __init__(self, layout: Layout, queues: list[_Queue], candidates: Iterable[Pod]) -> None:
        self._layout = layout
        self._queues = queues
        self._present: dict[int, dict[PodShape, list[Pod]]] = {}
        self._gone: dict[_Group, list[Pod]] = {}
        self._arrivals: dict[int, list[tuple[_Queue, Pod]]] = {}
        on_node: dict[int, list[Pod]] = {}
        for pod in candidates:
            if (node := layout.node_of(pod)) is not None:
                on_node.setdefault(node, []).append(pod)
        for node, pods in sorted(on_node.items()):
            if len(self._present) < _MAX_NODES and self._admitted(node, pods):
                for pod in pods:
                    self._present.setdefault(node, {}).setdefault(pod.shape, []).append(pod)
        self.groups = [
            (node, shape) for node, by_shape in self._present.items() for shape in by_shape
        ]

    def group(self, pod: Pod) -> _Group:
        node = self._layout.table.position.get(pod.node_name)
        return (node, pod.shape) if node is not None and node in self._present else None

    def score(self, group: _Group) -> int:
        if group is None:
            return 0
        node, shape = group
        if self._admitted(node, self._present[node][shape][-1:]):
            return 2
        return 1 if self._admitted(node, self._all_on(node)) else 0

    def shift(self, group: _Group, by: int) -> Iterable[_Group]:
        if group is None:
            return ()
        (node, shape), layout = group, self._layout
        before = [bool(queue.waiting) for queue in self._queues]
        for queue, arrival in self._arrivals.pop(node, ()):
            layout.remove_pod(arrival)
            queue.waiting.append(arrival)
        present, gone = self._present[node][shape], self._gone.setdefault(group, [])
        if by < 0:
            gone.append(present.pop())
            layout.remove_pod(gone[-1])
        else:
            present.append(gone.pop())
            layout.add_pod(present[-1], node, present[-1].requests)
        for queue in self._queues:
            while queue.waiting and not queue.filters.rejects(node):
                arrival = queue.waiting.pop()
                layout.add_pod(arrival, node, arrival.requests)
                self._arrivals.setdefault(node, []).append((queue, arrival))
        if before != [bool(queue.waiting) for queue in self._queues]:
            return self.groups
        return [(node, shape) for shape in self._present[node]]

    def reason(self, group: _Group) -> Reason:
        node = group[0] if group else 0
        message = f"it makes room on {self._layout.table.nodes[node].name} for"
        # A removal elsewhere may have changed a spread since the node was scored.
        if pod := self._admitted(node, self._all_on(node)):
            return Reason(
                Code.MAKES_ROOM, f"{message} {pod.key}, which is Pending", (str(pod.ref),)
            )
        return Reason(Code.MAKES_ROOM, f"{message} Pending pods")

    def _all_on(self, node: int) -> list[Pod]:
        return [pod for pods in self._present[node].values() for pod in pods]

    def _admitted(self, node: int, without: list[Pod]) -> Pod | None:
        """A waiting pod that would fit on the node without these pods, if there is one."""
        queues = [queue for queue in self._queues if queue.waiting]
        if not queues:
            return None
        with self._layout.what_if():
            for pod in without:
                self._layout.remove_pod(pod)
            fitting = (queue.waiting[-1] for queue in queues if not queue.filters.rejects(node))
            return next(fitting, None)


class MakeRoom(Plugin):
    """Takes the pods whose room a Pending pod could use."""

    tier = 4.2

    def __init__(self, schedulers: Schedulers) -> None:
        self._schedulers = schedulers

    def scorers(self, scale_down: ScaleDown) -> Iterable[Room]:
        what_if, cluster = scale_down.what_if, scale_down.what_if.cluster
        own = {pod.key for pod in scale_down.candidates}
        waiting: dict[PodShape, list[Pod]] = {}
        for pod in sorted(what_if.pods_on(""), key=lambda pod: (-pod.shape.priority, pod.key)):
            is_new = 0 <= scale_down.now - (pod.created or 0) < _SETTLED_SECONDS
            if pod.key not in own and not pod.nominated_node and (pod.unschedulable or not is_new):
                waiting.setdefault(pod.shape, []).append(pod)
        if not waiting or not cluster.nodes:
            return []
        layout = Layout(cluster)
        for key in what_if.gone & cluster.pods.keys():
            layout.remove_pod(cluster.pods[key])
        queues = []
        for pods in list(waiting.values())[: 4 * _MAX_KINDS]:
            filters = PodFilters(layout, incoming_pod_for(cluster, pods[0]), self._schedulers)
            if not filters.unknowns and filters.rejects().all():
                queues.append(_Queue(filters, pods[::-1]))
        room = Room(layout, queues[:_MAX_KINDS], scale_down.candidates if queues else ())
        return [room] if room.groups else []
