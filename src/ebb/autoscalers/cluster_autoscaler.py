"""Upstream Cluster Autoscaler with its default flags, and the node groups of all its variants."""

import re
from typing import NamedTuple

from ebb.autoscalers.rules import Cap, PodRules
from ebb.model.cluster import Cluster
from ebb.model.markers import GKE_POOL, NODE_POOL, POOL_LABELS, SYSTEM_NAMESPACE, RemovalState
from ebb.model.node_kinds import is_control_plane, is_virtual
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import AutoscalerStatus, ScalingGroup
from ebb.model.objects import Node
from ebb.model.reasons import Code, Reason, counted, listed

RULES = PodRules(static_pods=False, system_pods_lapse_from=(1, 33))
_TAINTS = ("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler")
# The status is kept to the hour.
_STALE_SECONDS = 2 * 3600
_GROUP_LABELS = (*POOL_LABELS, "agentpool")


class Group(NamedTuple):
    """The node groups behind one pool, and how many nodes they can still lose."""

    name: str
    minimum: int
    spare: int


def statuses(cluster: Cluster) -> list[AutoscalerStatus]:
    """It may run in any namespace, but a copy elsewhere must not outweigh kube-system's."""
    found = list(cluster.every(AutoscalerStatus))
    return [status for status in found if status.ref.namespace == SYSTEM_NAMESPACE] or found


def is_running(cluster: Cluster) -> bool:
    if any(
        (ref.name.endswith("cluster-autoscaler") or own.autoscaler_flags is not None)
        and own.replicas
        for ref, own in cluster.workloads.items()
    ):
        return True
    nodes = cluster.nodes.values()
    # A status is often left behind by a move to Karpenter, whose nodes are then younger than it.
    launched = max((node.created or 0 for node in nodes if NODE_POOL in node.labels), default=0)
    return any(taint.key in _TAINTS for node in nodes for taint in node.taints) or any(
        status.updated is None or launched < status.updated + _STALE_SECONDS
        for status in statuses(cluster)
    )


def groups_by_node(cluster: Cluster) -> dict[str, Group | None]:
    """None for a node that is in no group. A node is left out if that cannot be told.

    The status names no nodes, so a group is recognised by its nodes' names, or else by their pool.
    """
    stated = [group for status in statuses(cluster) for group in status.groups]
    nodes = [node for node in cluster.nodes.values() if _may_be_in_a_group(node)]
    pools = {pool for node in nodes if (pool := _pool(node))}
    by_prefix = {_base_name(group): group for group in stated}
    by_pool: dict[str, tuple[ScalingGroup, ...]] = {}
    for group in stated:
        named = [
            pool for pool in pools if re.search(rf"(^|-){re.escape(pool)}($|[-.])", group.name)
        ]
        if "/" in group.name:
            # AKS names the groups of a VirtualMachines pool POOL/SKU. GKE's names are URLs.
            named = [group.name.partition("/")[0]] if _is_pool_and_sku(group) else []
        if named:
            pool = max(named, key=len)
            by_pool[pool] = (*by_pool.get(pool, ()), group)
    members: dict[tuple[ScalingGroup, ...], list[Node]] = {}
    for node in nodes:
        # GKE's instances end in -xxxx, and those of a scale set in six more characters.
        own = by_prefix.get(node.name.rpartition("-")[0]) or by_prefix.get(node.name[:-6])
        members.setdefault((own,) if own else by_pool.get(_pool(node), ()), []).append(node)
    others = members.pop((), [])
    found: dict[str, Group | None] = {}
    if members:
        found = {node.name: None for node in others if _would_be_recognised(node)}
    elif stated:
        members[tuple(stated)] = others
    for groups, alike in members.items():
        minimum = sum(group.minimum for group in groups)
        staying = sum(not removal_evidence(RemovalState.GOING, cluster, node, 0) for node in alike)
        name = listed([_base_name(group) for group in groups], 2)
        found |= dict.fromkeys(
            (node.name for node in alike), Group(name, minimum, staying - minimum)
        )
    return found


def minimum_cap(group: Group) -> Cap:
    message = (
        f"Cluster Autoscaler keeps {counted(group.minimum, 'node')} in {group.name}, so it would "
        "not remove this one. Lower the group's minimum"
    )
    return Cap(group.spare, Reason(Code.GROUP_MINIMUM, message))


def _is_pool_and_sku(group: ScalingGroup) -> bool:
    return group.name.count("/") == 1


def _base_name(group: ScalingGroup) -> str:
    if _is_pool_and_sku(group):
        return group.name
    return group.name.rpartition("/")[2].removesuffix("-grp")


def _pool(node: Node) -> str:
    return next((node.labels[key] for key in _GROUP_LABELS if key in node.labels), "")


def _would_be_recognised(node: Node) -> bool:
    return node.name.startswith(("gke-", "gk3-")) if GKE_POOL in node.labels else bool(_pool(node))


def _may_be_in_a_group(node: Node) -> bool:
    return not (NODE_POOL in node.labels or is_virtual(node) or is_control_plane(node))
