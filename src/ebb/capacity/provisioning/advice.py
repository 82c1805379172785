"""What to provision once a plan has been carried out."""

import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.provisioning.new_nodes import Provisioning, provision
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.replacement.check import Replacement, add_nodes
from ebb.capacity.replacement.chooser import SwapChooser, may_pay, new_node_name
from ebb.capacity.replacement.ordering import Ledger
from ebb.model.cluster import Cluster
from ebb.model.node_kinds import is_starting, once_started
from ebb.model.node_state import NodePool
from ebb.model.objects import Node
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, listed
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import Keep, Plan, Removal
from ebb.moves.view import ClusterView
from ebb.scheduling.incoming_pod import incoming_pod_for

# Each search for a swap reads the whole cluster, so a large one gets fewer.
_PODS_READ, _FEWEST_SEARCHES, _MAX_SEARCHES = 100_000, 2, 40
_NEARLY_AS_MUCH = 0.9
_WOULD_MOVE_TWICE = Reason(Code.RECEIVES_PODS, "its pods would go to a node that is to be replaced")
_KEPT_BY_OPTION = (
    Code.OVER_THRESHOLD,
    Code.MAX_NODES,
    Code.MIN_PER_ZONE,
    Code.MIN_PER_POOL,
    Code.JOINING,
    Code.GROUP_MINIMUM,
    # These can go in a later run, with nothing added.
    Code.NEXT_BATCH,
    Code.POOL_BUDGET,
    Code.BUDGET_SHARED,
)


class Advice(NamedTuple):
    """The nodes to add, and those to replace with cheaper ones."""

    provisioning: Provisioning
    swaps: list[Replacement]
    catalog: Catalog
    warnings: list[Reason]
    after: Cluster | None = None
    """The cluster once the plan and this advice are carried out, if that was worked out."""


def no_advice(view: ClusterView) -> Advice:
    return Advice(Provisioning([], [], []), [], view.catalog, _warnings(view))


def _warnings(view: ClusterView) -> list[Reason]:
    return [*view.catalog.warnings(view.cluster), *Ledger(view).warnings()]


def advise(
    view: ClusterView, plan: Plan, options: PlanOptions, progress: Progress = no_progress
) -> Advice:
    cluster, catalog = view.cluster, view.catalog
    waiting = [pod for pod in view.waiting_pods() if pod.key not in plan.waiting]
    if not waiting and not may_pay(view):
        return no_advice(view)

    progress("Looking at other nodes", 0, 0)
    after, supply = _after(cluster, view.now, plan), NodeSupply(catalog, DaemonPods(cluster))
    provisioning = provision(view.of(after), waiting, supply)
    places = {pod.key: node for pod, node in provisioning.others}
    for index, (offering, pods) in enumerate(provisioning.nodes):
        node = offering.node(new_node_name(index))
        add_nodes(after, [node], supply.daemons, like="")
        places |= {pod.key: node.name for pod in pods}
    _move(after, places)
    swaps = _replacements(_with_same_catalog(view, after), plan, options, progress)
    limited = sorted(pool.ref.name for pool in cluster.every(NodePool) if pool.limits)
    warnings = _warnings(view)
    if limited and provisioning.nodes:
        message = f"the new nodes are not checked against spec.limits of NodePool {listed(limited)}"
        warnings.append(Reason(Code.MISSING_INPUT, message))
    return Advice(provisioning, swaps, catalog, warnings, after)


def carried_out(view: ClusterView, plan: Plan, advice: Advice) -> ClusterView:
    """Its cluster is the caller's to change."""
    return _with_same_catalog(view, advice.after or _after(view.cluster, view.now, plan))


