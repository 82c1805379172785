"""How long a cloud provider lets a pod live on a spot node that it may be taking away."""

import math

from ebb.autoscalers.cluster_autoscaler import SCALE_DOWN_TAINT
from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT, NOTICE_TAINTS
from ebb.model.node_kinds import is_spot
from ebb.model.objects import Node, Pod

_AWS_NOTICE_SECONDS, _SHORT_NOTICE_SECONDS = 120, 30
_SHORT_NOTICE_DOMAINS = ("azure.com", "google.com", "gke.io", "k8s.gcp")
_PREEMPTIBLE = "cloud.google.com/gke-preemptible"


def longest_hold(cluster: Cluster, node: Node, pod: Pod) -> float:
    """In seconds, so that the pod can still stop in peace before its machine is taken away."""
    if any(map(node.taint, NOTICE_TAINTS)):
        return 0
    may_be_taken = is_spot(node) or node.labels.get(_PREEMPTIBLE) == "true"
    if not may_be_taken or _goes_by_choice(cluster, node):
        return math.inf
    is_short = any(key.partition("/")[0].endswith(_SHORT_NOTICE_DOMAINS) for key in node.labels)
    notice = _SHORT_NOTICE_SECONDS if is_short else _AWS_NOTICE_SECONDS
    return max(notice - pod.grace_seconds, 0)


def _goes_by_choice(cluster: Cluster, node: Node) -> bool:
    """A cordon proves nothing, since the handlers of a spot notice set one too."""
    claim = cluster.claim_of(node.name)
    if claim and claim.is_disrupted_by_choice:
        return True
    return bool(node.taint(SCALE_DOWN_TAINT) or node.taint(DRAINING_TAINT))
