"""The fix for a NodePool whose settings keep its nodes."""

from msgspec.structs import replace

from ebb.advice.blockers.patches import Change, Fix, patch
from ebb.autoscalers.karpenter import allows_no_node
from ebb.model.cluster import Cluster
from ebb.model.node_state import NodePool, PoolBudget
from ebb.model.reasons import Code
from ebb.model.refs import Ref

_BUDGET, _POLICY = "10%", "WhenEmpty"
_AFTER, _AFTER_SECONDS = "5m", 300.0
_ADVICE = "Unless it is frozen on purpose, let Karpenter remove its empty nodes"


def let_nodes_go(cluster: Cluster, ref: Ref, cause: str) -> Fix | None:
    pool = cluster.find(NodePool, ref.name)
    if pool is None or pool.is_static or pool.is_built_in:
        return None
    raised = _budgets_to_raise(pool, cause)
    if not raised and pool.consolidate_after is not None:
        return None
    budgets = tuple(
        budget._replace(nodes=_BUDGET) if index in raised else budget
        for index, budget in enumerate(pool.budgets)
    )
    # Under any other policy, Karpenter would begin to evict in a pool where it never did.
    fields = {} if pool.policy == _POLICY else {"consolidationPolicy": _POLICY}
    after = pool.consolidate_after
    if after is None:
        fields["consolidateAfter"], after = _AFTER, _AFTER_SECONDS
    by_path = fields | {f"budgets/{index}/nodes": _BUDGET for index in raised}
    body = [
        {"op": "add", "path": f"/spec/disruption/{path}", "value": value}
        for path, value in by_path.items()
    ]
    # A merge replaces a custom resource's list, so the other budgets are written too.
    listed = {"budgets": [*map(_written, budgets)]} if raised else {}
    change = Change(ref, {"spec": {"disruption": {**fields, **listed}}})
    fixed = replace(pool, policy=_POLICY, budgets=budgets, consolidate_after=after)

    def apply(copy: Cluster) -> None:
        copy.put(fixed)

    return Fix(_ADVICE, [change], [patch(ref, body, "json")], apply)


def _budgets_to_raise(pool: NodePool, cause: str) -> list[int]:
    """One with a schedule stays, unless nothing else freezes the pool."""
    freezes = [index for index, budget in enumerate(pool.budgets) if allows_no_node(budget)]
    lasting = [index for index in freezes if not pool.budgets[index].schedule]
    return lasting or (freezes if cause == Code.POOL_FROZEN else [])


def _written(budget: PoolBudget) -> dict[str, object]:
    written: dict[str, object] = {"nodes": budget.nodes}
    if budget.schedule:
        minutes = round(budget.seconds / 60)
        duration = f"{minutes}m" if minutes % 60 else f"{minutes // 60}h"
        written |= {"schedule": budget.schedule, "duration": duration}
    if budget.reasons:
        written["reasons"] = list(budget.reasons)
    return written