def replacements_after(
    view: ClusterView, plan: Plan, options: PlanOptions, progress: Progress = no_progress
) -> tuple[Plan, list[Replacement]]:
    """For a run that is to carry out the plan that this returns, and then the replacements.

    A removal that would fill a node which is then replaced is left out, unless that saves less.
    """
    if not may_pay(view):
        return plan, []

    def following(first: Plan) -> list[Replacement]:
        after = _with_same_catalog(view, _after(view.cluster, view.now, first))
        return _replacements(after, first, dataclasses.replace(options, will_drain=True), progress)

    found = following(plan)
    replaced = {name for each in found for name in each.swap.nodes}
    filling = [each for each in plan.remove if any(move.to in replaced for move in each.moves)]
    if not filling:
        return plan, found
    fewer = plan._replace(
        remove=[each for each in plan.remove if each not in filling],
        keep=[
            *plan.keep,
            *(Keep(each.node, each.utilisation, [_WOULD_MOVE_TWICE]) for each in filling),
        ],
    )
    instead = following(fewer)
    if _saving(fewer, instead) >= _NEARLY_AS_MUCH * _saving(plan, found):
        return fewer, instead
    return plan, found


def _saving(plan: Plan, replacements: list[Replacement]) -> float:
    return sum(plan.prices) + sum(each.swap.saving for each in replacements)


def _with_same_catalog(view: ClusterView, cluster: Cluster) -> ClusterView:
    """A type stays on offer when its last node goes."""
    return dataclasses.replace(view, cluster=cluster, node_types=view.catalog)


def _after(cluster: Cluster, now: float, plan: Plan) -> Cluster:
    after = cluster.frozen()
    for node in cluster.nodes.values():
        if is_starting(cluster, node, now):
            after.put(once_started(cluster, node))
    places = dict(plan.waiting)
    for pod in cluster.pods_by_node[""].values():
        if pod.nominated_node in cluster.nodes:
            places[pod.key] = pod.nominated_node
    _carry_out(after, plan.remove, places)
    return after


def _carry_out(cluster: Cluster, removals: list[Removal], places: dict[str, str]) -> None:
    moves = (move for removal in removals for move in removal.moves if move.to)
    _move(cluster, {move.pod.key: move.to for move in moves} | places)
    for removal in removals:
        for pod in list(cluster.pods_by_node[removal.node].values()):
            cluster.remove(pod.ref)
        cluster.remove(cluster.nodes[removal.node].ref)


def _move(cluster: Cluster, places: dict[str, str]) -> None:
    for key, node in places.items():
        pod = cluster.pods[key]
        requests = incoming_pod_for(cluster, pod).shape.requests
        cluster.put(replace(pod, node_name=node, requests=requests, nominated_node=""))


def _replacements(
    view: ClusterView, plan: Plan, options: PlanOptions, progress: Progress
) -> list[Replacement]:
    """Each follows those before it, in the view's cluster, which it changes."""
    cluster, daemons = view.cluster, DaemonPods(view.cluster)
    wanted = {
        kept.node
        for kept in plan.keep
        if all(why.code not in _KEPT_BY_OPTION for why in kept.reasons)
    }
    # A Job has only so many retries for all the moves together.
    moved, gone = [move.pod for move in plan.moves], len(plan.remove)
    found: list[Replacement] = []

    def is_wanted(node: Node) -> bool:
        return node.name in wanted

    for _ in range(
        min(max(_PODS_READ // (len(cluster.pods) + 1), _FEWEST_SEARCHES), _MAX_SEARCHES)
    ):
        most = None if options.max_nodes is None else options.max_nodes - gone
        if not wanted or (most is not None and most < 1):
            break
        progress("Looking at other nodes", 0, 0)
        view, asked = view.of(cluster), dataclasses.replace(options, max_nodes=most)
        chooser = SwapChooser(view, asked, is_wanted)
        if (best := chooser.best(progress=progress)) is None:
            if not chooser.refusals:
                break
            wanted -= {refusal.node for refusal in chooser.refusals}
            continue
        pods = [move.pod for move in best.moves]
        wanted -= {*best.swap.nodes}
        if any(count > cap.allowed for cap, count in view.checks.job_caps([*moved, *pods]).items()):
            continue
        found.append(best)
        moved, gone = [*moved, *pods], gone + len(best.removals)
        # A node that has taken pods stays, so that no pod moves twice.
        wanted -= {move.to for move in best.moves}
        add_nodes(cluster, best.new_nodes, daemons, like=best.swap.nodes[0])
        _carry_out(cluster, best.removals, {})
    return found
