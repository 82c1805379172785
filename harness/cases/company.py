"""A company's cluster of any size, as kubectl would export it.

It has three NodePools with different policies, a small fixed group, DaemonSets, Deployments and
Rollouts under HPAs, StatefulSets with volumes, Jobs and PDBs. Pods are placed as the scheduler
tends to place them, on the emptier of a few nodes.
"""

import math
import random
from typing import NamedTuple

from harness import builders as b

ZONES = "abc"
POOL, TYPE = "karpenter.sh/nodepool", "node.kubernetes.io/instance-type"
DAEMON_CPU, DAEMON_MEMORY = 100, 128
DAEMONS = ("kube-proxy", "log-agent")


class Type(NamedTuple):
    name: str
    cpus: int
    gibibytes: int
    price: float

    @property
    def allocatable(self):
        return {"cpu": f"{self.cpus * 1000 - 100}m", "memory": f"{self.gibibytes * 950}Mi"}


class Pool(NamedTuple):
    name: str
    share: float
    types: tuple[Type, ...]
    policy: str
    after: str
    used: float
    is_tainted: bool = True


SMALL = Type("m.large", 2, 8, 0.096)
M = Type("m.xlarge", 4, 16, 0.192), Type("m.2xlarge", 8, 32, 0.384), Type("m.4xlarge", 16, 64, 0.77)
C = Type("c.2xlarge", 8, 16, 0.34), Type("c.4xlarge", 16, 32, 0.68)
R = Type("r.xlarge", 4, 32, 0.252), Type("r.2xlarge", 8, 64, 0.504)
POOLS = (
    Pool("general", 0.6, M, "WhenEmptyOrUnderutilized", "5m", 0.7, is_tainted=False),
    Pool("workers", 0.25, C, "WhenEmpty", "30m", 0.5),
    Pool("data", 0.15, R, "WhenEmpty", "1h", 0.55),
)
_FIXED_NODES = 2
_SIZES = (250, 512), (500, 1024), (500, 2048), (1000, 2048), (1000, 4096)
_WORKLOADS_IN_A_NAMESPACE = 15


def node_types():
    """The content of a file for --node-types."""
    types = [
        {"name": each.name, "price": each.price, "allocatable": each.allocatable}
        for each in (SMALL, *M, *C, *R)
    ]
    return {"version": 1, "nodeTypes": types}


def company(node_count, seed=0):
    rng = random.Random(seed)
    parts, workloads = [], 0
    counts = [round(pool.share * (node_count - _FIXED_NODES)) for pool in POOLS]
    counts[0] += node_count - _FIXED_NODES - sum(counts)
    for pool, count in zip(POOLS, counts, strict=True):
        machines = _Machines(pool, count, rng)
        parts += [_node_pool(pool), *machines.nodes]
        while machines.has_room:
            namespace = f"team-{workloads // _WORKLOADS_IN_A_NAMESPACE}"
            parts += _workload(f"{pool.name}-{workloads}", namespace, machines, rng)
            workloads += 1
    fixed = [f"system-{index}" for index in range(_FIXED_NODES)]
    system = b.taint("CriticalAddonsOnly")
    group = {"eks.amazonaws.com/nodegroup": "system", TYPE: SMALL.name}
    for name, zone in zip(fixed, ZONES, strict=False):
        parts.append(b.node(name, zone, labels=group, taints=[system], room=SMALL.allocatable))
    anywhere = [{"operator": "Exists"}]
    parts += b.workload("coredns", fixed, ns="kube-system", tolerations=anywhere)
    names = [part["metadata"]["name"] for part in parts if part["kind"] == "Node"]
    for name in DAEMONS:
        containers = [b.container(cpu=f"{DAEMON_CPU}m", memory=f"{DAEMON_MEMORY}Mi")]
        spec, labels = b.pod_spec(containers=containers, tolerations=anywhere), {"app": name}
        parts.append(owner := b.controller("DaemonSet", name, None, labels, spec, ns="kube-system"))
        parts += (
            b.pod(f"{name}-{node}", node, spec=spec, labels=labels, ns="kube-system", owner=owner)
            for node in names
        )
    return parts


def _node_pool(pool):
    names = [each.name for each in pool.types]
    stated = b.node_pool(
        pool.name,
        requirements=[{"key": TYPE, "operator": "In", "values": names}],
        consolidationPolicy=pool.policy,
        consolidateAfter=pool.after,
    )
    stated["spec"]["template"]["spec"]["taints"] = _taints(pool)
    return stated


