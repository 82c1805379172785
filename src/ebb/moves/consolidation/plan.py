"""The nodes that can go together, where their pods go, and why the others stay."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.moves.commands import Move
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.drain_simulator import RemovalSet
from ebb.moves.consolidation.node_deletion import fewest_deleted, needs_deletion
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.search import RemovalSearch, with_better_places
from ebb.moves.eviction.serving import failed_request_warnings
from ebb.moves.missing_input import missing_for_moves, missing_input_warnings
from ebb.moves.planner import described_move
from ebb.moves.view import ClusterView
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod, own_domains

_NO_PACKING = Reason(Code.NO_PACKING, "no packing was found in which it goes beside the others")


_EXPENDABLE = Reason(Code.EXPENDABLE, "its priority makes it expendable, so it may stay Pending")
_ON_ANY_NODE = {
    Code.NOT_RECREATED,
    Code.JOB_RESTARTS,
    Code.EXPENDABLE,
    Code.GOES_DOWN,
    Code.FAILS_REQUESTS,
}
"""The warnings that have nothing to do with where a pod goes."""


class Removal(NamedTuple):
    """A node that can go, with its pods' moves."""

    node: str
    utilisation: float
    needs_deletion: bool
    moves: list[Move]
    price: float = 0
    """For an hour."""


class Keep(NamedTuple):
    """A node that stays, and why."""

    node: str
    utilisation: float
    reasons: list[Reason]
    is_blocked: bool = False
    """Each reason keeps it, whatever room there is. Otherwise the search could not empty it."""


class Plan(NamedTuple):
    """Which nodes can go, and which stay."""

    remove: list[Removal]
    keep: list[Keep]
    warnings: list[Reason]
    waiting: Mapping[str, str]
    """The node that has room kept for each pod that needs a place already."""

    @property
    def prices(self) -> list[float]:
        """Of the nodes that can go."""
        return [removal.price for removal in self.remove]

    @property
    def moves(self) -> list[Move]:
        return [move for removal in self.remove for move in removal.moves]


def make_plan(view: ClusterView, options: PlanOptions, progress: Progress = no_progress) -> Plan:
    return plan_for(Candidates(view, options, progress), progress)


def plan_for(
    candidates: Candidates,
    progress: Progress = no_progress,
    *,
    start: Plan | None = None,
    effort: int | None = None,
) -> Plan:
    """`start` is a plan to build on. `effort` shortens the search for a better set."""
    cluster, table = candidates.layout.cluster, candidates.layout.table
    found, deleted, refusals = _search(candidates, progress, start, effort)
    progress("Checking the plan", 0, 0)
    found = with_better_places(candidates.simulator, found, deleted)
    remove = removals_of(candidates, found, deleted, progress=progress)
    gone = set(found.nodes)
    waiting = {
        moving.pod.key: table.nodes[node].name
        for moving, node in found.places.items()
        if moving.source not in gone
    }
    keep = []
    for name, blockers in candidates.blockers.items():
        if (node := table.position[name]) not in gone:
            reasons = blockers or refusals.get(node) or [_NO_PACKING]
            keep.append(Keep(name, candidates.utilisation(name), reasons, bool(blockers)))
    notes = [
        *missing_input_warnings(cluster),
        *_ineffective_options(cluster, candidates.options),
        *_warnings(cluster, candidates, found),
    ]
    candidates.layout.settle()
    return Plan(remove, keep, notes, waiting)


def removals_of(
    candidates: Candidates,
    found: RemovalSet,
    deleted: Container[int],
    move_kinds: Mapping[str, MoveKind] = {},
    progress: Progress = no_progress,
) -> list[Removal]:
    """Ask it with each pod in its place. `move_kinds` has those that are settled, by pod key."""
    moves: dict[int | None, list[Move]] = {node: [] for node in found.nodes}
    for step, (moving, node) in enumerate(found.places.items(), 1):
        progress("Checking the plan", step, len(found.places))
        if moving.source in moves:
            how = move_kinds.get(moving.pod.key) or _better_kind(candidates, moving.pod, node)
            to = candidates.layout.table.nodes[node].name
            move = described_move(candidates.view, moving.pod, to, how, _lost(moving, node))
            moves[moving.source].append(move._replace(step=step))
    removals = []
    for node in found.nodes:
        name = candidates.layout.table.nodes[node].name
        leaving = moves[node] + expendable_moves(candidates, node, len(found.places) + 1)
        used, price = candidates.utilisation(name), candidates.prices[name]
        removals.append(Removal(name, used, node in deleted, leaving, price))
    return sorted(removals)


