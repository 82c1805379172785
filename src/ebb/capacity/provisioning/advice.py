"""What to provision once a plan has been carried out. ebb launches nothing."""

from collections import Counter
from functools import partial
from itertools import accumulate, compress
from typing import NamedTuple

from msgspec.structs import replace

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.provisioning.new_nodes import Provisioning, provision
from ebb.capacity.provisioning.node_replacement import NodeReplacement, find_replacements, may_pay
from ebb.capacity.provisioning.template_nodes import NodeSupply, TemplateNodes
from ebb.model.cluster import Cluster
from ebb.model.moves import MoveKind
from ebb.model.node_kinds import is_starting, is_virtual, once_started, pool_name
from ebb.model.node_state import NodePool
from ebb.model.node_usage import usage_of
from ebb.model.objects import Node
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, listed
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import Plan
from ebb.moves.view import ClusterView, NodeStanding
from ebb.scheduling.incoming_pod import incoming_pod_for

_MAX_CANDIDATES = 100
_KEPT_BY_OPTION = (
    Code.OVER_THRESHOLD,
    Code.MAX_NODES,
    Code.MIN_PER_ZONE,
    Code.MIN_PER_POOL,
    Code.JOINING,
    Code.GROUP_MINIMUM,
)


class Advice(NamedTuple):
    """The nodes to add, and those to replace with cheaper ones."""

    provisioning: Provisioning
    swaps: list[NodeReplacement]
    catalog: Catalog
    warnings: list[Reason]
    replaced_first: frozenset[str] = frozenset()
    """Of the pods that the swaps move."""


def advise(
    view: ClusterView, plan: Plan, options: PlanOptions, progress: Progress = no_progress
) -> Advice:
    cluster, catalog = view.cluster, view.catalog
    warnings = catalog.warnings(cluster)
    waiting = [pod for pod in view.waiting_pods() if pod.key not in plan.waiting]
    kept = [cluster.nodes[kept.node] for kept in plan.keep]
    supply = NodeSupply(catalog, DaemonPods(cluster))
    if not waiting and not may_pay(supply, kept):
        return Advice(Provisioning([], [], []), [], catalog, warnings)

    progress("Looking at other nodes", 0, 0)
    after = _after(cluster, view.now, plan)
    provisioning = provision(view.of(after), waiting, supply)
    places = {pod.key: node for pod, node in provisioning.others}
    for index, (offering, pods) in enumerate(provisioning.nodes):
        node = offering.node(new_node_name(index))
        after.put(node)
        for daemon in supply.daemons.on(node):
            after.put(daemon)
        places |= {pod.key: node.name for pod in pods}
    _move(after, places)
    view = view.of(after)
    swaps = find_replacements(
        view,
        _candidates(view, plan, catalog),
        supply,
        takes_pods=lambda node: view.standing(node) <= NodeStanding.EBBING,
        is_acceptable=partial(_is_within, options=options),
    )
    if options.max_nodes is not None:
        gone = accumulate(len(swap.nodes) for swap in swaps)
        swaps = swaps[: sum(count + len(plan.remove) <= options.max_nodes for count in gone)]
    limited = sorted(pool.ref.name for pool in cluster.every(NodePool) if pool.has_limits)
    if limited and provisioning.nodes:
        message = f"the new nodes are not checked against spec.limits of NodePool {listed(limited)}"
        warnings.append(Reason(Code.MISSING_INPUT, message))
    rules = view.checks.moves
    moved = (pod for swap in swaps for pod, _ in swap.moves)
    surging = frozenset(
        pod.key for pod in moved if MoveKind.REPLACE_FIRST in rules.options(pod).allowed()
    )
    return Advice(provisioning, swaps, catalog, warnings, surging)


def new_node_name(index: int) -> str:
    return f"new-node-{index + 1}"


def _after(cluster: Cluster, now: float, plan: Plan) -> Cluster:
    after = cluster.frozen()
    for node in cluster.nodes.values():
        if is_starting(cluster, node, now):
            after.put(once_started(cluster, node))
    places = {move.pod.key: move.to for move in plan.moves if move.to} | dict(plan.waiting)
    for pod in cluster.pods_by_node[""].values():
        if pod.nominated_node in cluster.nodes:
            places[pod.key] = pod.nominated_node
    _move(after, places)
    for removal in plan.remove:
        for pod in list(after.pods_by_node[removal.node].values()):
            after.remove(pod.ref)
        after.remove(cluster.nodes[removal.node].ref)
    return after


def _move(cluster: Cluster, places: dict[str, str]) -> None:
    for key, node in places.items():
        pod = cluster.pods[key]
        requests = incoming_pod_for(cluster, pod).shape.requests
        cluster.put(replace(pod, node_name=node, requests=requests, nominated_node=""))


def _candidates(view: ClusterView, plan: Plan, catalog: Catalog) -> list[Node]:
    """Those that waste the most money first."""
    cluster, checks = view.cluster, view.checks
    kept = (
        kept for kept in plan.keep if all(why.code not in _KEPT_BY_OPTION for why in kept.reasons)
    )
    waste = {
        node.name: (1 - usage_of(cluster, node).utilisation) * catalog.price_of(node)
        for node in (cluster.nodes[kept.node] for kept in kept)
    }
    candidates = []
    # Any of them may be replaced, so together they must stay within what the plan has left.
    taken = checks.job_caps(move.pod for move in plan.moves)
    for name in sorted(waste, key=lambda name: (-waste[name], name)):
        node = cluster.nodes[name]
        needed = taken + checks.job_caps(usage_of(cluster, node).moving_pods)
        if any(count > cap.allowed for cap, count in needed.items()):
            continue
        if not any(checks.node_blockers(node)) and not any(checks.blockers_on(node)):
            taken = needed
            candidates.append(node)
            if len(candidates) == _MAX_CANDIDATES:
                break
    return candidates


def _is_within(template_nodes: TemplateNodes, options: PlanOptions) -> bool:
    """The plan's headroom and minimums hold for a swap too."""
    layout = template_nodes.layout
    is_real = [not is_virtual(node) for node in layout.table.nodes]
    usable = layout.is_open & ~layout.table.cordoned & is_real
    for resource in ("cpu", "memory"):
        room = layout.table.allocatable(resource)[usable].sum()
        if options.headroom and layout.free(resource)[usable].sum() < options.headroom * room:
            return False
    if not options.min_per_zone and not options.min_per_pool:
        return True

    def groups(node: Node) -> list[tuple[str, str | None, int]]:
        pool = pool_name(node, options.pool_labels)
        return [("zone", node.zone, options.min_per_zone), ("pool", pool, options.min_per_pool)]

    before = Counter(group for node in layout.cluster.nodes.values() for group in groups(node))
    left = compress(layout.table.nodes, layout.is_open)
    after = Counter(group for node in left for group in groups(node))
    return all(after[group] >= min(count, group[2]) for group, count in before.items())
