"""What keeps a node from the simulated autoscaler: its own rules, and none of ebb's cautions."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from itertools import chain

from msgspec.structs import replace

from ebb.autoscalers import karpenter
from ebb.autoscalers.registry import NodeAutoscalers
from ebb.autoscalers.rules import Cap
from ebb.model.cluster import Cluster
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code
from ebb.model.settings import AutoscalerSettings, NodeAutoscaler
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView
from ebb.simulation.setup import Consolidation, Setup

EVICTS_FIRST = RunState(may_surge=False)
EBBS_OWN_RULE = (Code.ROLLOUT_FORBIDS, Code.TOO_FEW_AVAILABLE, Code.ORDERED_READY)
"""Other tools heed budgets, and not what a rollout keeps available."""
_ONLY_EBBS = (Code.ALREADY_GOING, Code.JOB_WOULD_FAIL)
_BALANCED_FROM = 0.5


def own_consolidation(
    cluster: Cluster, now: float, stated: AutoscalerSettings
) -> Consolidation | None:
    """The mode of the manager that has the most nodes, if that is known."""
    autoscalers, modes = NodeAutoscalers(cluster, now, stated), Counter[Consolidation]()
    for node in cluster.nodes.values():
        manager, pool = autoscalers.of(node), karpenter.pool_of(cluster, node)
        if manager is NodeAutoscaler.KARPENTER:
            is_calm = pool is not None and pool.policy == "WhenEmpty"
            modes[Consolidation.WHEN_EMPTY if is_calm else Consolidation.WHEN_POSSIBLE] += 1
        elif manager not in (NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN):
            modes[Consolidation.WHEN_UNDERUSED] += 1
    return max(modes, key=modes.__getitem__, default=None)


def with_autoscaler(setup: Setup, cluster: Cluster, now: float) -> Setup:
    """Where the cluster does not show its manager, `when-possible` means Karpenter."""
    stated = setup.nodes.manager
    is_known = stated.name or NodeAutoscalers(cluster, now, stated).has_karpenter
    if is_known or setup.consolidation is not Consolidation.WHEN_POSSIBLE:
        return setup
    nodes = replace(setup.nodes, manager=replace(stated, name=NodeAutoscaler.KARPENTER))
    return dataclasses.replace(setup, nodes=nodes, choosers=setup.choosers.with_nodes(nodes))


def is_karpenter(setup: Setup, cluster: Cluster, now: float) -> bool:
    """Either autoscaler can be set to remove only empty nodes. Then the cluster tells which."""
    if setup.consolidation is Consolidation.WHEN_EMPTY:
        own = own_consolidation(cluster, now, setup.nodes.manager)
        return own is not Consolidation.WHEN_UNDERUSED
    return setup.consolidation is Consolidation.WHEN_POSSIBLE


class RemovalRules:
    """Answers for one moment of a simulation."""

    def __init__(self, view: ClusterView) -> None:
        view = view.with_run(EVICTS_FIRST)
        self._cluster = view.cluster
        self._gate = view.checks
        self._karpenter_gate = view.with_autoscaler_rules(
            skip_nodes_with_bare_pods=False, skip_nodes_with_host_path=False
        ).checks

    def is_blocked(self, node: Node) -> bool:
        is_karpenter = self._gate.autoscalers.of(node) is NodeAutoscaler.KARPENTER
        gate = self._karpenter_gate if is_karpenter else self._gate
        pods = [pod for pod in self._cluster.pods_by_node[node.name].values() if pod.active]
        if any(self._budget_refuses(pod) for pod in pods if not pod.belongs_to_node):
            return True
        blockers = chain(gate.node_blockers(node), *map(gate.lasting_blockers, pods))
        # Each reads only its own annotations.
        others = "(Cluster Autoscaler)" if is_karpenter else "(Karpenter)"
        is_known = self._gate.autoscalers.of(node) is not NodeAutoscaler.UNKNOWN
        return any(
            code not in _ONLY_EBBS
            and not (code == Code.OPTED_OUT and is_known and others in message)
            for code, message, _ in blockers
        )

    def _budget_refuses(self, pod: Pod) -> bool:
        pdbs = self._gate.pdbs
        if len(pdbs.consulted(pod)) > 1:
            return True
        charged = pdbs.charged(pod)
        return charged is not None and pdbs.status(charged).allowed < 1

    def caps(self, node: Node) -> list[Cap]:
        autoscalers = self._gate.autoscalers
        return list(filter(None, (autoscalers.minimum_cap(node), autoscalers.budget_cap(node))))

    def is_worth_draining(self, node: Node, price_of: Callable[[Node], float]) -> bool:
        """Under Balanced, its share of its pool's cost against its share of the pool's pods."""
        cluster = self._cluster
        pool = karpenter.pool_of(cluster, node)
        if pool is None or pool.policy != "Balanced":
            return True

        def disruption(member: Node) -> int:
            return 1 + sum(map(must_move, cluster.pods_by_node[member.name].values()))

        peers = [
            peer for peer in cluster.nodes.values() if karpenter.pool_of(cluster, peer) == pool
        ]
        saved = price_of(node) / (sum(map(price_of, peers)) or 1)
        return saved >= _BALANCED_FROM * disruption(node) / sum(map(disruption, peers))
