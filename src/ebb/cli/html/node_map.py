"""The nodes by zone: what fills each one, and whether it can go."""

from collections import Counter
from enum import StrEnum
from typing import NamedTuple

from ebb.advice.savings import Savings
from ebb.capacity.ebbing import next_ebbing
from ebb.cli.commands.plan.nodes import facts_text, fates
from ebb.cli.output.columns import at_most
from ebb.model.cluster import Cluster
from ebb.model.node_removal import is_ebbing
from ebb.model.objects import Node
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, counted
from ebb.moves.consolidation.plan import Keep, Removal

DAEMONS = "DaemonSets"
_MAX_REASONS = 5
_NEEDED_FOR = (
    {Code.NO_ROOM, Code.NO_PACKING, Code.NO_OTHER_NODE, Code.RECEIVES_PODS, Code.PENDING_POD}
    | {Code.TOO_MANY_PODS, Code.INSUFFICIENT_RESOURCE, Code.OVER_THRESHOLD, Code.HEADROOM}
    | {Code.MAX_NODES, Code.MIN_PER_ZONE, Code.MIN_PER_POOL, Code.GROUP_MINIMUM}
)


class NodeOutcome(StrEnum):
    """What a plan says of a node."""

    REMOVABLE = "removable"
    REPLACEABLE = "replaceable"
    LATER = "later"
    BLOCKED = "blocked"
    NEEDED = "needed"
    UNASKED = "unasked"


_LEAVING = NodeOutcome.REMOVABLE, NodeOutcome.REPLACEABLE, NodeOutcome.LATER
_UNASKED = NodeOutcome.UNASKED, ["the plan was not asked about it"]


class WorkloadShare(NamedTuple):
    """How much of a node one workload requests."""

    workload: str
    pods: int
    share: float


class Tile(NamedTuple):
    """One node on the map."""

    name: str
    about: str
    """Its type, pool and price."""
    status: NodeOutcome
    ebbing: str
    """`ebbing`, `would ebb` or nothing."""
    why: list[str]
    resource: str
    """Whichever of cpu and memory is fuller. The tenants' shares are shares of it."""
    tenants: list[WorkloadShare]

    @property
    def share(self) -> float:
        return sum(tenant.share for tenant in self.tenants)


Zones = dict[str, list[Tile]]


def node_map(savings: Savings) -> Zones:
    view, cluster = savings.view, savings.view.cluster
    outcomes = {kept.node: _why_it_stays(kept) for kept in savings.keep}
    for outcome, removals in zip(_LEAVING, fates(savings).values(), strict=True):
        outcomes |= {removal.node: (outcome, _why_it_goes(removal)) for removal in removals}
    would_ebb = next_ebbing(view).nodes
    zones: Zones = {}
    for node in sorted(cluster.nodes.values(), key=lambda node: (node.zone or "~", node.name)):
        ebbing = "would ebb" if node.name in would_ebb else ""
        if is_ebbing(cluster, node):
            ebbing = "ebbing"
        status, why = outcomes.get(node.name, _UNASKED)
        about, why = facts_text(view, node.name), at_most(why, _MAX_REASONS)
        tile = Tile(node.name, about, status, ebbing, why, *_tenants(cluster, node))
        zones.setdefault(f"Zone {node.zone}" if node.zone else "No zone", []).append(tile)
    return zones


def _why_it_goes(removal: Removal) -> list[str]:
    moves = f"there is room elsewhere for its {counted(len(removal.moves), 'pod')}"
    why = [moves if removal.moves else "it has no pod to move"]
    if removal.needs_deletion:
        why.append("its pods stay Pending until the Node is deleted")
    return why


def _why_it_stays(kept: Keep) -> tuple[NodeOutcome, list[str]]:
    status = NodeOutcome.NEEDED if kept.reasons[0].code in _NEEDED_FOR else NodeOutcome.BLOCKED
    return status, [reason.message for reason in kept.reasons]


def _tenants(cluster: Cluster, node: Node) -> tuple[str, list[WorkloadShare]]:
    held = dict(zip(("cpu", "memory"), cluster.requested.get(node.name, (0, 0)), strict=True))
    resource = max(
        held, key=lambda resource: held[resource] / max(node.allocatable.get(resource, 0), 1)
    )
    pods: Counter[str] = Counter()
    amounts: Counter[str] = Counter()
    for _, pod in sorted(cluster.pods_by_node[node.name].items()):
        ref = workload_of(cluster, pod)
        name = DAEMONS if pod.belongs_to_node else f"{ref.namespace}/{ref.name}"
        pods[name] += 1
        amounts[name] += pod.requests.get(resource, 0)
    room = max(node.allocatable.get(resource, 0), 1)
    return resource, [
        WorkloadShare(name, pods[name], amount / room) for name, amount in amounts.most_common()
    ]
