"""The settings that a cluster's autoscaler allows, each without and with ebb."""

import dataclasses

from msgspec.structs import replace

from ebb.autoscalers.registry import FACTS
from ebb.autoscalers.rules import Consolidation, Tuning
from ebb.model.settings import NodeAutoscaler
from ebb.simulation.policies.registry import CONSOLIDATE, SHELTER, STOCK, TAINT
from ebb.simulation.setup import HOUR, Setup, Trial

_THRESHOLDS = (0.5, 0.7, 0.9)
_PAYBACK_FACTORS = (0.25, 1, 4)
# What ebb can do without evicting. Beside Karpenter's own drains that is little, and slow to play.
_BESIDE = {
    Consolidation.WHEN_EMPTY: [TAINT],
    Consolidation.WHEN_UNDERUSED: [SHELTER],
    Consolidation.WHEN_POSSIBLE: [],
}


def usual_trials(today: Setup, autoscaler: NodeAutoscaler) -> list[Trial]:
    """The cluster as it is, ebb beside its autoscaler, and ebb draining in its place."""
    beside = [STOCK, *_BESIDE[today.consolidation]]
    can_be_set = FACTS[autoscaler].modes or autoscaler is NodeAutoscaler.NONE
    draining = Trial(CONSOLIDATE, _set_to(today, Consolidation.WHEN_EMPTY) if can_be_set else today)
    return [*(Trial(policy, today) for policy in beside), draining]


def trials(today: Setup, autoscaler: NodeAutoscaler) -> list[Trial]:
    """The first is the cluster as it is."""
    empty = _set_to(today, Consolidation.WHEN_EMPTY)
    modes = FACTS[autoscaler].modes
    if autoscaler is NodeAutoscaler.NONE:
        return [Trial(STOCK, today), Trial(TAINT, today)]
    if not modes:
        ours = [Trial(TAINT, today), Trial(SHELTER, today)]
        return [Trial(STOCK, today), *ours, Trial(CONSOLIDATE, today)]
    stock = [today, empty]
    if Consolidation.WHEN_UNDERUSED in modes:
        stock += (
            _set_to(today, Consolidation.WHEN_UNDERUSED, threshold=share) for share in _THRESHOLDS
        )
    if Consolidation.WHEN_POSSIBLE in modes:
        stock.append(_set_to(today, Consolidation.WHEN_POSSIBLE))
        stock.append(_set_to(today, Consolidation.WHEN_POSSIBLE, delay=HOUR))
    found = [Trial(STOCK, setup) for setup in stock] + [Trial(TAINT, empty)]
    for factor in _PAYBACK_FACTORS:
        loops = replace(today.loops, payback_seconds=today.loops.payback_seconds * factor)
        found.append(Trial(CONSOLIDATE, dataclasses.replace(empty, loops=loops)))
    return [trial for index, trial in enumerate(found) if trial not in found[:index]]


def _set_to(
    today: Setup, mode: Consolidation, threshold: float | None = None, delay: float | None = None
) -> Setup:
    def change(pool: str, tuning: Tuning) -> Tuning:
        # Whoever set a NodePool to WhenEmpty does not want its pods evicted.
        is_calm_pool = bool(pool) and tuning.mode is Consolidation.WHEN_EMPTY
        is_settable = mode is Consolidation.WHEN_EMPTY or tuning.mode in (mode, today.consolidation)
        if is_calm_pool or not is_settable:
            return tuning
        return tuning.in_mode(mode)._replace(
            threshold=threshold or tuning.threshold, delay_seconds=delay or tuning.delay_seconds
        )

    return today.retuned(change)
