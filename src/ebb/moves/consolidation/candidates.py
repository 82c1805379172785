"""Before planning: which nodes are asked about, what pins them, and what must move."""

import numpy as np

from ebb.errors import InputError
from ebb.model.cluster import Cluster
from ebb.model.moves import MoveKind
from ebb.model.node_kinds import is_starting, once_started
from ebb.model.node_usage import NodeUsage, usage_of
from ebb.model.objects import Node, Pod, size_of
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.drain_simulator import DrainSimulator
from ebb.moves.consolidation.limits import RemovalCosts
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.view import ClusterView, NodeStanding
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.rules.staying import StayingRules


class Candidates:
    """The nodes that a plan may remove, and what blocks the others.

    Nodes are known by their position in the layout: those least likely to go stand first.
    """

    def __init__(
        self,
        view: ClusterView,
        options: PlanOptions,
        progress: Progress = no_progress,
        despite_pods: bool = False,
    ) -> None:
        """With `despite_pods`, a node that only its pods block is still a candidate."""
        cluster = view.cluster
        if unknown := [name for name in options.nodes if name not in cluster.nodes]:
            raise InputError(f"there is no Node {unknown[0]!r}")
        self.view = view
        self.options = options
        usages: dict[str, NodeUsage] = {}
        self.blockers: dict[str, list[Reason]] = {}
        """For every node that is asked about. Empty for a candidate."""
        for name in sorted(cluster.nodes):
            progress("Reading the nodes", len(usages), len(cluster.nodes))
            node = cluster.nodes[name]
            usages[name] = usage_of(cluster, node, view.autoscalers.rules(name).expendable_below)
            if options.selector.matches(node.labels) and name in (options.nodes or (name,)):
                self.blockers[name] = self._blockers(node, usages[name], despite_pods)
        self.prices = {name: view.catalog.price_of(node) for name, node in cluster.nodes.items()}
        """For an hour."""
        is_by_count = options.objective is Objective.NODES
        values = dict.fromkeys(self.prices, 1.0) if is_by_count else self.prices
        free_to_go = {name for name, blockers in self.blockers.items() if not blockers}
        nodes = _least_removable_first(cluster, usages, values, free_to_go)
        self.usages = [usages[node.name] for node in nodes]

        standings = view.standings(nodes)
        # A Pending pod may wait for a node that is starting. No running pod is moved on that hope.
        for position in np.flatnonzero(standings == NodeStanding.FOR_PENDING_PODS).tolist():
            if is_starting(cluster, nodes[position], view.now):
                nodes[position] = once_started(cluster, nodes[position])
        self.layout = layout = view.layout(nodes)
        progress("Reading the rules", 0, 0)
        staying = StayingRules(layout)

        def must_surge(pod: Pod) -> bool:
            allowed = view.checks.moves.options(pod).allowed(view.run.is_under_way)
            return MoveKind.EVICT_FIRST not in allowed

        asked = [index for index, node in enumerate(nodes) if node.name in free_to_go][::-1]
        lasting = standings <= NodeStanding.EBBING
        self._maker = MovingPods(layout, view.schedulers, lasting, staying, must_surge)
        self._by_node = self._moving_pods(asked)
        for position in asked:
            self.blockers[nodes[position].name] += self.admit(position)
        self.nodes = [node for node in asked if not self.blockers[nodes[node].name]]
        """Those that save the most for the least trouble stand first."""

        for position in np.flatnonzero(standings == NodeStanding.CLOSED).tolist():
            if view.is_going(nodes[position]):
                layout.set_state(position, NodeState.DRAINED)
        usable = standings <= NodeStanding.FOR_PENDING_PODS
        waiting = MovingPods(layout, view.schedulers, usable, staying).of(view.waiting_pods())
        self.simulator = DrainSimulator(layout, staying, self._by_node, waiting)
        never_removed = [bool(view.autoscalers.why_never_removed(node)) for node in nodes]
        self.simulator.placer.preferred = np.array(never_removed, dtype=bool)

        takes_pods = (standings <= NodeStanding.SHORT_LIVED).tolist()
        places = self.simulator.waiting_places
        placed = size_of([moving.pod for moving, node in places.items() if takes_pods[node]])
        self.costs = RemovalCosts(
            nodes, self.usages, takes_pods, placed, values, view, options, self.blockers
        )

    def utilisation(self, name: str) -> float:
        return self.usages[self.layout.table.position[name]].utilisation

    def admit(self, node: int) -> list[Reason]:
        """Lets the simulator drain a node that was blocked, unless a pod's fit is unknown."""
        if node not in self._by_node:
            self._by_node.update(self._moving_pods([node]))
        return [reason for moving in self._by_node[node] for reason in moving.unknown_fits()]

    def _moving_pods(self, nodes: list[int]) -> dict[int, list[MovingPod]]:
        by_node: dict[int, list[MovingPod]] = {node: [] for node in nodes}
        pods = (pod for node in nodes for pod in self.usages[node].moving_pods)
        for moving in self._maker.of(pods):
            by_node[self.layout.table.position[moving.pod.node_name]].append(moving)
        return by_node

    def _blockers(self, node: Node, usage: NodeUsage, despite_pods: bool) -> list[Reason]:
        checks, options = self.view.checks, self.options
        reasons = list(checks.node_blockers(node))
        used = usage.utilisation
        if not options.nodes and options.threshold is not None and used > options.threshold:
            message = f"{used:.0%} of it is requested. Raise --threshold, or name it with --node"
            reasons.append(Reason(Code.OVER_THRESHOLD, message))
        if options.will_drain:
            reasons += checks.drain_blockers(node)
        elif options.nodes:
            # Whoever names a fixed node in a plan means to remove it by other means.
            reasons = [reason for reason in reasons if reason.code != Code.FIXED_NODE]
        if despite_pods:
            return reasons
        if not options.will_drain:
            reasons += checks.opted_out_of_ebb(node)
        return [*reasons, *checks.blockers_on(node)]


def _least_removable_first(
    cluster: Cluster, usages: dict[str, NodeUsage], values: dict[str, float], free_to_go: set[str]
) -> list[Node]:
    """By what a node saves, against what it has to move and its share of the scarcest room."""
    usable, moving = (
        np.array([getattr(usage, field) for usage in usages.values()], dtype=float).reshape(-1, 3)
        for field in ("usable", "moving")
    )
    total = np.maximum(usable.sum(axis=0), 1)
    scarcity = (moving.sum(axis=0) / total + 0.01) ** 2
    costs = dict(zip(usages, (usable + moving) @ (scarcity / total), strict=True))

    def rank(name: str) -> tuple[bool, bool, float]:
        return (
            name in free_to_go,
            cluster.nodes[name].cordoned,
            -costs[name] / max(values[name], 1e-9),
        )

    return [cluster.nodes[name] for name in sorted(usages, key=rank)]
