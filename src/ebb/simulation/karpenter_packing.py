"""Where Karpenter thinks that a node's pods would go. It does not ask the scheduler."""

import sys
from dataclasses import replace

import numpy as np

from ebb.model.markers import HOSTNAME, ZONE
from ebb.model.objects import Pod, PodShape
from ebb.model.spec.memo import per_shape
from ebb.model.spec.rules import SpreadConstraint
from ebb.scheduling.incoming_pod import IncomingPod
from ebb.scheduling.moving_pods import MovingPod, MovingPods
from ebb.scheduling.placer import Placer


class StrictPods(MovingPods):
    """Pods that must meet even their preferences."""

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
