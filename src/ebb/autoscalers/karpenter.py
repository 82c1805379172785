"""Karpenter: which pods it evicts, and when its NodePools let a node go."""

import math
from functools import lru_cache

from ebb.autoscalers.cron import Schedule
from ebb.autoscalers.rules import Cap, PodRules
from ebb.model.cluster import Cluster
from ebb.model.markers import NODE_POOL
from ebb.model.node_removal import is_near_expiry
from ebb.model.node_state import NodePool, PoolBudget
from ebb.model.objects import Node
from ebb.model.reasons import Code, Reason, counted
from ebb.model.spec.selectors import Labels, as_int64

# Karpenter also evicts bare pods and writable hostPath data. ebb does not, unless it is told to.
RULES = PodRules(
    empty_dir=False,
    read_only_host_path=False,
    system_pods=False,
    custom_controller_pods=False,
    static_pods=False,
    expendable_below=None,
    takes_waiver=False,
)
EMPTY, UNDERUTILIZED = "Empty", "Underutilized"
_DRIFTED = "Drifted"
BUILT_IN_ADVICE = (
    "EKS Auto Mode's built-in NodePools cannot be changed, so move the workloads to a NodePool of "
    "your own"
)


def manages(node: Node) -> bool:
    return NODE_POOL in node.labels


def pool_of(cluster: Cluster, node: Node) -> NodePool | None:
    return cluster.find(NodePool, node.labels.get(NODE_POOL, ""))


def may_launch(cluster: Cluster, labels: Labels) -> bool:
    """Some NodePool allows such a node. A label that is not known counts as allowed."""
    pools = [
        pool for pool in cluster.every(NodePool) if labels.get(NODE_POOL) in (None, pool.ref.name)
    ]
    return not pools or any(
        all(wanted.matches(labels) for wanted in pool.requirements if wanted.key in labels)
        for pool in pools
    )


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
    elif any(not budget.schedule and _allows_none(budget, EMPTY) for budget in pool.budgets):
        said = "has a budget of 0 nodes, so Karpenter would never remove it. Raise that budget"
    else:
        return None
    message = f"its NodePool {name} {_for_owner(pool, said)}"
    return Reason(Code.POOL_NEVER_SHRINKS, message, (str(pool.ref),))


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
    if pool and any(not each.schedule and _allows_none(each, _DRIFTED) for each in pool.budgets):
        return None
    return "has drifted"


def freeze(pool: NodePool, reason: str, now: float) -> Reason | None:
    """A budget of 0 that is active now for that reason."""
    for budget in pool.budgets:
        is_active = _is_active(budget, now // 60 * 60)
        if is_active is None:
            said = f"the schedule {budget.schedule!r} cannot be read, so it allows 0 nodes. Mend it"
        elif is_active and _allows_none(budget, reason):
            when = f" on the schedule {budget.schedule!r}" if budget.schedule else ""
            fix = "Wait, or raise" if budget.schedule else "Raise"
            said = f"a budget{when} allows 0 nodes now for {reason}. {fix} that budget"
        else:
            continue
        message = f"its NodePool {pool.ref.name} is frozen: {_for_owner(pool, said)}"
        return Reason(Code.POOL_FROZEN, message, (str(pool.ref),))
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


@lru_cache(maxsize=256)
def _is_active(budget: PoolBudget, minute: float) -> bool | None:
    """None if the schedule cannot be read. Schedules are in UTC."""
    if not budget.schedule:
        return True
    try:
        hit = Schedule(budget.schedule).next_after(minute - budget.seconds)
    except (OverflowError, ValueError):
        return None
    # For a day that never comes Karpenter gets the zero time, which is in the past.
    return hit is None or hit <= minute
