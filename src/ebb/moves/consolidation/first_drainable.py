"""A batch from nodes that have been chosen and put in order already."""

from collections.abc import Sequence
from dataclasses import replace

from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.moves.commands import Command
from ebb.moves.consolidation.batch import DRAWS, MAX_PODS, DrainBatch, removals
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.eviction_order import EvictionOrderSearch, OrderFailure
from ebb.moves.consolidation.limits import PlanLimits
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import (
    Keep,
    Plan,
    Removal,
    expendable_moves,
    gives_up_preferences,
)
from ebb.moves.view import ClusterView

_MAX_SEARCHES_FAILED = 3
_GIVES_UP = Reason(Code.GIVES_UP_PREFERENCE, "its pods would lose a preference that ebb restores")


def first_drainable(
    view: ClusterView,
    options: PlanOptions,
    wanted: Sequence[str],
    kept_clear: frozenset[str],
    max_nodes: int,
    keeps_preferences: bool = False,
    progress: Progress = no_progress,
) -> DrainBatch:
    """The plan keeps those that were tried and cannot go. Pods are kept off the `kept_clear`."""
    asked = replace(options, nodes=tuple(wanted), will_drain=True)
    candidates = Candidates(view, asked, progress)
    simulator, position = candidates.simulator, candidates.layout.table.position
    search = EvictionOrderSearch(candidates, kept_clear, progress)
    nodes: list[int] = []
    remove: list[Removal] = []
    order: list[Command] = []
    keep, failures = [], 0
    for name in wanted:
        node = position[name]
        reasons = candidates.blockers[name]
        if not reasons:
            pods = sum(len(simulator.moving_pods[each]) for each in (*nodes, node))
            is_full = len(nodes) == max_nodes or (nodes and pods > MAX_PODS)
            if is_full or failures == _MAX_SEARCHES_FAILED:
                continue
            reasons = _why_not(candidates, nodes, node)
        if not reasons:
            commands = search.find([*nodes, node], (), draws=DRAWS)
            if isinstance(commands, OrderFailure):
                reasons, failures = commands.reasons, failures + 1
            else:
                wider = removals(candidates, [*nodes, node], commands)
                if keeps_preferences and any(map(gives_up_preferences, wider)):
                    reasons = [_GIVES_UP]
                else:
                    nodes, remove, order = [*nodes, node], wider, commands
        if reasons:
            keep.append(Keep(name, candidates.utilisation(name), reasons))
    order += (Command([move]) for node in nodes for move in expendable_moves(candidates, node))
    others = kept_clear - {removal.node for removal in remove}
    return DrainBatch(Plan(remove, keep, [], {}), others, order)


def _why_not(candidates: Candidates, nodes: list[int], node: int) -> list[Reason]:
    if objection := PlanLimits(candidates.costs, nodes).objection(node):
        return [objection]
    attempt = candidates.simulator.attempt([*nodes, node], ())
    if attempt.unplaced:
        return candidates.simulator.why_unplaced(attempt.unplaced[0], node)
    return [reason for _, reason in attempt.breaches]
