"""Karpenter: when its NodePools let a node go, how it packs pods, and how to set it up."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ebb.autoscalers.cron import Schedule
from ebb.autoscalers.rules import AutoscalerFacts, Cap, Consolidation, PodRules, Tuning, opt_outs_of
from ebb.model.cluster import Cluster
from ebb.model.markers import HOSTNAME, NODE_POOL, ZONE
from ebb.model.node_removal import is_empty, is_near_expiry
from ebb.model.node_state import NodePool, PoolBudget
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod, PodShape
from ebb.model.ownership import owner_note
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.spec.memo import per_shape
from ebb.model.spec.resources import Resources
from ebb.model.spec.rules import SpreadConstraint
from ebb.model.spec.selectors import as_int64
from ebb.scheduling.incoming_pod import IncomingPod
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.placer import Placer

# Karpenter also evicts bare pods and writable hostPath data. ebb does not, unless it is told to.
_RULES = PodRules(
    empty_dir=False,
    read_only_host_path=False,
    system_pods=False,
    custom_controller_pods=False,
    static_pods=False,
    expendable_below=None,
    takes_waiver=False,
)
EMPTY, UNDERUTILIZED = "Empty", "Underutilized"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_DISRUPTED_TAINT = "karpenter.sh/disrupted"
_DRIFTED = "Drifted"
_BALANCED_FROM = 0.5
_MEMORY_CAPACITY = 1.1
# A schedule that allows no node for longer than this is as good as no schedule.
_LONGEST_FREEZE_SECONDS, _MOST_WINDOWS = 32 * 86400, 200
BUILT_IN_ADVICE = (
    "EKS Auto Mode's built-in NodePools cannot be changed, so move the workloads to a NodePool of "
    "your own"
)


def manages(node: Node) -> bool:
    return NODE_POOL in node.labels


def is_draining(node: Node) -> bool:
    return manages(node) and node.taint(_DISRUPTED_TAINT) is not None


def pool_of(cluster: Cluster, node: Node) -> NodePool | None:
    return cluster.find(NodePool, node.labels.get(NODE_POOL, ""))


def room_under_limits(cluster: Cluster, pool: NodePool) -> dict[str, float]:
    """What the pool may still launch, of each resource that `spec.limits` names."""
    nodes = [node for node in cluster.nodes.values() if node.labels.get(NODE_POOL) == pool.ref.name]
    return {
        resource: limit - sum(counted_against_limit(node.allocatable, resource) for node in nodes)
        for resource, limit in pool.limits.items()
    }


def drained_nodes(cluster: Cluster, pool: NodePool) -> list[Node]:
    """They count against the pool's limits until Karpenter has removed them."""
    own = (node for node in cluster.nodes.values() if node.labels.get(NODE_POOL) == pool.ref.name)
    return [node for node in own if node.cordoned and is_empty(cluster, node)]


def counted_against_limit(allocatable: Resources, resource: str) -> float:
    """Karpenter counts a machine's capacity, which is a little more than is allocatable."""
    amount = allocatable.get(resource, 0)
    match resource:
        case "nodes":
            return 1
        case "cpu":
            return 1000 * math.ceil(amount / 1000)
        case "memory":
            return amount * _MEMORY_CAPACITY
    return amount


def why_never_removed(cluster: Cluster, node: Node) -> Reason | None:
    pool, name = pool_of(cluster, node), node.labels.get(NODE_POOL)
    if pool is None:
        if name is None or not cluster.every(NodePool):
            return None
        message = f"its NodePool {name} does not exist, so Karpenter would not remove it"
        return Reason(Code.NO_NODE_POOL, message, (f"NodePool/{name}",))
    if pool.is_static:
        said = "is static, so Karpenter keeps even its empty nodes. Lower its spec.replicas"
    elif pool.consolidate_after is None:
        said = (
            "has consolidateAfter: Never, so Karpenter keeps even its empty nodes. Give it a time"
        )
    elif _never_allows(pool, EMPTY):
        said = "has a budget of 0 nodes, so Karpenter would never remove it. Raise that budget"
    else:
        return None
    message = f"its NodePool {name} {_for_owner(pool, said)}{owner_note(cluster, pool.ref)}"
    return Reason(Code.POOL_NEVER_SHRINKS, message, (str(pool.ref),))


def _never_allows(pool: NodePool, reason: str) -> bool:
    return any(not budget.schedule and _allows_none(budget, reason) for budget in pool.budgets)


def _for_owner(pool: NodePool, said: str) -> str:
    """Its last sentence is a change to the pool, which nobody can make to a built-in one."""
    return f"{said.rpartition('. ')[0]}. {BUILT_IN_ADVICE}" if pool.is_built_in else said


