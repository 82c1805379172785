"""What keeps a node from the simulated autoscaler: its own rules, and none of ebb's cautions."""

import dataclasses
from itertools import chain

from msgspec.structs import replace

from ebb.autoscalers import karpenter
from ebb.autoscalers.registry import FACTS
from ebb.autoscalers.rules import Cap, Consolidation
from ebb.model.cluster import Cluster
from ebb.model.node_state import NodePool
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code
from ebb.model.settings import NodeAutoscaler
from ebb.moves.eviction.checks import EvictionChecks
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView
from ebb.simulation.setup import Setup

EVICTS_FIRST = RunState(may_surge=False)
EBBS_OWN_RULE = (Code.ROLLOUT_FORBIDS, Code.TOO_FEW_AVAILABLE, Code.ORDERED_READY)
"""Other tools heed PDBs, and not what a rollout keeps available."""
_ONLY_EBBS = (Code.ALREADY_GOING, Code.JOB_WOULD_FAIL)


def with_autoscaler(setup: Setup, cluster: Cluster, now: float) -> Setup:
    """Where the cluster does not show its autoscaler, `when-possible` means Karpenter."""
    stated = setup.nodes.manager
    is_known = stated.name or setup.view(cluster, now).autoscalers.has_karpenter
    if is_known or setup.consolidation is not Consolidation.WHEN_POSSIBLE:
        return setup
    nodes = replace(setup.nodes, manager=replace(stated, name=NodeAutoscaler.KARPENTER))
    return dataclasses.replace(setup, nodes=nodes, choosers=setup.choosers.with_nodes(nodes))


def is_karpenter(setup: Setup, cluster: Cluster, now: float) -> bool:
    """Either autoscaler can be set to remove only empty nodes. Then the cluster tells which."""
    if setup.consolidation is Consolidation.WHEN_EMPTY:
        own = setup.view(cluster, now).autoscalers.main()
        return Consolidation.WHEN_POSSIBLE in FACTS[own].modes or own is NodeAutoscaler.NONE
    return setup.consolidation is Consolidation.WHEN_POSSIBLE


def with_tuning(pool: NodePool, setup: Setup) -> NodePool:
    """The NodePool as a trial sets it, which is how ebb's loop then sees it."""
    stated = setup.pools.get(pool.ref.name)
    if stated and stated.removes_nodes:
        pool = replace(pool, consolidate_after=stated.delay_seconds)
    tuning = stated or setup.tuning
    if not stated and tuning.mode is karpenter.mode_of(pool):
        return pool
    return replace(pool, policy=karpenter.policy_of(tuning))


class RemovalRules:
    """Answers for one moment of a simulation."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._checks: dict[NodeAutoscaler, EvictionChecks] = {}

    def is_blocked(self, node: Node) -> bool:
        checks = self._checks_of(self._view.autoscalers.of(node))
        pods = [pod for pod in self._view.cluster.pods_by_node[node.name].values() if pod.active]
        if any(self._pdb_refuses(pod) for pod in pods if not pod.belongs_to_node):
            return True
        blockers = chain(checks.node_blockers(node), *map(checks.lasting_blockers, pods))
        return any(blocker.code not in _ONLY_EBBS for blocker in blockers)

    def caps(self, node: Node) -> list[Cap]:
        autoscalers = self._view.autoscalers
        return list(filter(None, (autoscalers.minimum_cap(node), autoscalers.budget_cap(node))))

    def _checks_of(self, autoscaler: NodeAutoscaler) -> EvictionChecks:
        if autoscaler not in self._checks:
            view, facts = self._view, FACTS[autoscaler]
            stated = replace(view.settings.nodes.manager, **facts.bolder_than_ebb)
            checks = EvictionChecks(view.cluster, view.now, stated, EVICTS_FIRST, facts.opt_outs)
            self._checks[autoscaler] = checks
        return self._checks[autoscaler]

    def _pdb_refuses(self, pod: Pod) -> bool:
        pdbs = self._view.checks.pdbs
        if len(pdbs.consulted(pod)) > 1:
            return True
        charged = pdbs.charged(pod)
        return charged is not None and pdbs.status(charged).allowed < 1
