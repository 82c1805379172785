"""The simulated cluster. Every change goes through here, so that the scheduler's view follows."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from ebb.autoscalers.daemon_pods import waiting_pod
from ebb.model.cluster import Cluster
from ebb.model.markers import DELETION_COST, MANAGED_COST, SHELTERED_UNTIL
from ebb.model.objects import Node, Pod, PodShape
from ebb.model.refs import Owner
from ebb.model.times import format_time
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.moving_pods import MovingPods
from ebb.scheduling.profile import Schedulers


class SimulatedCluster:
    """The cluster and the time of one simulation."""

    def __init__(
        self, cluster: Cluster, now: float, schedulers: Schedulers, random: np.random.Generator
    ) -> None:
        self.cluster = cluster
        self.now = now
        self.random = random
        self.quiet_since = dict.fromkeys(cluster.nodes, now)
        """When a pod last came to each node, or left it."""
        self.touched: dict[PodShape, None] = dict.fromkeys(cluster.pods_by_shape)
        """Whose bound pods have changed since the meter last looked."""
        self.arrivals: list[Pod] = []
        """The pods bound since the policy last looked."""
        self.node_changes = 0
        self.pod_changes = 0
        self.evictions = 0
        self._schedulers = schedulers
        self._moving_pods: MovingPods | None = None
        self._known_shapes: set[PodShape] = set()

    @property
    def moving_pods(self) -> MovingPods:
        """Its layout lasts until the nodes change, or a new kind of pod appears."""
        if self._moving_pods is None:
            self._moving_pods = MovingPods(Layout(self.cluster), self._schedulers)
            self._known_shapes = set(self.cluster.pods_by_shape)
        return self._moving_pods

    @property
    def pending(self) -> list[Pod]:
        return [pod for pod in self.cluster.pods_by_node[""].values() if not pod.belongs_to_node]

    def create(self, prefix: str, shape: PodShape, owner: Owner | None) -> Pod:
        if shape not in self._known_shapes:
            self._moving_pods = None
        # Names and UIDs break the ReplicaSet controller's ties, and are random there too.
        key = f"{shape.namespace}/{prefix}-{self.random.integers(2**48):012x}"
        self.cluster.put(pod := waiting_pod(key, shape, owner, self.now))
        self.pod_changes += 1
        return pod

    def replacement_for(self, pod: Pod) -> Pod | None:
        shape = incoming_pod_for(self.cluster, pod).shape
        return self.create(pod.owner.ref.name, shape, pod.owner) if pod.owner else None

    def bind(self, pod: Pod, node: str) -> None:
        now = self.now
        bound = replace(
            pod, node_name=node, phase="Running", ready=True, ready_since=now, started=now
        )
        if self._moving_pods:
            layout = self._moving_pods.layout
            layout.add_pod(bound, layout.table.position[node], pod.requests)
        self.cluster.put(bound)
        self.arrivals.append(bound)
        self._note(bound)

    def delete(self, pod: Pod) -> None:
        if self._moving_pods:
            self._moving_pods.layout.remove_pod(pod)
        self.cluster.remove(pod.ref)
        self._note(pod)
        if not self.cluster.pods_by_shape[pod.shape]:
            self._moving_pods = None

    def evict(self, pod: Pod) -> None:
        """Its owner makes a replacement at once."""
        self.replacement_for(pod)
        self.delete(pod)
        self.evictions += 1

    def set_cost(self, pod: Pod, cost: int | None) -> None:
        notes = {k: v for k, v in pod.annotations.items() if k not in (DELETION_COST, MANAGED_COST)}
        if cost is not None:
            notes[DELETION_COST] = notes[MANAGED_COST] = str(cost)
        self.cluster.put(replace(pod, annotations=notes))

    def set_shelter(self, pod: Pod, until: float | None) -> None:
        notes = {k: v for k, v in pod.annotations.items() if k != SHELTERED_UNTIL}
        if until is not None:
            notes[SHELTERED_UNTIL] = format_time(until)
        self.cluster.put(replace(pod, annotations=notes))

    def put_node(self, node: Node, daemons: Iterable[Pod] = ()) -> None:
        self.node_changes += node.name not in self.cluster.nodes
        self.quiet_since.setdefault(node.name, self.now)
        self.cluster.put(node)
        for pod in daemons:
            self.cluster.put(pod)
        self._moving_pods = None

    def remove_node(self, name: str) -> None:
        """With whatever still runs on it."""
        self._moving_pods = None
        for pod in list(self.cluster.pods_by_node[name].values()):
            if pod.belongs_to_node:
                self.cluster.remove(pod.ref)
            else:
                self.evict(pod)
        self.cluster.remove(self.cluster.nodes[name].ref)
        del self.quiet_since[name]
        self.node_changes += 1

    def _note(self, pod: Pod) -> None:
        self.pod_changes += 1
        if pod.node_name:
            self.touched[pod.shape] = None
            self.quiet_since[pod.node_name] = self.now
