"""The cluster at one moment, with its settings, schedulers and prices. Every planner takes it."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import structs

from ebb.autoscalers.catalogue import Catalog, reported_prices
from ebb.autoscalers.node_types import NodeType
from ebb.autoscalers.registry import NodeAutoscalers
from ebb.model.cluster import Cluster
from ebb.model.markers import RemovalState
from ebb.model.node_kinds import is_starting, is_virtual
from ebb.model.node_removal import is_ebbing, removal_evidence, was_emptied
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod
from ebb.model.settings import Settings
from ebb.moves.eviction.checks import EvictionChecks
from ebb.moves.run_state import RunState
from ebb.scheduling.fit import Fit
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Numbers
from ebb.scheduling.nominees import nominated_pods
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, Schedulers


class NodeStanding(IntEnum):
    """How good a node is as a place for a pod. A planner names the worst that it accepts."""

    STAYING = auto()
    EBBING = auto()
    """ebb or its autoscaler would like to empty it."""
    SHORT_LIVED = auto()
    """It is about to be replaced or removed, so a pod that moved there would move again."""
    FOR_PENDING_PODS = auto()
    """It is starting, virtual, or held by a placeholder. No running pod is moved there."""
    CLOSED = auto()


@dataclass(frozen=True)
class ClusterView:
    """Its answers are kept, so make a new one when the cluster or the time has changed."""

    cluster: Cluster
    now: float
    settings: Settings = field(default_factory=Settings)
    schedulers: Schedulers = field(default_factory=lambda: DEFAULT_SCHEDULERS)
    node_types: Sequence[NodeType] | Catalog | None = None
    """The user's prices, or the one catalogue of a whole simulation."""
    run: RunState = field(default_factory=RunState)

    @cached_property
    def checks(self) -> EvictionChecks:
        return EvictionChecks(self.cluster, self.now, self.settings.nodes.manager, self.run)

    @property
    def autoscalers(self) -> NodeAutoscalers:
        return self.checks.autoscalers

    @cached_property
    def catalog(self) -> Catalog:
        cluster, nodes = self.cluster, self.cluster.nodes.values()
        if isinstance(self.node_types, Catalog):
            return self.node_types
        reported = [] if self.node_types else reported_prices(cluster)
        return Catalog(nodes, self.node_types, reported=reported, cluster=cluster)

    @cached_property
    def hourly_cost(self) -> float:
        """What all the nodes cost now. Every report starts from this sum."""
        return sum(map(self.catalog.price_of, self.cluster.nodes.values()))

    def layout(self, nodes: Sequence[Node] | None = None) -> Layout:
        """With each nominated pod on its node, so that no move takes that room."""
        layout = Layout(self.cluster, nodes)
        layout.crowded = self.run.crowded
        layout.nominees = nominated_pods(layout)
        for pod in layout.nominees:
            layout.add_pod(pod, layout.table.position[pod.nominated_node], pod.requests)
        return layout

    def has_place(self, pod: Pod, gone: Sequence[Pod]) -> bool:
        """Whether the scheduler would find a node for its replacement, once these pods are gone."""
        cluster = self.cluster
        fit = Fit(Layout(cluster), incoming_pod_for(cluster, pod), gone, self.schedulers)
        return not fit.rejected.all()

    def of(self, cluster: Cluster) -> Self:
        """The same moment, in a changed copy of the cluster."""
        return dataclasses.replace(self, cluster=cluster)

    def with_run(self, run: RunState) -> Self:
        return dataclasses.replace(self, run=run)

    def with_autoscaler_rules(self, **switches: bool) -> Self:
        """The `switches` are settings of `nodes.manager`."""
        nodes = self.settings.nodes
        nodes = structs.replace(nodes, manager=structs.replace(nodes.manager, **switches))
        return dataclasses.replace(self, settings=structs.replace(self.settings, nodes=nodes))

    def is_going(self, node: Node) -> bool:
        return removal_evidence(RemovalState.GOING, self.cluster, node, self.now) is not None

    def takes_moved_pods(self, node: Node) -> bool:
        """Whether its `standing` is SHORT_LIVED or better. This is quicker to say."""
        if not node.ready or node.cordoned or is_virtual(node):
            return False
        if node.name in self.checks.ordered_nodes:
            return False
        return not (self.is_going(node) or is_starting(self.cluster, node, self.now))

    def standing(self, node: Node) -> NodeStanding:
        cluster, now = self.cluster, self.now
        if not self.takes_moved_pods(node):
            will_be_ready = node.ready or is_starting(cluster, node, now)
            is_open = will_be_ready and not (node.cordoned or self.is_going(node))
            return NodeStanding.FOR_PENDING_PODS if is_open else NodeStanding.CLOSED
        if self.why_short_lived(node):
            return NodeStanding.SHORT_LIVED
        if is_ebbing(cluster, node) or removal_evidence(RemovalState.UNWANTED, cluster, node, now):
            return NodeStanding.EBBING
        return NodeStanding.STAYING

    def waiting_pods(self) -> list[Pod]:
        """Those that need a place already: Pending in queue order, then on nodes that are going."""
        cluster = self.cluster
        pending = [
            pod
            for _, pod in sorted(cluster.pods_by_node[""].items())
            if pod.nominated_node not in cluster.nodes and not pod.shape.is_gated
        ]
        pending.sort(key=lambda pod: -pod.shape.priority)
        going = sorted(name for name, node in cluster.nodes.items() if self.is_going(node))
        leaving = [pod for name in going for _, pod in sorted(cluster.pods_by_node[name].items())]
        pods = filter(must_move, [*pending, *leaving])
        return [pod for pod in pods if not self.autoscalers.is_expendable(pod)]

    def why_short_lived(self, node: Node) -> str | None:
        """As words that follow the node's name."""
        if was_emptied(self.cluster, node):
            return "ebb has emptied"
        return self.autoscalers.why_replaced_soon(node)

    def standings(self, nodes: Iterable[Node]) -> Numbers:
        """Whether a certain pod fits on a node is for the scheduler's filters to say."""
        return np.array([self.standing(node) for node in nodes], dtype=np.int64)
