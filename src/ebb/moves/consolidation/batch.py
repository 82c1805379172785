"""From a plan to a batch of nodes that can really be drained, and then each next step of it."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.moves.commands import Command
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.drain_simulator import RemovalSet
from ebb.moves.consolidation.eviction_order import (
    MAX_MOVES_TRIED,
    EvictionOrderSearch,
    OrderFailure,
)
from ebb.moves.consolidation.limits import PlanLimits
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import (
    Keep,
    Plan,
    Removal,
    expendable_moves,
    make_plan,
    removals_of,
)
from ebb.moves.view import ClusterView

# The search for an order plays a batch through many times.
MAX_PODS = 300
DRAWS = 3
_MAX_ALTERNATIVES = 3
_LATER = Reason(Code.NEXT_BATCH, "it can go too, but this batch is full. Run again for it")


class DrainBatch(NamedTuple):
    """The nodes that one run drains."""

    plan: Plan
    """Its moves go where the scheduler is likely to put them."""
    kept_clear: frozenset[str]
    """Nodes that could go too, and are left for a later batch."""
    commands: Sequence[Command] = ()
    """An order that works, if one is at hand."""
    crowded: Set[tuple[str, Ref]] | None = None
    """For a turn of a swap, as in `RunState`."""


class RemainingDrain(NamedTuple):
    """The commands that are left of a drain, and the nodes that it cannot empty."""

    commands: list[Command]
    given_up: dict[str, list[Reason]]
    obstacles: list[Reason]
    """What has come to pin a node of the batch."""


def choose_batch(
    view: ClusterView, options: PlanOptions, progress: Progress = no_progress
) -> DrainBatch:
    options = replace(options, will_drain=True)
    plan = make_plan(view, options, progress)
    if not plan.remove:
        return DrainBatch(plan, frozenset())
    candidates = Candidates(view, options, progress)
    names = [node.name for node in candidates.layout.table.nodes]
    moving_pods = candidates.simulator.moving_pods
    planned = {removal.node: removal for removal in plan.remove}
    nodes, kept_clear, pods = [], set(), 0

    def has_busy_pod(node: int) -> bool:
        return any(view.run.busy.get(moving.pod.key, 0) > 0 for moving in moving_pods[node])

    for node in sorted(
        (node for node in candidates.nodes if names[node] in planned), key=has_busy_pod
    ):
        if pods and moving_pods[node] and pods + len(moving_pods[node]) > MAX_PODS:
            kept_clear.add(names[node])
        else:
            nodes.append(node)
            pods += len(moving_pods[node])

    order_search = EvictionOrderSearch(candidates, kept_clear, progress)
    most = len(nodes)
    deletable = {node for node in nodes if planned[names[node]].needs_deletion}
    refusals = {kept.node: kept.reasons for kept in plan.keep} | {
        name: [_LATER] for name in kept_clear
    }
    while isinstance(commands := order_search.find(nodes, deletable, draws=DRAWS), OrderFailure):
        refusals[names[commands.node]] = commands.reasons
        nodes.remove(commands.node)
    # Another node may do where a planned one would not.
    for node in candidates.nodes:
        if kept_clear or len(nodes) >= most or order_search.moves_tried > MAX_MOVES_TRIED:
            break
        if node not in nodes and not PlanLimits(candidates.costs, nodes).objection(node):
            wider = order_search.find([*nodes, node], deletable, _order(commands), DRAWS)
            if not isinstance(wider, OrderFailure):
                nodes, commands = [*nodes, node], wider

    remove = removals(candidates, nodes, commands)
    keep = [
        Keep(name, candidates.utilisation(name), reasons)
        for name, reasons in sorted(refusals.items())
        if candidates.layout.table.position[name] not in nodes
    ]
    return DrainBatch(plan._replace(remove=remove, keep=keep), frozenset(kept_clear))


def replan_drain(
    view: ClusterView,
    options: PlanOptions,
    batch: DrainBatch,
    remaining: Sequence[str],
    earlier: Sequence[Command],
    progress: Progress = no_progress,
    looks_ahead: bool = True,
) -> RemainingDrain:
    """The rest of a drain. In the view, the `remaining` nodes must be without ebb's taints.

    Unless it `looks_ahead`, it plans only the first of the `earlier` commands anew, if it can.
    """
    view = view.with_run(replace(view.run, is_under_way=True, crowded=batch.crowded))
    asked = replace(options, nodes=tuple(remaining), will_drain=True)
    candidates = Candidates(view, asked, progress)
    if obstacles := [
        reason._replace(message=f"{name}: {reason.message}")
        for name, reasons in candidates.blockers.items()
        for reason in reasons
    ]:
        return RemainingDrain([], {}, obstacles)
    table, moving_pods = candidates.layout.table, candidates.simulator.moving_pods
    planned = {
        table.position[removal.node]: removal
        for removal in batch.plan.remove
        if removal.node in remaining
    }
    deletable = {node for node, removal in planned.items() if removal.needs_deletion}
    moves = (move for removal in planned.values() for move in removal.moves)
    order = _order(earlier) or [move.pod.key for move in sorted(moves, key=lambda move: move.step)]
    order_search = EvictionOrderSearch(candidates, batch.kept_clear, progress)
    nodes, given_up = list(candidates.nodes), {}
    is_one_move = earlier and not earlier[0].deletes and not view.run.busy
    may_skip = is_one_move and not looks_ahead
    if may_skip and (first := order_search.first_move(nodes, deletable, order[0])):
        return RemainingDrain([first, *earlier[1:]], {}, [])
    idle_first = sorted(order, key=lambda key: view.run.busy.get(key, 0))
    found = order_search.find(nodes, deletable, idle_first)
    if isinstance(found, OrderFailure) and idle_first != order:
        found = order_search.find(nodes, deletable, order)
    while isinstance(found, OrderFailure):
        failure = found
        # Best to give up a node that has lost no pod yet, so that no eviction was in vain.
        untouched = [
            node for node in nodes[::-1] if 0 < len(planned[node].moves) <= len(moving_pods[node])
        ]
        others = [] if failure.node in untouched else untouched[:_MAX_ALTERNATIVES]
        for dropped in (*others, failure.node):
            found = order_search.find([node for node in nodes if node != dropped], deletable, order)
            if not isinstance(found, OrderFailure):
                break
        nodes.remove(dropped)
        given_up[table.nodes[dropped].name] = failure.reasons
    expendable = {table.nodes[node].name: expendable_moves(candidates, node) for node in nodes}
    commands = [
        command._replace(moves=command.moves + expendable.pop(command.deletes or "", []))
        for command in found
    ]
    commands += (Command([move]) for moves in expendable.values() for move in moves)
    return RemainingDrain(commands, given_up, [])


def _order(commands: Sequence[Command]) -> list[str]:
    return [move.pod.key for command in commands for move in command.moves]


def removals(candidates: Candidates, nodes: list[int], commands: list[Command]) -> list[Removal]:
    table, simulator = candidates.layout.table, candidates.simulator
    moving_by_key = {
        moving.pod.key: moving for node in nodes for moving in simulator.moving_pods[node]
    }
    moves = [move for command in commands for move in command.moves]
    places = {moving_by_key[move.pod.key]: table.position[move.to] for move in moves}
    deleted = {table.position[command.deletes] for command in commands if command.deletes}
    simulator.restore(nodes, deleted, places)
    move_kinds = {move.pod.key: move.how for move in moves}
    return removals_of(candidates, RemovalSet(nodes, places), deleted, move_kinds)
