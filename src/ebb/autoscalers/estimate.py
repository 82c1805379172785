"""What a node is likely to cost, when nobody has said."""

import re

from ebb.model.markers import CAPACITY_TYPE
from ebb.model.node_kinds import is_spot
from ebb.model.objects import Node
from ebb.model.spec.resources import Resources
from ebb.model.spec.selectors import as_int64

# Near the large clouds' hourly list prices in dollars. Only their ratios decide anything.
_PER_CPU, _PER_GIB, _PER_GPU = 0.032, 0.004, 0.8
# A usual discount.
_SPOT_SHARE = 0.3
# A reservation is billed whether its node runs or not. Above 0, so that such nodes keep an order.
_RESERVED_SHARE = 0.001
_ACCELERATOR = re.compile(r"/(gpu|tpu|neuron|gaudi)$")
# NVIDIA's device plugin offers a shared GPU this many times, under its own name or with a suffix.
_GPU, _SHARED, _REPLICAS = "nvidia.com/gpu", ".shared", "nvidia.com/gpu.replicas"
_GKE_REPLICAS = "cloud.google.com/gke-max-shared-clients-per-gpu"

_GIB = 2**30
# Cpus, and the pods that such a node takes on EKS, which has the lowest limits.
_USUAL_SIZES = {2: 29, 4: 58, 8: 58, 16: 110, 32: 110}
_USUAL_GIB_PER_CPU = 2, 4, 8
_RESERVED_CPU, _RESERVED_MEMORY, _RESERVED_MEMORY_SHARE = 100, _GIB * 3 // 4, 0.11


def is_reserved(node: Node) -> bool:
    return node.labels.get(CAPACITY_TYPE) == "reserved"


def discount(node: Node) -> float:
    """The share of the on-demand price that removing the node saves."""
    if is_reserved(node):
        return _RESERVED_SHARE
    return _SPOT_SHARE if is_spot(node) else 1


def price_by_size(node: Node) -> float:
    """On demand, for an hour."""
    room = node.allocatable
    cpus, gibibytes = room.get("cpu", 0) / 1000, room.get("memory", 0) / _GIB
    return _PER_CPU * cpus + _PER_GIB * gibibytes + _PER_GPU * accelerators(node)


def accelerators(node: Node) -> float:
    whole = slices = 0.0
    for name, amount in node.allocatable.items():
        plain = name.removesuffix(_SHARED)
        if plain == _GPU:
            whole += amount / _replicas(node, amount if name != plain else 1)
        elif _ACCELERATOR.search(name):
            whole += amount
        elif "/mig-" in name:
            slices += amount
    # A MIG slice is a seventh of a GPU or more.
    return whole + slices // 7


def _replicas(node: Node, if_unknown: int) -> int:
    stated = node.labels.get(_REPLICAS) or node.labels.get(_GKE_REPLICAS, "")
    return max(as_int64(stated) or if_unknown, 1)


def usual_sizes() -> dict[str, Resources]:
    """What is allocatable on the sizes that every large cloud sells, by a name for each."""
    return {
        f"{cpus}cpu-{cpus * ratio}Gi": {
            "cpu": 1000 * cpus - _RESERVED_CPU,
            "memory": int(cpus * ratio * _GIB * (1 - _RESERVED_MEMORY_SHARE)) - _RESERVED_MEMORY,
            "pods": pods,
        }
        for cpus, pods in _USUAL_SIZES.items()
        for ratio in _USUAL_GIB_PER_CPU
    }
