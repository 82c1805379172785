"""Nodes that can go only once their Node object is deleted.

By default a drained node is still a spread domain, and holds the minimum at 0. Until it is deleted,
the replacements stay Pending.
"""

from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.drain_simulator import DrainSimulator, RemovalSet
from ebb.scheduling.layout import NodeState
from ebb.scheduling.spread import SpreadOnLayout, spread_groups

# Beyond this many, the other nodes of the plan are not tried as deleted too, nor one by one.
_FEW = 50


def needs_deletion(simulator: DrainSimulator, found: RemovalSet, node: int) -> Reason | None:
    with simulator.layout.what_if():
        if len(found.nodes) <= _FEW:
            for other in found.nodes:
                simulator.layout.set_state(other, NodeState.DELETED)
        if simulator.extend(node, NodeState.DELETED, keeps=False):
            return None
    return Reason(
        Code.NEEDS_NODE_DELETION,
        "drained, it would still be a spread domain with no pods, and the replacements would stay "
        "Pending until its Node is deleted. Plan with --allow-pending, "
        "or set nodeTaintsPolicy: Honor",
    )


def fewest_deleted(simulator: DrainSimulator, found: RemovalSet) -> tuple[RemovalSet, set[int]]:
    """Of a set that works with every node deleted, those whose deletion it really takes."""
    layout, nodes, places = simulator.layout, found.nodes, found.places
    undeleted = simulator.attempt(nodes, (), places)
    if undeleted.works:
        return RemovalSet(nodes, undeleted.places), set()
    shapes = {moving.pod.shape for moving in undeleted.unplaced}
    shapes.update(*(rule.counts for rule, _ in undeleted.breaches))
    deleted = set()
    for group in {group for shape in shapes for group in spread_groups(shape) if group.hard}:
        codes = SpreadOnLayout(layout, group).counter.domains.codes
        lasting = {-1, *codes[layout.is_open].tolist()}
        deleted |= {node for node in nodes if codes[node] not in lasting}
    needed = set(nodes)

    def try_with(fewer: set[int]) -> None:
        nonlocal needed, places
        if (attempt_result := simulator.attempt(nodes, fewer, places)).works:
            needed, places = fewer, attempt_result.places

    try_with(deleted)
    if len(nodes) <= _FEW:
        for node in sorted(needed):
            try_with(needed - {node})
    simulator.restore(nodes, needed, places)
    return RemovalSet(nodes, places), needed
