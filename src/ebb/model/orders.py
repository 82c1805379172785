"""The nodes that ebb has ordered. A Job with one placeholder pod stands for each.

ebb deletes the Job once the node has proved useful. So a Job that has ended is the record of an
order that came to nothing, even if ebb was killed meanwhile.
"""

from enum import StrEnum

import msgspec
from msgspec import Struct

from ebb.model.cluster import Cluster
from ebb.model.markers import ORDER, PLACEHOLDER_NAMESPACES
from ebb.model.objects import Pod
from ebb.model.refs import Ref

PRIORITY = -9
"""Any usual pod preempts a placeholder. Cluster Autoscaler ignores pods below -10."""
KEPT_SECONDS = 6 * 3600
"""How long Kubernetes keeps a Job that has ended."""
MAX_ON_ORDER, MAX_KEPT = 6, 30
"""The namespace's quota of pods and of Jobs, which holds even if ebb does not."""


class Purpose(StrEnum):
    """Why a node was ordered."""

    REPLACE = "replace"
    RISE = "rise"


class Order(Struct, frozen=True, rename="camel"):
    """The value of the annotation on the Job."""

    purpose: Purpose
    node_pool: str
    zone: str
    node_type: str
    since: float
    until: float

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


def orders(cluster: Cluster) -> dict[Ref, Order]:
    found = {}
    for ref, job in cluster.workloads.items():
        if ref.namespace in PLACEHOLDER_NAMESPACES and ORDER in job.annotations:
            try:
                found[ref] = msgspec.json.decode(job.annotations[ORDER], type=Order)
            except msgspec.DecodeError:
                continue  # Someone else's. The namespace's quota still counts it.
    return dict(sorted(found.items()))


def placeholders(cluster: Cluster) -> list[Pod]:
    pods = cluster.pods_by_mark[ORDER].values()
    return [pod for pod in pods if pod.is_placeholder and pod.active]


def placeholder_of(cluster: Cluster, job: Ref) -> Pod | None:
    return next((pod for pod in cluster.pods_by_owner[job].values() if pod.active), None)
