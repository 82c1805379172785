"""A node autoscaler: it provisions for Pending pods, and consolidates."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebb.autoscalers.karpenter import FirstFit, StrictPods, is_worth_draining, most_cpu_first
from ebb.autoscalers.node_types import Offering
from ebb.autoscalers.rules import Cap, Consolidation
from ebb.capacity.provisioning.new_nodes import provision
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.shelter import carriers
from ebb.model.markers import EBBING_TAINT, NODE_POOL
from ebb.model.node_kinds import is_virtual, once_started
from ebb.model.objects import Node, Pod
from ebb.moves.view import ClusterView
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod, largest_first
from ebb.scheduling.placer import Placer
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.karpenter_swaps import find_replacements
from ebb.simulation.quick_fit import QuickFit
from ebb.simulation.removal_rules import RemovalRules, is_karpenter
from ebb.simulation.setup import Setup

_DISRUPTED_AT_ONCE = 0.1
_MAX_FAILURES, _MAX_SWAP_CANDIDATES = 10, 4
_SECONDS_BETWEEN_SWAPS = 300
_SECONDS_BETWEEN_DRAINS = 60


class Launch(NamedTuple):
    """A node that is starting."""

    node: Node
    ready_at: float
    replaces: tuple[str, ...] = ()


class SimulatedAutoscaler:
    """The model of Cluster Autoscaler or Karpenter."""

    def __init__(self, simulated: SimulatedCluster, supply: NodeSupply, setup: Setup) -> None:
        self._simulated = simulated
        self._supply = supply
        self._setup = setup
        self._is_karpenter = is_karpenter(setup, simulated.cluster, simulated.now)
        self._strict_pods: StrictPods | None = None
        self._is_absent = self._view().autoscalers.is_fixed_size
        self.launches: list[Launch] = []
        self.unplaceable: set[str] = set()
        """The workloads that had a pod for which no node would do."""
        self._launched = self._swaps_tried = 0
        labels = (node.labels for node in simulated.cluster.nodes.values())
        pools = Counter(stated[NODE_POOL] for stated in labels if NODE_POOL in stated)
        self._node_pool = max(pools, key=pools.__getitem__, default=None)
        """For a node of a stated type, which would otherwise count as fixed."""
        self._hopeless: set[str] = set()
        self._below_since: dict[str, float] = {}
        self._next_swap = self._next_drain = self._removes_from = simulated.now
        self._next_look = math.inf

    @property
    def next_event(self) -> float:
        return min([self._next_look, *(launch.ready_at for launch in self.launches)])

    def register(self) -> None:
        """Nodes that have started join the cluster."""
        simulated = self._simulated
        for launch in [launch for launch in self.launches if launch.ready_at <= simulated.now]:
            self.launches.remove(launch)
            simulated.put_node(launch.node, self._supply.daemons.on(launch.node))
            for name in launch.replaces:
                simulated.remove_node(name)

    def provision(self) -> None:
        simulated = self._simulated
        pending = simulated.pending
        if self._is_absent or all(pod.key in self._hopeless for pod in pending):
            return
        coming = [launch.node for launch in self.launches]
        result = provision(self._view(), pending, self._supply, coming, self._counts_room)
        self._hopeless = {pod.key for pod, _ in result.unplaced}
        self.unplaceable |= {
            str(pod.owner.ref if pod.owner else pod.ref)
            for pod, _ in result.unplaced
            if not pod.is_placeholder
        }
        for offering, _ in result.nodes:
            self._launch(offering)

    def consolidate(self) -> None:
        simulated = self._simulated
        cluster = simulated.cluster
        replaced = {name for launch in self.launches for name in launch.replaces}
        rules = RemovalRules(self._view())
        self._next_look = math.inf
        occupied = []
        for node in list(simulated.cluster.nodes.values()):
            if node.name in replaced:
                continue
            tuning = self._setup.tuning_of(node)
            due = max(simulated.quiet_since[node.name] + tuning.delay_seconds, self._removes_from)
            if len(cluster.pods_by_node[node.name]) > len(cluster.daemons_by_node[node.name]):
                if tuning.mode is not Consolidation.WHEN_EMPTY:
                    occupied.append(node)
            elif due > simulated.now:
                self._next_look = min(self._next_look, due)
            elif not rules.is_blocked(node):
                simulated.remove_node(node.name)
        candidates = sorted(self._underused(occupied), key=self._fewest_pods)
        # It waits for the last pods to settle, or it would count their room twice.
        is_calm = not replaced and all(pod.key in self._hopeless for pod in simulated.pending)
        is_due = simulated.now >= max(self._next_drain, self._removes_from)
        if candidates and is_calm and is_due:
            self._disrupt(candidates, rules)

    def _view(self) -> ClusterView:
        return self._setup.view(self._simulated.cluster, self._simulated.now)

    def _fewest_pods(self, node: Node) -> tuple[int, str]:
        return len(self._simulated.cluster.pods_by_node[node.name]), node.name

    def _underused(self, nodes: list[Node]) -> Iterator[Node]:
        simulated = self._simulated
        for node in nodes:
            since, tuning = simulated.quiet_since[node.name], self._setup.tuning_of(node)
            if tuning.mode is Consolidation.WHEN_UNDERUSED:
                held = zip(("cpu", "memory"), simulated.cluster.requested[node.name], strict=True)
                is_busy = any(
                    amount >= tuning.threshold * node.allocatable.get(name, 0)
                    for name, amount in held
                )
                if is_busy or carriers(simulated.cluster.pods_by_node[node.name].values()):
                    self._below_since.pop(node.name, None)
                    continue
                since = self._below_since.setdefault(node.name, simulated.now)
            if since + tuning.delay_seconds <= simulated.now:
                yield node

    def _disrupt(self, candidates: list[Node], rules: RemovalRules) -> None:
        simulated = self._simulated
        if drained := self._drainable(candidates, rules):
            for name in drained:
                simulated.remove_node(name)
            self._next_drain = simulated.now + _SECONDS_BETWEEN_DRAINS
            self._next_look = min(self._next_look, self._next_drain)
        elif simulated.now >= self._next_swap and self._is_karpenter:
            self._next_swap = simulated.now + _SECONDS_BETWEEN_SWAPS
            # Karpenter tries every node. That is slow here, so each look takes the next few.
            first = self._swaps_tried % len(candidates)
            self._swaps_tried += _MAX_SWAP_CANDIDATES
            candidates = candidates[first:] + candidates[:first]
            few = [
                node
                for node in candidates[:_MAX_SWAP_CANDIDATES]
                if self._setup.tuning_of(node).mode is Consolidation.WHEN_POSSIBLE
                and not rules.is_blocked(node)
            ]
            for swap in find_replacements(self._view(), few, self._supply, self._counts_room):
                self._launch(swap.offering, tuple(swap.nodes))
                self._next_swap = simulated.now

    def _counts_room(self, node: Node) -> bool:
        """Karpenter takes a PreferNoSchedule taint for a hard one. Cluster Autoscaler does not."""
        return not (is_virtual(node) or (self._is_karpenter and node.taint(EBBING_TAINT)))

    def _in_packing_order(self, pods: list[Pod]) -> list[MovingPod]:
        maker = self._simulated.moving_pods
        if not self._is_karpenter:
            return largest_first(maker.of(sorted(pods, key=lambda pod: pod.key)))
        if self._strict_pods is None or self._strict_pods.layout is not maker.layout:
            self._strict_pods = StrictPods(maker.layout, self._setup.schedulers)
        return sorted(self._strict_pods.of(pods), key=most_cpu_first)

    def _drainable(self, candidates: list[Node], rules: RemovalRules) -> list[str]:
        """Nodes whose pods all fit on the others, together."""
        layout = self._simulated.moving_pods.layout
        targets = np.array([node.ready and self._counts_room(node) for node in layout.table.nodes])
        most = math.ceil(_DISRUPTED_AT_ONCE * len(targets))
        drained: list[str] = []
        failures, taken = 0, Counter[Cap]()
        quick_fit = QuickFit(layout, targets, self._is_karpenter)
        with layout.what_if():
            for node in candidates:
                if len(drained) == most or failures == _MAX_FAILURES + len(targets) // 50:
                    break
                position = layout.table.position[node.name]
                pods = [pod for pod in layout.pods_on[position].values() if not pod.belongs_to_node]
                if quick_fit.may_move(pods, position):
                    caps = rules.caps(node)
                    if (
                        any(pod.node_name != node.name for pod in pods)
                        or any(taken[cap] >= cap.allowed for cap in caps)
                        or rules.is_blocked(node)
                        or not is_worth_draining(
                            layout.cluster, node, self._supply.catalog.price_of
                        )
                    ):
                        continue
                    if self._moves_all(pods, position, targets):
                        drained.append(node.name)
                        taken.update(caps)
                        quick_fit = QuickFit(layout, targets, self._is_karpenter)
                        continue
                    failures += 1
                # Cluster Autoscaler's clock runs only while the pods fit elsewhere.
                if node.name in self._below_since:
                    self._below_since[node.name] = self._simulated.now
        return drained

    def _moves_all(self, pods: list[Pod], node: int, targets: np.ndarray) -> bool:
        layout, moving_pods = self._simulated.moving_pods.layout, self._in_packing_order(pods)
        if any(moving.kind.filters.unknowns for moving in moving_pods):
            return False
        checkpoint = layout.checkpoint()
        layout.remove_pods(pods)
        # Both autoscalers keep the node as a spread domain.
        layout.set_state(node, NodeState.DRAINED)
        placer = FirstFit(layout) if self._is_karpenter else Placer(layout)
        placer.targets = targets
        if placer.place_all(moving_pods):
            layout.roll_back(checkpoint)
            return False
        return True

    def _launch(self, offering: Offering, replaces: tuple[str, ...] = ()) -> None:
        simulated = self._simulated
        if not self._is_karpenter:  # --scale-down-delay-after-add
            self._removes_from = simulated.now + self._setup.removal_delay
        name = ""
        while not name or name in simulated.cluster.nodes:
            self._launched += 1
            name = f"node-{simulated.random.integers(2**16):04x}-{self._launched}"
        node = offering.node(name)
        if self._node_pool and NODE_POOL not in node.labels:
            node = replace(node, labels={**node.labels, NODE_POOL: self._node_pool})
        node = replace(once_started(simulated.cluster, node), created=simulated.now)
        self.launches.append(Launch(node, simulated.now + self._setup.start_up, replaces))
