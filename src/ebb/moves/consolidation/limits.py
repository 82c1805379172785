"""What a set of nodes must leave: PDBs, NodePool budgets, headroom and the user's minimums."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from ebb.autoscalers.rules import Cap
from ebb.model.node_kinds import pool_name
from ebb.model.node_usage import SIZED, NodeUsage
from ebb.model.objects import Node
from ebb.model.reasons import Code, Reason, counted
from ebb.model.refs import Ref
from ebb.model.spec.quantity import format_amount
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.view import ClusterView


class _RemovalCost(NamedTuple):
    """What removing one node takes from the cluster."""

    slack: tuple[int, ...]
    room: tuple[int, ...]
    groups: tuple[tuple[str, str], ...]
    evictions: Counter[Ref]
    caps: Counter[Cap]
    value: float


class RemovalCosts:
    """What removing each node takes from the cluster's room, groups and PDBs."""

    def __init__(
        self,
        nodes: Sequence[Node],
        usages: Sequence[NodeUsage],
        takes_pods: Sequence[bool],
        waiting: Sequence[int],
        values: Mapping[str, float],
        view: ClusterView,
        options: PlanOptions,
        asked: Container[str],
    ) -> None:
        """PDBs and caps are counted only for the `asked` nodes, since no other can go."""
        self.options = options
        self.pdbs = pdbs = view.checks.pdbs
        self.slack = [-amount for amount in waiting]
        self.room = [0] * len(SIZED)
        self.members: Counter[tuple[str, str]] = Counter()
        self.of_node = []
        for node, usage, is_target in zip(nodes, usages, takes_pods, strict=True):
            pool = pool_name(node, options.pool_labels) or ""
            groups = ("pool", pool), ("zone", node.zone or "")
            room = usage.room if is_target else (0, 0, 0)
            free = [
                max(0, amount - held) * is_target
                for amount, held in zip(usage.usable, usage.moving, strict=True)
            ]
            leaving = usage.moving_pods + usage.expendable if node.name in asked else []
            charged = filter(None, map(pdbs.charged, leaving))
            # Under a spent PDB, only pods that are replaced first get this far.
            evictions = Counter(ref for ref in charged if pdbs.status(ref).allowed)
            # A drain that is under way has had its turn in its NodePool's budget.
            is_new_drain = options.will_drain and not view.run.is_under_way
            caps = view.checks.caps(node, leaving, is_new_drain)
            slack = tuple(map(int.__add__, free, usage.moving))
            self.of_node.append(
                _RemovalCost(slack, room, groups, evictions, caps, values[node.name])
            )
            self.slack = list(map(int.__add__, self.slack, free))
            self.room = list(map(int.__add__, self.room, room))
            self.members.update(groups if is_target else ())
        self.takes_pods = takes_pods

    def saving(self, nodes: Sequence[int]) -> tuple[float, int]:
        """More is better: the objective first, and then the count."""
        return round(sum([self.of_node[node].value for node in nodes]), 6), len(nodes)

    def best_possible(self, candidates: Sequence[int]) -> tuple[float, int]:
        """An upper bound on `saving`."""
        by_value = sorted(candidates, key=lambda node: -self.of_node[node].value)
        return self.saving(by_value[: self._most_removable(candidates)])

    def _most_removable(self, candidates: Sequence[int]) -> int:
        most = min(len(candidates), self.options.max_nodes or len(candidates))
        for index, slack in enumerate(self.slack):
            count = 0
            for cost in sorted(self.of_node[node].slack[index] for node in candidates):
                slack -= cost
                count += slack >= 0 or not cost
            most = min(most, count)
        return most


class PlanLimits:
    """What is left after some nodes."""

    def __init__(self, costs: RemovalCosts, nodes: Iterable[int] = ()) -> None:
        self._costs = costs
        self._count = 0
        self._slack = list(costs.slack)
        self._room = list(costs.room)
        self._gone: Counter[tuple[str, str]] = Counter()
        self._evictions: Counter[Ref] = Counter()
        self._caps: Counter[Cap] = Counter()
        for node in nodes:
            self.spend(node)

    def spend(self, node: int) -> None:
        cost = self._costs.of_node[node]
        self._count += 1
        self._slack = list(map(int.__sub__, self._slack, cost.slack))
        self._room = list(map(int.__sub__, self._room, cost.room))
        self._gone.update(cost.groups if self._costs.takes_pods[node] else ())
        self._evictions.update(cost.evictions)
        self._caps.update(cost.caps)

    def objection(self, node: int, in_turn: bool = False) -> Reason | None:
        """A node that goes `in_turn` waits for the others, and so shares no PDB with them."""
        costs, options = self._costs, self._costs.options
        cost = costs.of_node[node]
        if options.max_nodes is not None and self._count >= options.max_nodes:
            return Reason(Code.MAX_NODES, f"the plan is full: --max-nodes is {options.max_nodes}")
        minimums = options.min_per_pool, options.min_per_zone
        for group, fewest in zip(cost.groups, minimums, strict=True):
            is_limited = fewest and costs.takes_pods[node]
            if is_limited and costs.members[group] - self._gone[group] <= fewest:
                noun, name = group
                message = f"{noun} {name or '<none>'} must keep {counted(fewest, 'node')}"
                return Reason(Code(f"min-per-{noun}"), f"{message}. Lower --min-per-{noun}")
        for cap, count in cost.caps.items():
            if self._caps[cap] + count > cap.allowed:
                return cap.reason
        for ref, count in cost.evictions.items():
            # One node's pods can leave one after another. Nodes that go together cannot take turns.
            allowed, spent = costs.pdbs.status(ref).allowed, self._evictions[ref]
            if spent and spent + count > allowed and not in_turn:
                message = (
                    f"it needs {counted(count, 'disruption')} of the budget "
                    f"{ref.namespace}/{ref.name}, which allows {allowed}, and other nodes of this "
                    f"plan take {spent}. Plan again once they are drained"
                )
                return Reason(Code.BUDGET_SHARED, message, (str(ref),))
        for index, resource in enumerate(SIZED):
            left = self._slack[index] - cost.slack[index]
            room = self._room[index] - cost.room[index]
            if cost.slack[index] and left < 0:
                return no_room(resource, -left)
            if cost.slack[index] and resource != "pods" and left < options.headroom * room:
                message = (
                    f"only {left / room:.0%} of the {resource} would be free. Lower --headroom"
                )
                return Reason(Code.HEADROOM, message)
        return None


def no_room(resource: str, shortfall: int) -> Reason:
    amount = format_amount(resource, shortfall)
    return Reason(
        Code.NO_ROOM, f"the nodes that stay would be short of {resource} by {amount}. Add room"
    )
