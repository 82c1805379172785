"""Whether someone has already decided that a node should go."""

from ebb.model import markers
from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT, EBBING_TAINT, EMPTIED, REMOVAL_TAINTS, RemovalState
from ebb.model.node_state import NodeClaim
from ebb.model.objects import Node

# A node is near expiry in its last hour, or in the last tenth of a life shorter than ten hours.
_NEAR_EXPIRY_SECONDS, _NEAR_EXPIRY_SHARE = 3600, 0.1


def removal_evidence(
    removal_state: RemovalState, cluster: Cluster, node: Node, now: float
) -> str | None:
    """The evidence that the node is in that state, as words that follow the node's name."""
    signs = markers.GOING_TAINTS if removal_state is RemovalState.GOING else markers.UNWANTED_TAINTS
    for taint in node.taints:
        is_soft = taint.effect == "PreferNoSchedule"
        if taint.key == DRAINING_TAINT and is_soft and not is_empty(cluster, node):
            continue  # Pods have moved in despite the soft taint, so the node stays.
        if sign := signs.get(taint.key):
            return sign
    claim = cluster.claim_of(node.name)
    if removal_state is RemovalState.GOING:
        if claim and claim.disrupting:
            return "is being disrupted by Karpenter"
        return "is being deleted" if node.deleting else None
    if claim and claim.drifted:
        return "has drifted, and Karpenter will replace it"
    if claim and is_near_expiry(claim, now):
        return "is near its expiry"
    return "is cordoned" if node.cordoned else None


def is_near_expiry(claim: NodeClaim, now: float) -> bool:
    """Karpenter deletes a claim as it expires. One that has lived twice as long is not expiring."""
    if claim.expires is None or claim.created is None:
        return False
    life = claim.expires - claim.created
    near = min(_NEAR_EXPIRY_SECONDS, _NEAR_EXPIRY_SHARE * life)
    return claim.expires - near <= now < claim.expires + life


def is_being_emptied(node: Node) -> bool:
    """Someone has closed it to new pods, by a cordon or a hard taint."""
    return node.cordoned or any(
        taint.key in REMOVAL_TAINTS and taint.effect == "NoSchedule" for taint in node.taints
    )


def is_ebbing(cluster: Cluster, node: Node) -> bool:
    """The taint counts too, since a dump may lack the set."""
    return node.name in cluster.ebbing.nodes or node.taint(EBBING_TAINT) is not None


def is_empty(cluster: Cluster, node: Node) -> bool:
    pods = cluster.pods_by_node[node.name].values()
    return all(pod.belongs_to_node or pod.terminating or pod.is_placeholder for pod in pods)


def was_emptied(cluster: Cluster, node: Node) -> bool:
    """True if ebb emptied the node, and no pod has moved in since."""
    return EMPTIED in node.annotations and is_empty(cluster, node)
