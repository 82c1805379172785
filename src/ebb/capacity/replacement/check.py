"""A swap, played through with the scheduler's filters, on templates or on the real nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.replacement.ordering import swap_jobs
from ebb.capacity.replacement.search import Swap
from ebb.model.cluster import Cluster
from ebb.model.node_removal import is_empty
from ebb.model.objects import Node
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, listed
from ebb.model.refs import Ref
from ebb.model.storage import AttachLimits
from ebb.moves.commands import Move
from ebb.moves.consolidation.batch import DrainBatch, removals
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.eviction_order import EvictionOrderSearch, OrderFailure
from ebb.moves.consolidation.first_drainable import first_drainable
from ebb.moves.consolidation.limits import PlanLimits
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import Removal, gives_up_preferences
from ebb.moves.view import ClusterView
from ebb.scheduling.rules.redundancy import crowded_workloads


class Refusal(NamedTuple):
    """Why a swap cannot be made, and the node that is most to blame."""

    node: str
    reason: Reason


class Replacement(NamedTuple):
    """A swap whose pods all have a place."""

    swap: Swap
    new_nodes: list[Node]
    removals: list[Removal]
    kept_clear: frozenset[str]
    """Nodes that are likely to go too, so that a pod would move twice."""
    crowded: frozenset[tuple[str, Ref]]
    """As in `Layout.crowded`."""

    def delivered_as(self, nodes: Iterable[Node]) -> "Replacement":
        """A node that was there already may have taken a placeholder, and is then to stay."""
        return self._replace(kept_clear=self.kept_clear - {node.name for node in nodes})

    @property
    def moves(self) -> list[Move]:
        return [move for removal in self.removals for move in removal.moves]


def add_nodes(cluster: Cluster, nodes: Sequence[Node], daemons: DaemonPods, like: str) -> None:
    """A new node's volume limits are not known yet, so those of the node `like` stand in."""
    limits = cluster.find(AttachLimits, like)
    for node in nodes:
        cluster.put(node)
        for pod in daemons.on(node):
            cluster.put(pod)
        if limits:
            cluster.put(structs.replace(limits, ref=limits.ref._replace(name=node.name)))


def play_through(
    view: ClusterView,
    options: PlanOptions,
    swap: Swap,
    new_nodes: Sequence[Node],
    kept_clear: frozenset[str],
    progress: Progress = no_progress,
) -> Replacement | Refusal:
    """The view has the new nodes. Budgets do not limit the swap, since its nodes take turns."""
    old = still_occupied(view.cluster, swap.nodes)
    asked = replace(options, nodes=tuple(old), max_nodes=None, will_drain=False)
    candidates = Candidates(view.with_run(replace(view.run, crowded=frozenset())), asked, progress)
    nodes = [candidates.layout.table.position[name] for name in old]
    pods = [pod for node in nodes for pod in candidates.usages[node].moving_pods]
    crowded = crowded_workloads(candidates.layout, pods)
    limits = PlanLimits(candidates.costs)
    for index, name in enumerate(old):
        objection = limits.objection(nodes[index], in_turn=True)
        for reason in filter(None, (*candidates.blockers[name], objection)):
            return Refusal(name, reason)
        limits.spend(nodes[index])
    attempt = candidates.simulator.attempt(nodes, ())
    for moving in attempt.unplaced:
        source = nodes[0] if moving.source not in nodes else moving.source
        reasons = candidates.simulator.why_unplaced(moving, source)
        return Refusal(old[nodes.index(source)], reasons[0])
    for _, reason in attempt.breaches:
        return Refusal(old[-1], reason)
    commands = EvictionOrderSearch(candidates, kept_clear, progress).find(nodes, ())
    if isinstance(commands, OrderFailure):
        return Refusal(candidates.layout.table.nodes[commands.node].name, commands.reasons[0])
    found = removals(candidates, nodes, commands)
    candidates.layout.settle()
    # A drain uses room that is there. ebb does not buy a node that suits a pod less well.
    for removal in filter(gives_up_preferences, found):
        said = "a pod would give up a preference, such as a soft spread"
        return Refusal(removal.node, Reason(Code.GIVES_UP_PREFERENCE, said))
    return Replacement(swap, list(new_nodes), found, kept_clear, crowded)


def why_not_with(
    view: ClusterView, options: PlanOptions, planned: Replacement, came: Sequence[Node]
) -> Reason | None:
    """Plans again, on the nodes that really came. It takes the placeholders out of the view."""
    cluster, price_of, swap = view.cluster, view.catalog.price_of, planned.swap
    for job in swap_jobs(cluster):
        for pod in list(cluster.pods_by_owner[job].values()):
            cluster.remove(pod.ref)
    old = still_occupied(cluster, swap.nodes)
    saving = sum(price_of(cluster.nodes[name]) for name in old) - sum(map(price_of, came))
    if not old or saving < swap.least_saving - 1e-9:
        said = f"the swap of {listed(swap.nodes)} would no longer save enough"
        return Reason(Code.NO_LONGER_PAYS, said)
    played = play_through(view.of(cluster), options, swap, came, planned.kept_clear)
    return played.reason if isinstance(played, Refusal) else None


def next_turn(
    view: ClusterView,
    options: PlanOptions,
    planned: Replacement,
    at_once: int,
    progress: Progress = no_progress,
) -> DrainBatch:
    """The old nodes to drain next, as many as `at_once` and their NodePool's budgets allow."""
    left = still_occupied(view.cluster, planned.swap.nodes)
    kept_clear = frozenset([*planned.kept_clear, *left])
    asked = replace(options, max_nodes=None)
    most = nodes_at_once(view, left[0], at_once) if left else 0
    view = view.with_run(replace(view.run, crowded=planned.crowded, is_under_way=True))
    batch = first_drainable(view, asked, left, kept_clear, most, False, progress)
    return batch._replace(crowded=planned.crowded)


def nodes_at_once(view: ClusterView, like: str, most: int) -> int:
    node = view.cluster.nodes.get(like)
    cap = view.autoscalers.budget_cap(node) if node else None
    return max(min(most, cap.allowed), 0) if cap else most


def still_occupied(cluster: Cluster, names: Sequence[str]) -> list[str]:
    nodes = filter(None, map(cluster.nodes.get, names))
    return [node.name for node in nodes if not is_empty(cluster, node)]