def _taints(pool):
    return [b.taint("dedicated", value=pool.name)] if pool.is_tainted else []


class _Machines:
    """One pool's nodes, and the room that is left on them."""

    def __init__(self, pool, count, rng):
        self.pool, self._rng = pool, rng
        self.nodes, self._free, self._cpu = [], {}, {}
        self._by_zone = {zone: [] for zone in ZONES}
        for index in range(count):
            zone, kind = ZONES[index % len(ZONES)], rng.choice(pool.types)
            name = f"{pool.name}-{zone}{index}"
            labels = {TYPE: kind.name, b.ZONE: zone, "karpenter.sh/capacity-type": "on-demand"}
            self.nodes.append(
                b.karpenter_node(
                    name, pool.name, labels, taints=_taints(pool), room=kind.allocatable
                )
            )
            self._cpu[name] = kind.cpus * 1000 - 100 - len(DAEMONS) * DAEMON_CPU
            self._free[name] = [
                self._cpu[name],
                kind.gibibytes * 950 - len(DAEMONS) * DAEMON_MEMORY,
            ]
            self._by_zone[zone].append(name)
        self._cpu_to_fill = pool.used * sum(self._cpu.values())
        self._misses = 0

    @property
    def has_room(self):
        return self._cpu_to_fill > 0 and self._misses < 20

    def place(self, count, cpu, memory):
        """The node and the zone of as many of these pods as fit, taking the zones in turn."""
        places, zones = [], [zone for zone in self._rng.sample(ZONES, 3) if self._by_zone[zone]]
        while len(places) < count and (self.has_room or not places):
            zone = zones[len(places) % len(zones)]
            drawn = self._rng.sample(self._by_zone[zone], min(4, len(self._by_zone[zone])))
            roomy = [n for n in drawn if self._free[n][0] >= cpu and self._free[n][1] >= memory]
            if not roomy:
                self._misses += not places
                break
            name = max(roomy, key=lambda name: self._free[name][0] / self._cpu[name])
            self._free[name][0] -= cpu
            self._free[name][1] -= memory
            self._cpu_to_fill -= cpu
            places.append((name, zone))
        return places


def _workload(name, namespace, machines, rng):
    pool = machines.pool
    cpu, memory = rng.choice(_SIZES[:2] + _SIZES[3:4] if pool.name == "workers" else _SIZES)
    # Small workloads outnumber large ones.
    most = 3 if pool.name == "data" else round(math.exp(rng.uniform(0.5, 3.7)))
    places = machines.place(most, cpu, memory)
    if not places:
        return []
    spec = {"containers": [b.container(cpu=f"{cpu}m", memory=f"{memory}Mi")], "ns": namespace}
    if pool.is_tainted:
        spec["nodeSelector"] = {POOL: pool.name}
        spec["tolerations"] = [{"key": "dedicated", "value": pool.name}]
    if pool.name == "data":
        return _stateful_set(name, places, spec, rng)
    nodes, draw = [node for node, _ in places], rng.random()
    if len(nodes) > 2 and draw < 0.6:
        spec["spreads"] = [b.spread(name, hard=draw < 0.3)]
    make = b.rollout if rng.random() < 0.2 else b.workload
    top, *parts = make(name, nodes, **spec)
    if len(nodes) > 3 and rng.random() < 0.7:
        hpa = b.autoscaler(name, len(nodes) // 2, round(1.3 * len(nodes)), namespace)
        hpa["spec"]["scaleTargetRef"] |= {key: top[key] for key in ("apiVersion", "kind")}
        parts.append(hpa)
    if len(nodes) > 1 and rng.random() < 0.5:
        parts.append(b.budget(name, name, ns=namespace, maxUnavailable="25%"))
    return [top, *parts]


def _stateful_set(name, places, spec, rng):
    namespace = spec.pop("ns")
    parts = b.stateful_set([node for node, _ in places], name, **spec)
    for pod, (_, zone) in zip(parts[1 : 1 + len(places)], places, strict=True):
        claim = f"data-{pod['metadata']['name']}"
        pod["spec"]["volumes"] = [b.mount(claim)]
        parts += b.bound_claim(claim, zone=zone)
    if rng.random() < 0.8:
        parts.append(b.budget(name, name, maxUnavailable=1))
    for part in parts:
        if "namespace" in part["metadata"]:
            part["metadata"]["namespace"] = namespace
    return parts
