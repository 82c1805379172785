"""ebb's controller with every workload opted in: its own choices, without the API server."""

from msgspec.structs import replace

from ebb.capacity.ebbing import choose_ebbing
from ebb.capacity.loop_limits import LoopLimits
from ebb.capacity.shelter import Shelters
from ebb.model.deletion_cost import effective_cost, has_foreign_cost
from ebb.model.markers import EBBING_TAINT
from ebb.model.objects import Pod, Workload
from ebb.model.refs import Ref
from ebb.model.spec.rules import Taint
from ebb.moves.run_state import RunState
from ebb.moves.scope import Scope
from ebb.moves.view import ClusterView
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.policies.stock import Stock
from ebb.simulation.setup import Setup
from ebb.steering.chooser import VictimChooser
from ebb.steering.standing.costs import plan_standing

SCOPE = Scope.of_controller(all_workloads=True)
_SOFT_TAINT = Taint(EBBING_TAINT, "", "PreferNoSchedule")


class Admission(Stock):
    """ebb in admission mode."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup, taints: bool) -> None:
        super().__init__(simulated, setup)
        self._taints = taints
        self._tainted = set(simulated.cluster.ebbing.nodes)

    def victims(self, replica_set: Workload, replicas: int) -> list[Pod]:
        if not replicas or not self.steers(replica_set):
            return self.cheapest(replica_set, replicas)
        pods = [victim.pod for victim in self.chooser(replica_set).victims(replicas).victims]
        self.writes += sum(not has_foreign_cost(pod) for pod in pods)
        return pods

    def react(self, arrivals: list[Pod]) -> None:
        simulated = self.simulated
        cluster = simulated.cluster
        view = self.setup.view(cluster, simulated.now, RunState.of_loops(SCOPE))
        ebbing, tainted = choose_ebbing(view, self.loop_limits(view))
        if ebbing != cluster.ebbing:
            cluster.put(ebbing)
            self.writes += 1
        if not self._taints:
            return
        changed, self._tainted = self._tainted ^ tainted, tainted
        for name in sorted(changed):
            if node := cluster.nodes.get(name):
                taints = [taint for taint in node.taints if taint.key != EBBING_TAINT]
                if name in tainted:
                    taints.append(_SOFT_TAINT)
                simulated.put_node(replace(node, taints=tuple(taints)))
                self.writes += 1

    def loop_limits(self, view: ClusterView) -> LoopLimits | None:
        return None

    def steers(self, replica_set: Workload) -> bool:
        return SCOPE.steers(self.simulated.cluster, replica_set)

    def chooser(self, replica_set: Workload) -> VictimChooser:
        return self.setup.choosers.create(self.simulated.cluster, replica_set, self.simulated.now)


class Sheltering(Admission):
    """ebb in admission mode, with the soft taint and shelter."""

    def __init__(self, simulated: SimulatedCluster, setup: Setup) -> None:
        super().__init__(simulated, setup, taints=True)
        self._shelters = Shelters(self.steers)

    def react(self, arrivals: list[Pod]) -> None:
        super().react(arrivals)
        view = self.setup.view(self.simulated.cluster, self.simulated.now)
        for pod, until in self._shelters.changes(view):
            self.simulated.set_shelter(pod, until)
            self.writes += 1


class Standing(Admission):
    """An order is settled only when a scale-down is about to read it.

    So the rewrites that the controller makes and then replaces between two scale-downs are missed.
    """

    def __init__(self, simulated: SimulatedCluster, setup: Setup, taints: bool) -> None:
        super().__init__(simulated, setup, taints)
        self._credit: dict[Ref, float] = {}
        self._paid: set[str] = set()
        """The pods whose first write has been counted, and not yet made."""

    def victims(self, replica_set: Workload, replicas: int) -> list[Pod]:
        if not replicas or not self.steers(replica_set):
            return self.cheapest(replica_set, replicas)
        credit = self._credit.get(replica_set.ref, 0)
        plan = plan_standing(self.chooser(replica_set), replica_set, credit, self.simulated.now)
        self._credit[replica_set.ref] = plan.credit
        for pod, mark in plan.changes:
            self.simulated.set_cost(pod, mark and mark.cost)
            self.writes += pod.key not in self._paid
            self._paid.discard(pod.key)
        return self.cheapest(replica_set, replicas, effective_cost)

    def react(self, arrivals: list[Pod]) -> None:
        super().react(arrivals)
        for pod in arrivals:
            owner = self.simulated.cluster.owner_of(pod)
            is_ours = owner and owner.ref.traits.honours_deletion_costs and self.steers(owner)
            if is_ours and not has_foreign_cost(pod):
                self._paid.add(pod.key)
                self.writes += 1
