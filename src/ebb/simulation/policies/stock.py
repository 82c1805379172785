"""What decides which pods a ReplicaSet deletes. This one leaves it to Kubernetes."""

import math
from collections.abc import Callable

from ebb.model.objects import Pod, Workload
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.setup import Setup
from ebb.steering.stock import controller_order, health, node_ranks


class Stock:
    """The ReplicaSet controller's own order."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup) -> None:
        self.simulated = simulated
        self.setup = setup
        self.next_event = math.inf
        """When it wants to act, though nothing else happens."""
        self.writes = 0
        """To the API server, on top of what Kubernetes and the autoscaler write."""

    def victims(self, replica_set: Workload, replicas: int) -> list[Pod]:
        return self.cheapest(replica_set, replicas)

    def react(self, arrivals: list[Pod]) -> None:
        """Pods or nodes have changed, and the scheduler has had its turn."""

    def cheapest(
        self, replica_set: Workload, replicas: int, cost: Callable[[Pod], int] | None = None
    ) -> list[Pod]:
        """The ReplicaSet controller's choice, with these deletion costs."""
        cluster = self.simulated.cluster
        pods = sorted(cluster.active_pods(replica_set), key=lambda pod: pod.key)
        # The controller reads its pods from a hash map, so its ties fall differently each time.
        pods = [pods[index] for index in self.simulated.random.permutation(len(pods))]
        order = controller_order(pods, node_ranks(cluster, replica_set), self.simulated.now)
        if cost:
            order.sort(key=lambda pod: (health(pod), cost(pod)))
        return order[: len(pods) - replicas]
