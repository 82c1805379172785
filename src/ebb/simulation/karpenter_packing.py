"""Where Karpenter thinks that a node's pods would go. It does not ask the scheduler."""

import sys
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ebb.model.markers import HOSTNAME, ZONE
from ebb.model.objects import Pod, PodShape
from ebb.model.spec.memo import per_shape
from ebb.model.spec.rules import SpreadConstraint
from ebb.scheduling.incoming_pod import IncomingPod
from ebb.scheduling.node_table import Mask
from ebb.scheduling.packing import Packer


class KarpenterPacker(Packer):
    """Gives each pod the first node by name that meets even its preferences."""

    def incoming(self, pod: Pod) -> IncomingPod:
        incoming_pod = super().incoming(pod)
        return incoming_pod._replace(shape=strict(incoming_pod.shape))

    def largest_first(self, pods: Iterable[Pod]) -> list[Pod]:
        def size(pod: Pod) -> tuple[int, int, str]:
            return -pod.requests.get("cpu", 0), -pod.requests.get("memory", 0), pod.key

        return sorted(pods, key=size)

    def place(self, pod: Pod, targets: Mask) -> bool:
        filters = self.filters(pod)
        nodes = np.flatnonzero(targets & filters.can_start & ~filters.rejects())
        if len(nodes):
            self.layout.add_pod(pod, int(nodes[0]), filters.context.pod.shape.requests)
        return bool(len(nodes))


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
