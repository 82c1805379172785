"""Models of other approaches, each at its best: never late, and with no cap on its writes."""

from itertools import count

import numpy as np
from msgspec.structs import replace

from ebb.capacity.ranking import Ranking
from ebb.model.objects import Pod, PodShape, Workload
from ebb.model.refs import Ref
from ebb.model.settings import Settings, Strategy
from ebb.model.whatif import WhatIf
from ebb.moves.eviction.checks import EvictionChecks
from ebb.moves.view import ClusterView
from ebb.scheduling.placer import Placer
from ebb.scheduling.spread import SpreadGroup, spread_groups
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.policies.stock import Stock
from ebb.simulation.removal_rules import EBBS_OWN_RULE, EVICTS_FIRST
from ebb.simulation.setup import Setup


def _owner(pod: Pod) -> Ref | None:
    return pod.owner.ref if pod.owner and pod.owner.ref.traits.honours_deletion_costs else None


class ZoneCounter(Stock):
    """Each pod is numbered once, with the lowest free number of its ReplicaSet in its zone.

    The highest numbers go first, so the zones shrink in turn.
    """

    def __init__(self, simulated: SimulatedCluster, setup: Setup) -> None:
        super().__init__(simulated, setup)
        self._numbers: dict[tuple[Ref, str | None], dict[int, str]] = {}
        self._number_of: dict[str, int] = {}

    def victims(self, replica_set: Workload, replicas: int) -> list[Pod]:
        return self.cheapest(replica_set, replicas, lambda pod: -self._number_of.get(pod.key, 0))

    def react(self, arrivals: list[Pod]) -> None:
        cluster = self.simulated.cluster
        for pod in arrivals:
            if (owner := _owner(pod)) and (node := cluster.nodes.get(pod.node_name)):
                taken = self._numbers.setdefault((owner, node.zone), {})
                number = next(number for number in count() if taken.get(number) not in cluster.pods)
                taken[number], self._number_of[pod.key] = pod.key, number
                self.writes += 1


class NodeRanking(Stock):
    """Each pod costs its node's rank, whatever that does to its workload's spread."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup, strategy: Strategy) -> None:
        super().__init__(simulated, setup)
        self._settings = replace(setup.nodes, ranking=strategy)
        self._ranks: dict[str, int] = {}

    def victims(self, replica_set: Workload, replicas: int) -> list[Pod]:
        last = len(self._ranks)
        return self.cheapest(
            replica_set, replicas, lambda pod: self._ranks.get(pod.node_name, last)
        )

    def react(self, arrivals: list[Pod]) -> None:
        cluster = self.simulated.cluster
        order = Ranking(
            ClusterView(cluster, self.simulated.now, Settings(nodes=self._settings))
        ).in_order()
        ranks = {node.name: rank for rank, node in enumerate(order)}
        moved = {node for node in cluster.nodes if ranks.get(node) != self._ranks.get(node)}
        self._ranks = ranks
        self.writes += sum(
            bool(_owner(pod)) for name in moved for pod in cluster.pods_by_node[name].values()
        )
        self.writes += sum(
            bool(_owner(pod)) and pod.node_name in ranks and pod.node_name not in moved
            for pod in arrivals
        )


class Descheduler(Stock):
    """Mends each broken spread, soft ones too, by evicting pods that fit in its emptiest domain."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup) -> None:
        super().__init__(simulated, setup)
        self._next_run = simulated.now
        self._suspects: dict[PodShape, None] = {}

    def react(self, arrivals: list[Pod]) -> None:
        simulated = self.simulated
        self._suspects |= simulated.touched
        if simulated.now < self._next_run:
            return
        self._next_run = simulated.now + self.setup.step
        shapes, self._suspects = self._suspects, {}
        groups = {group: shape for shape in shapes for group in spread_groups(shape)}
        gate = self.setup.view(simulated.cluster, simulated.now, EVICTS_FIRST).checks
        for group, shape in groups.items():
            if not self._mend(group, gate):
                self._suspects[shape] = None

    def _mend(self, group: SpreadGroup, gate: EvictionChecks) -> bool:
        """False if it is left broken."""
        cluster = self.simulated.cluster
        counts = group.counts(WhatIf(cluster))
        if not group.is_broken(counts.values()):
            return True
        domain_of = group.domain_of_node(cluster)
        shapes = cluster.shapes_matching(group.namespace, group.selector)
        pods = [pod for pod in WhatIf(cluster).pods_of(shapes) if pod.node_name in domain_of]
        if any(not pod.node_name for pod in WhatIf(cluster).pods_of(shapes)):
            return False
        # Evicting from the emptiest nodes helps the autoscaler too.
        pods.sort(key=lambda pod: (len(cluster.pods_by_node[pod.node_name]), pod.key))
        pods = [
            pod
            for pod in pods
            if pod.owner and all(why.code in EBBS_OWN_RULE for why in gate.pod_blockers(pod))
        ]
        maker, evicted = self.simulated.moving_pods, []
        layout = maker.layout
        placer = Placer(layout)
        domains = [domain_of.get(node.name) for node in layout.table.nodes]
        with layout.what_if():
            while max(counts.values()) - (least := min(counts.values())) > group.max_skew:
                fullest = max(counts, key=counts.__getitem__)
                pod = next((pod for pod in pods if domain_of[pod.node_name] == fullest), None)
                if pod is None:
                    break
                layout.remove_pod(pod)
                placer.targets = np.array(
                    [domain is not None and counts[domain] == least for domain in domains]
                )
                if placer.place_all(maker.of([pod])):
                    break
                counts[fullest] -= 1
                counts[domains[layout.node_of(pod) or 0] or ""] += 1
                pods.remove(pod)
                evicted.append(pod)
        for pod in evicted:
            self.simulated.evict(pod)
        self.writes += len(evicted)
        return not group.is_broken(counts.values())
