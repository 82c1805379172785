"""Before planning: which nodes are asked about, what pins them, and what must move."""

from collections.abc import Callable, Iterator

import numpy as np

from ebb.autoscalers.catalogue import Catalog
from ebb.errors import InputError
from ebb.model.cluster import Cluster
from ebb.model.markers import RemovalState
from ebb.model.moves import MoveKind
from ebb.model.node_kinds import is_starting, is_virtual, once_started
from ebb.model.node_removal import removal_evidence, was_emptied
from ebb.model.node_usage import NodeUsage, usage_of
from ebb.model.objects import Node, Pod, size_of
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.drain_simulator import DrainSimulator
from ebb.moves.consolidation.limits import RemovalCosts
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.eviction.checks import EvictionChecks
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.node_table import Mask
from ebb.scheduling.rules.staying import StayingRules


class Candidates:
    """The nodes that a plan may remove, and what blocks the others.

    Nodes are known by their position in the layout: those least likely to go stand first.
    """

    def __init__(
        self,
        cluster: Cluster,
        now: float,
        options: PlanOptions,
        progress: Progress = no_progress,
        despite_pods: bool = False,
    ) -> None:
        """With `despite_pods`, a node that only its pods block is still a candidate."""
        if unknown := [name for name in options.nodes if name not in cluster.nodes]:
            raise InputError(f"there is no Node {unknown[0]!r}")
        self.gate = gate = EvictionChecks(
            cluster, now, options.manager, options.scope, options.waits_for_pdbs
        )
        usages: dict[str, NodeUsage] = {}
        self.blockers: dict[str, list[Reason]] = {}
        """For every node that is asked about. Empty for a candidate."""
        for name in sorted(cluster.nodes):
            progress("Reading the nodes", len(usages), len(cluster.nodes))
            node = cluster.nodes[name]
            usages[name] = usage_of(cluster, node, gate.autoscalers.rules(name).expendable_below)
            if options.selector.matches(node.labels) and name in (options.nodes or (name,)):
                self.blockers[name] = _blockers(gate, node, usages[name], options, despite_pods)
        catalog = Catalog((), options.node_types)
        self.prices = {name: catalog.price_of(node) for name, node in cluster.nodes.items()}
        """For an hour."""
        is_by_count = options.objective is Objective.NODES
        values = dict.fromkeys(self.prices, 1.0) if is_by_count else self.prices
        free_to_go = {name for name, blockers in self.blockers.items() if not blockers}
        nodes = _least_removable_first(cluster, usages, values, free_to_go)
        self.usages = [usages[node.name] for node in nodes]

        def where(holds: Callable[[Node], object]) -> Mask:
            return np.array([bool(holds(node)) for node in nodes], dtype=bool)

        starting = where(lambda node: is_starting(cluster, node, now))
        going = where(lambda node: removal_evidence(RemovalState.GOING, cluster, node, now))
        for position in np.flatnonzero(starting).tolist():
            nodes[position] = once_started(cluster, nodes[position])
        emptied = where(lambda node: options.scope and was_emptied(cluster, node))
        usable = where(lambda node: node.ready) & ~going & ~emptied
        # A Pending pod may wait for a node that is starting. No running pod is moved on that hope.
        targets = usable & ~starting & ~where(is_virtual)
        lasting = targets & ~where(gate.autoscalers.why_replaced_soon)
        self.layout = layout = Layout(cluster, nodes)
        waiting = [
            pod for pod in _place_nominees(layout) if not gate.autoscalers.is_expendable(pod)
        ]
        waiting += (pod for node in np.flatnonzero(going) for pod in self.usages[node].moving_pods)
        progress("Reading the rules", 0, 0)
        staying = StayingRules(layout)

        def must_surge(pod: Pod) -> bool:
            return MoveKind.EVICT_FIRST not in gate.moves.options(pod).allowed(
                options.waits_for_pdbs
            )

        asked = [index for index, node in enumerate(nodes) if node.name in free_to_go][::-1]
        self._maker = MovingPods(layout, lasting, staying, options.schedulers, must_surge)
        self._by_node = by_node = self._moving_pods(asked)
        for position, moving_pods in by_node.items():
            self.blockers[nodes[position].name] += _unknown_fits(moving_pods)
        self.nodes = [node for node in asked if not self.blockers[nodes[node].name]]
        """Those that save the most for the least trouble stand first."""
        for position in np.flatnonzero(going).tolist():
            layout.set_state(position, NodeState.DRAINED)
        pending = MovingPods(layout, usable, staying, options.schedulers).of(waiting)
        self.simulator = DrainSimulator(layout, staying, by_node, pending)
        self.simulator.placer.preferred = where(gate.autoscalers.why_never_removed)
        placed = [
            moving.pod for moving, node in self.simulator.waiting_places.items() if targets[node]
        ]
        takes_pods = (targets & ~layout.table.cordoned).tolist()
        self.costs = RemovalCosts(
            nodes, self.usages, takes_pods, size_of(placed), values, gate, options, self.blockers
        )

    def admit(self, node: int) -> list[Reason]:
        """Lets the simulator drain a node that was blocked, unless a pod's fit is unknown."""
        if node not in self._by_node:
            self._by_node.update(self._moving_pods([node]))
        return list(_unknown_fits(self._by_node[node]))

    def _moving_pods(self, nodes: list[int]) -> dict[int, list[MovingPod]]:
        by_node: dict[int, list[MovingPod]] = {node: [] for node in nodes}
        pods = (pod for node in nodes for pod in self.usages[node].moving_pods)
        for moving in self._maker.of(pods):
            by_node[self.layout.table.position[moving.pod.node_name]].append(moving)
        return by_node


def _unknown_fits(moving_pods: list[MovingPod]) -> Iterator[Reason]:
    for moving in moving_pods:
        for (code, message, objects), _ in moving.kind.filters.unknowns:
            said = f"ebb cannot tell where {moving.pod.key} would fit: {message}"
            yield Reason(code, said, (str(moving.pod.ref), *objects))


def _blockers(
    gate: EvictionChecks, node: Node, usage: NodeUsage, options: PlanOptions, despite_pods: bool
) -> list[Reason]:
    reasons = [*gate.node_blockers(node), *_too_busy(usage, options)]
    reasons += gate.drain_blockers(node) if options.scope else ()
    reasons += () if despite_pods else gate.blockers_on(node)
    # Whoever names a fixed node in a plan means to remove it by other means.
    waived = [Code.FIXED_NODE] if options.nodes and not options.scope else []
    return [reason for reason in reasons if reason.code not in waived]


def _too_busy(usage: NodeUsage, options: PlanOptions) -> Iterator[Reason]:
    if (
        not options.nodes
        and options.threshold is not None
        and usage.utilisation > options.threshold
    ):
        message = (
            f"{usage.utilisation:.0%} of it is requested. Raise --threshold, or name it with --node"
        )
        yield Reason(Code.OVER_THRESHOLD, message)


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


def _place_nominees(layout: Layout) -> list[Pod]:
    """Puts each nominated pod on its node. Returns the other Pending pods, in queue order."""
    waiting = []
    for _, pod in sorted(layout.cluster.pods_by_node[""].items()):
        is_gated = any(feature.code == Code.SCHEDULING_GATE for feature in pod.shape.unmodelled)
        if pod.nominated_node in layout.table.position:
            layout.add_pod(pod, layout.table.position[pod.nominated_node], pod.requests)
        elif pod.active and not is_gated and not pod.belongs_to_node:
            waiting.append(pod)
    return sorted(waiting, key=lambda pod: -pod.shape.priority)
