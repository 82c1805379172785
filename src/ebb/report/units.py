"""The unit requested: one cpu, or 8 GiB of memory."""

from collections import Counter

from ebb.autoscalers.estimate import accelerators
from ebb.model.cluster import Cluster
from ebb.model.markers import SURGE
from ebb.model.node_kinds import has_gpu_label, is_virtual
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod

GIB_PER_UNIT = 8
"""At the large clouds, this much memory costs about as much as one cpu."""
DEFINITION = f"A unit is 1 cpu or {GIB_PER_UNIT} GiB of memory that a pod requests."


def units(cpus: float, gibibytes: float) -> float:
    return cpus + gibibytes / GIB_PER_UNIT


def is_plain(node: Node) -> bool:
    """A GPU's price would swamp that of the cpus, and a virtual node has no price."""
    return not (is_virtual(node) or has_gpu_label(node) or accelerators(node))


def _is_demand(pod: Pod) -> bool:
    """DaemonSets grow with the nodes, and a detached pod is a second copy that ebb caused."""
    return must_move(pod) and SURGE not in pod.annotations


class Requests:
    """What the pods on plain nodes request. Each change takes constant time."""

    def __init__(self, cluster: Cluster) -> None:
        self._plain: set[str] = set()
        self._cpu_on: Counter[str] = Counter()
        self._memory_on: Counter[str] = Counter()
        self._cpu = self._memory = 0
        for pod in cluster.pods.values():
            self.count(pod, +1)
        for node in cluster.nodes.values():
            self.set_node(node.name, node)

    @property
    def cpus(self) -> float:
        return self._cpu / 1000

    @property
    def gibibytes(self) -> float:
        return self._memory / 2**30

    def count(self, pod: Pod, sign: int) -> None:
        if not _is_demand(pod):
            return
        name = pod.node_name
        cpu, memory = sign * pod.requests.get("cpu", 0), sign * pod.requests.get("memory", 0)
        self._cpu_on[name] += cpu
        self._memory_on[name] += memory
        if not (self._cpu_on[name] or self._memory_on[name]):
            del self._cpu_on[name], self._memory_on[name]
        if name in self._plain:
            self._cpu += cpu
            self._memory += memory

    def set_node(self, name: str, node: Node | None) -> None:
        counts = node is not None and is_plain(node)
        if counts == (name in self._plain):
            return
        self._plain ^= {name}
        sign = +1 if counts else -1
        self._cpu += sign * self._cpu_on[name]
        self._memory += sign * self._memory_on[name]
