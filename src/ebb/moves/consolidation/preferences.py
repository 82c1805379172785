"""Gives up as few preferences as the size of the plan allows."""

from collections.abc import Collection, Sequence

from ebb.moves.consolidation.drain_simulator import DrainSimulator, RemovalSet
from ebb.moves.consolidation.limits import PlanLimits, RemovalCosts
from ebb.scheduling.layout import NodeState
from ebb.scheduling.placer import Placements

_MAX_SWAPS_TRIED = 100


def with_better_nodes(
    simulator: DrainSimulator,
    costs: RemovalCosts,
    found: RemovalSet,
    candidates: Sequence[int],
    state: NodeState,
) -> RemovalSet:
    """Swaps nodes whose pods lose something for nodes whose pods lose less."""

    def deleted(nodes: list[int]) -> Collection[int]:
        return nodes if state is NodeState.DELETED else ()

    least, tried = _lost_weight(found.places), 0
    sources = {moving.source for moving, node in found.places.items() if moving.lost(node)}
    for leaving in [node for node in found.nodes if node in sources]:
        others = [node for node in found.nodes if node != leaving]
        limits = PlanLimits(costs, others)
        for node in candidates:
            if node in found.nodes or limits.objection(node) or tried >= _MAX_SWAPS_TRIED:
                continue
            if costs.saving([node]) < costs.saving([leaving]):
                continue
            tried += 1
            nodes = [*others, node]
            attempt_result = simulator.attempt(nodes, deleted(nodes))
            if attempt_result.works and (lost := _lost_weight(attempt_result.places)) < least:
                found, least = RemovalSet(nodes, attempt_result.places), lost
                break
    simulator.restore(found.nodes, deleted(found.nodes), found.places)
    return found


def with_better_places(
    simulator: DrainSimulator, found: RemovalSet, deleted: Collection[int]
) -> RemovalSet:
    """Gives each pod that lost a preference another look, now that the set of nodes is settled."""
    layout, before = simulator.layout, dict(found.places)
    hints = dict(before)
    for moving, node in before.items():
        if weight := _lost_weight({moving: node}):
            checkpoint = layout.checkpoint()
            layout.remove_pod(moving.pod)
            if (other := simulator.placer.find(moving)) is not None:
                layout.add_pod(moving.pod, other, moving.kind.requests)
            if other is not None and _lost_weight({moving: other}) < weight:
                hints[moving] = other
            else:
                layout.roll_back(checkpoint)
    if hints == before:
        return found
    attempt_result = simulator.attempt(found.nodes, deleted, hints)
    if attempt_result.works:
        return RemovalSet(found.nodes, attempt_result.places)
    simulator.restore(found.nodes, deleted, before)
    return found


def _lost_weight(places: Placements) -> int:
    return sum(
        placement.weight for moving, node in places.items() for placement in moving.lost(node)
    )
