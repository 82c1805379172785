"""The settings that a cluster's autoscaler allows, each without and with ebb."""

import dataclasses
from collections import Counter

from msgspec.structs import replace

from ebb.autoscalers.registry import NodeAutoscalers
from ebb.model.cluster import Cluster
from ebb.model.settings import AutoscalerSettings, NodeAutoscaler
from ebb.simulation.policies.registry import CONSOLIDATE, SHELTER, STOCK, TAINT
from ebb.simulation.setup import HOUR, Consolidation, Setup, Trial

_THRESHOLDS = (0.5, 0.7, 0.9)
_PAYBACK_FACTORS = (0.25, 1, 4)
# What ebb can do without evicting. Beside Karpenter's own drains that is little, and slow to play.
_BESIDE = {
    Consolidation.WHEN_EMPTY: [TAINT],
    Consolidation.WHEN_UNDERUSED: [SHELTER],
    Consolidation.WHEN_POSSIBLE: [],
}


def main_autoscaler(cluster: Cluster, now: float, stated: AutoscalerSettings) -> NodeAutoscaler:
    """The autoscaler with the most nodes."""
    autoscalers = NodeAutoscalers(cluster, now, stated)
    if autoscalers.is_fixed_size:
        return NodeAutoscaler.NONE
    counts = Counter(map(autoscalers.of, cluster.nodes.values()))
    known = counts.keys() - {NodeAutoscaler.NONE, NodeAutoscaler.UNKNOWN}
    return max(sorted(known), key=counts.__getitem__, default=NodeAutoscaler.UNKNOWN)


def usual_trials(today: Setup, manager: NodeAutoscaler) -> list[Trial]:
    """The cluster as it is, ebb beside its autoscaler, and ebb draining in its place."""
    beside = [STOCK, *_BESIDE[today.consolidation]]
    # GKE has no cluster-wide setting that keeps its autoscaler to empty nodes.
    mode = today.consolidation if manager is NodeAutoscaler.GKE else Consolidation.WHEN_EMPTY
    draining = Trial(CONSOLIDATE, dataclasses.replace(today, consolidation=mode))
    return [*(Trial(policy, today) for policy in beside), draining]


def trials(today: Setup, manager: NodeAutoscaler) -> list[Trial]:
    """The first is the cluster as it is."""
    empty, underused, possible = (
        dataclasses.replace(today, consolidation=mode) for mode in Consolidation
    )
    stock = [today]
    if manager is NodeAutoscaler.NONE:
        return [Trial(STOCK, today), Trial(TAINT, today)]
    if manager is NodeAutoscaler.GKE:
        # Its threshold can be set only for the nodes of a custom ComputeClass.
        ours = [Trial(TAINT, today), Trial(SHELTER, today)]
        return [Trial(STOCK, today), *ours, Trial(CONSOLIDATE, today)]
    stock.append(empty)
    if manager is not NodeAutoscaler.KARPENTER:
        stock += (dataclasses.replace(underused, threshold=share) for share in _THRESHOLDS)
    if manager in (NodeAutoscaler.KARPENTER, NodeAutoscaler.UNKNOWN):
        stock += (possible, dataclasses.replace(possible, removal_delay=HOUR))
    found = [Trial(STOCK, setup) for setup in stock] + [Trial(TAINT, empty)]
    for factor in _PAYBACK_FACTORS:
        loops = replace(today.loops, payback_seconds=today.loops.payback_seconds * factor)
        found.append(Trial(CONSOLIDATE, dataclasses.replace(empty, loops=loops)))
    return [trial for index, trial in enumerate(found) if trial not in found[:index]]