def why_replaced_soon(cluster: Cluster, node: Node, now: float) -> str | None:
    """As words that follow the node's name."""
    claim = cluster.claim_of(node.name)
    if claim is None:
        return None
    if is_near_expiry(claim, now):
        return "is near its expiry"
    if not claim.drifted:
        return None
    pool = pool_of(cluster, node)
    # Drift that is switched off can leave every node drifted for good.
    if pool and _never_allows(pool, _DRIFTED):
        return None
    return "has drifted"


def about_to_be_replaced(cluster: Cluster, now: float) -> set[str]:
    """Karpenter closes such nodes one by one, so it sends pods to those that it takes next."""
    frozen = {pool.ref.name for pool in cluster.every(NodePool) if freeze(pool, _DRIFTED, now)}
    return {
        node.name
        for node in filter(manages, cluster.nodes.values())
        if node.labels[NODE_POOL] not in frozen and why_replaced_soon(cluster, node, now)
    }


def freeze(pool: NodePool, reason: str, now: float) -> Reason | None:
    """A budget of 0 that is active now for that reason."""
    for budget in pool.budgets:
        is_active = _is_active(budget, now // 60 * 60)
        if is_active is None:
            said = f"the schedule {budget.schedule!r} cannot be read, so it allows 0 nodes. Fix it"
        elif is_active and _allows_none(budget, reason):
            when = f" on the schedule {budget.schedule!r}" if budget.schedule else ""
            fix = "Wait, or raise" if budget.schedule else "Raise"
            said = f"a budget{when} allows 0 nodes now for {reason}. {fix} that budget"
        else:
            continue
        message = f"its NodePool {pool.ref.name} is frozen: {_for_owner(pool, said)}"
        return Reason(Code.POOL_FROZEN, message, (str(pool.ref),))
    return None


def frozen_until(pool: NodePool, now: float) -> float | None:
    """When the schedules that now stop consolidation end. None if none does, or they never end."""
    freezes, moment = [*filter(allows_no_node, pool.budgets)], now // 60 * 60
    for _ in range(_MOST_WINDOWS):
        ends = [_active_until(budget, moment) for budget in freezes]
        end = max(filter(None, ends), default=moment)
        if None in ends or end > now + _LONGEST_FREEZE_SECONDS:
            return None
        if end <= moment:
            return moment if moment > now else None
        moment = end
    return None


def budget_cap(cluster: Cluster, pool: NodePool, now: float) -> Cap:
    """How many of the pool's nodes may be drained at once."""
    name = pool.ref.name
    nodes = [node for node in cluster.nodes.values() if node.labels.get(NODE_POOL) == name]
    limits = [
        _count(budget, len(nodes))
        for budget in pool.budgets
        if _covers(budget, UNDERUTILIZED) and _is_active(budget, now // 60 * 60)
    ]
    allowed = min(limits, default=len(nodes))
    message = (
        f"its NodePool {name} lets {counted(allowed, 'node')} go at once, and others have that "
        "turn. Run again once they are gone"
    )
    unavailable = sum(node.deleting or not node.ready for node in nodes)
    return Cap(allowed - unavailable, Reason(Code.POOL_BUDGET, message, (str(pool.ref),)))


def allows_no_node(budget: PoolBudget) -> bool:
    """While it is active, for either reason to consolidate."""
    return _allows_none(budget, EMPTY) or _allows_none(budget, UNDERUTILIZED)


def _covers(budget: PoolBudget, reason: str) -> bool:
    return not budget.reasons or reason in budget.reasons


def _allows_none(budget: PoolBudget, reason: str) -> bool:
    return _covers(budget, reason) and not _count(budget, 100)


def _count(budget: PoolBudget, out_of: int) -> int:
    number = as_int64(budget.nodes.removesuffix("%")) or 0
    return math.ceil(number * out_of / 100) if budget.nodes.endswith("%") else number


def _is_active(budget: PoolBudget, minute: float) -> bool | None:
    end = _active_until(budget, minute)
    return None if end is None else end > minute


@lru_cache(maxsize=256)
def _active_until(budget: PoolBudget, minute: float) -> float | None:
    """`minute` itself if it is not active. None if the schedule, in UTC, cannot be read."""
    if not budget.schedule:
        return math.inf
    try:
        hit = Schedule(budget.schedule).next_after(minute - budget.seconds)
    except (OverflowError, ValueError):
        return None
    # For a day that never comes Karpenter gets the zero time, which is in the past.
    if hit is None:
        return math.inf
    return hit + budget.seconds if hit <= minute else minute


def mode_of(pool: NodePool | None) -> Consolidation:
    is_calm = pool is not None and pool.policy == "WhenEmpty"
    return Consolidation.WHEN_EMPTY if is_calm else Consolidation.WHEN_POSSIBLE


def tuning_of(pool: NodePool | None, assumed: Tuning) -> Tuning:
    if pool is None:
        return assumed.in_mode(mode_of(pool))
    delay = math.inf if pool.is_static or pool.consolidate_after is None else pool.consolidate_after
    return Tuning(mode_of(pool), assumed.threshold, delay, pool.policy, _never_allows(pool, EMPTY))


def policy_of(tuning: Tuning) -> str:
    usual = "WhenEmpty" if tuning.mode is Consolidation.WHEN_EMPTY else "WhenEmptyOrUnderutilized"
    return tuning.policy or usual


def is_worth_draining(cluster: Cluster, node: Node, price_of: Callable[[Node], float]) -> bool:
    """Under Balanced, it weighs a node's share of its pool's cost against its share of the pods."""
    pool = pool_of(cluster, node)
    if pool is None or pool.policy != "Balanced":
        return True

    def pods_disrupted(member: Node) -> int:
        return 1 + sum(map(must_move, cluster.pods_by_node[member.name].values()))

    peers = [peer for peer in cluster.nodes.values() if pool_of(cluster, peer) == pool]
    saved = price_of(node) / (sum(map(price_of, peers)) or 1)
    return saved >= _BALANCED_FROM * pods_disrupted(node) / sum(map(pods_disrupted, peers))


class StrictPods(MovingPods):
    """Karpenter packs pods by itself, and holds them even to their preferences."""

    def incoming(self, pod: Pod) -> IncomingPod:
        incoming_pod = super().incoming(pod)
        return incoming_pod._replace(shape=strict(incoming_pod.shape))


class FirstFit(Placer):
    """Gives each pod the first node by name that accepts it."""

    def find(self, moving: MovingPod) -> int | None:
        nodes = np.flatnonzero(self.targets & moving.kind.allowed & ~moving.kind.filters.rejects())
        return int(nodes[0]) if len(nodes) else None


def most_cpu_first(moving: MovingPod) -> tuple[int, int, str]:
    pod = moving.pod
    return -pod.requests.get("cpu", 0), -pod.requests.get("memory", 0), pod.key


@per_shape
def strict(shape: PodShape) -> PodShape:
    """Karpenter drops a preference only if a new node would not meet it either."""
    apart = (term for _, term in shape.preferred_anti_affinity if term.topology_key == HOSTNAME)
    return replace(
        shape,
        spread=tuple(map(_strict_spread, shape.spread)),
        anti_affinity=(*shape.anti_affinity, *apart),
    )


def _strict_spread(rule: SpreadConstraint) -> SpreadConstraint:
    if rule.topology_key == HOSTNAME:
        # It could always launch an empty node, so the minimum counts as 0.
        return rule._replace(hard=True, min_domains=sys.maxsize)
    return rule._replace(hard=True) if rule.topology_key == ZONE else rule


def marks_for_detached_pod(node: Node, pod: Pod, until: float) -> dict[str, str]:
    """While it drains a node, it plans no room for a protected pod. This protection ends itself."""
    if not manages(node) or pod.started is None:
        return {}
    return {DO_NOT_DISRUPT: f"{max(math.ceil(until - pod.started), 1)}s"}


def missing_input(cluster: Cluster) -> Iterator[Reason]:
    has_nodes = any(map(manages, cluster.nodes.values()))
    if has_nodes and not cluster.every(NodePool) and "nodepools" not in cluster.forbidden:
        message = (
            "Karpenter manages some nodes, and no NodePool was found, so its budgets and freezes "
            "are not known. Export them too: kubectl get nodepools -o json"
        )
        yield Reason(Code.MISSING_INPUT, message)


def repacking_warnings(pools: Iterable[NodePool], now: float) -> Iterator[Reason]:
    repacking = [
        pool
        for pool in pools
        if mode_of(pool) is Consolidation.WHEN_POSSIBLE and not freeze(pool, UNDERUTILIZED, now)
    ]
    for is_built_in, fix in ((False, "Set"), (True, f"{BUILT_IN_ADVICE}, with")):
        if names := sorted(
            {pool.ref.name for pool in repacking if pool.is_built_in == is_built_in}
        ):
            message = (
                f"Karpenter repacks NodePool {listed(names)} by evicting, so ebb saves neither "
                f"nodes nor evictions there. {fix} consolidationPolicy: WhenEmpty"
            )
            yield Reason(Code.POOL_REPACKS, message, tuple(f"NodePool/{name}" for name in names))


def disruption(tuning: Tuning) -> dict[str, str]:
    """A NodePool's `spec.disruption`."""
    return {"consolidationPolicy": policy_of(tuning), "consolidateAfter": tuning.delay}


def _settings_for(tuning: Tuning) -> dict[str, object]:
    return {"nodePool": {"spec": {"disruption": disruption(tuning)}}}


FACTS = AutoscalerFacts(
    _RULES,
    opt_outs_of("Karpenter"),
    (Consolidation.WHEN_EMPTY, Consolidation.WHEN_POSSIBLE),
    _settings_for,
    bolder_than_ebb={"skip_nodes_with_bare_pods": False, "skip_nodes_with_host_path": False},
)
