"""Whether someone has already decided that a node should go."""

from ebb.model.markers import NODE_FATES, Fate
from ebb.model.objects import Node


def sign_of(fate: Fate, node: Node) -> str | None:
    """The evidence for that fate, as words that follow the node's name."""
    for taint in node.taints:
        known = NODE_FATES.get(taint.key)
        if known and known[0] is fate:
            return known[1]
    if fate is Fate.GOING:
        return "is being deleted" if node.deleting else None
    return "is cordoned" if node.cordoned else None