def _as_removal_set(candidates: Candidates, plan: Plan) -> RemovalSet:
    simulator, position = candidates.simulator, candidates.layout.table.position
    removals = [removal for removal in plan.remove if not candidates.blockers[removal.node]]
    nodes = [position[removal.node] for removal in removals]
    targets = {move.pod.key: move.to for removal in removals for move in removal.moves}
    targets |= plan.waiting
    pods = [moving for node in nodes for moving in simulator.moving_pods[node]]
    places = {
        moving: position[target]
        for moving in (*pods, *simulator.waiting_places)
        if (target := targets.get(moving.pod.key))
    }
    return RemovalSet(nodes, places)


def _search(
    candidates: Candidates, progress: Progress, start: Plan | None, effort: int | None
) -> tuple[RemovalSet, set[int], dict[int, list[Reason]]]:
    """What can go, which of those must be deleted for it, and why the others cannot."""
    simulator = candidates.simulator
    search = RemovalSearch(candidates, NodeState.DRAINED, progress, effort)
    found = search.run(_as_removal_set(candidates, start) if start else RemovalSet([], {}))
    gone = set(found.nodes)
    held_by_spread = [
        node
        for node, reasons in search.refusals.items()
        if node not in gone and any(reason.code == Code.TOPOLOGY_SPREAD for reason in reasons)
    ]
    if held_by_spread and candidates.options.allow_pending:
        wider = RemovalSearch(candidates, NodeState.DELETED, progress, effort)
        more = wider.run(found)
        if candidates.costs.saving(more.nodes) > candidates.costs.saving(found.nodes):
            return *fewest_deleted(simulator, more), wider.refusals
        simulator.restore(found.nodes, (), found.places)
        # Deletion was allowed and did not help, so what stood in its way is the reason.
        refusals = {
            node: wider.refusals.get(node) or reasons for node, reasons in search.refusals.items()
        }
        return found, set(), refusals
    for node in held_by_spread:
        if reason := needs_deletion(simulator, found, node):
            search.refusals[node].insert(0, reason)
    return found, set(), search.refusals


def expendable_moves(candidates: Candidates, node: int, step: int = 0) -> list[Move]:
    """They go last, and no room is kept for them."""
    return [Move(pod, "", step, (_EXPENDABLE,)) for pod in candidates.usages[node].expendable]


def _better_kind(candidates: Candidates, pod: Pod, node: int) -> MoveKind:
    """Of the kinds of move that can end on that node."""
    labels = candidates.layout.table.nodes[node].labels
    closed = own_domains(candidates.layout.cluster, pod) if pod.shape.anti_affinity else ()
    is_closed = any(labels.get(key) == value for key, value in closed)
    obstacles = candidates.view.checks.moves.options(pod).against[MoveKind.REPLACE_FIRST]
    return MoveKind.EVICT_FIRST if is_closed or obstacles else MoveKind.REPLACE_FIRST


def gives_up_preferences(removal: Removal) -> bool:
    codes = {reason.code for move in removal.moves for reason in move.warnings}
    return bool(codes - _ON_ANY_NODE)


def _lost(moving: MovingPod, node: int) -> Iterator[Reason]:
    for placement in moving.lost(node):
        yield placement.reason._replace(message=f"the move gives up {placement.reason.message}")


def _ineffective_options(cluster: Cluster, options: PlanOptions) -> Iterator[Reason]:
    labels = [node.labels for node in cluster.nodes.values()]
    if options.selector.requirements and not any(map(options.selector.matches, labels)):
        yield Reason(Code.OPTION_DOES_NOTHING, f"no node has {options.selector}")
    if options.min_per_pool and not any(
        key in label for label in labels for key in options.pool_labels
    ):
        message = (
            "no node has a pool label, so all count as one pool. Name the label with --pool-label"
        )
        yield Reason(Code.OPTION_DOES_NOTHING, message)


def _warnings(cluster: Cluster, candidates: Candidates, found: RemovalSet) -> Iterator[Reason]:
    spent = sum((candidates.costs.of_node[node].evictions for node in found.nodes), Counter())
    for ref, count in sorted(spent.items()):
        if count > (allowed := candidates.view.checks.pdbs.status(ref).allowed):
            message = (
                f"the budget {ref.name} lets {counted(count, 'pod')} leave only {allowed} at a time"
            )
            yield Reason(Code.BUDGET_PACES_DRAIN, message, (str(ref),))
    for node in (candidates.layout.table.nodes[position] for position in found.nodes):
        if never := candidates.view.autoscalers.why_never_removed(node):
            yield never._replace(message=f"{node.name}: {never.message}")
    moving_pods = [moving.pod for moving in found.places if moving.source is not None]
    yield from failed_request_warnings(cluster, moving_pods)
    if stuck := [moving.pod for moving in candidates.simulator.stuck]:
        names = listed([pod.key for pod in stuck])
        message = f"no room is kept for these pods, which fit on no node that is there now: {names}"
        yield Reason(Code.UNSCHEDULABLE_PODS, message, tuple(str(pod.ref) for pod in stuck))
    yield from missing_for_moves(cluster, moving_pods)
