"""A made-up cluster as the start of a simulation. Each seed draws another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from enum import StrEnum
from itertools import cycle
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.autoscalers.node_types import NodeType
from ebb.capacity.provisioning.new_nodes import provision
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.model.cluster import Cluster
from ebb.model.markers import HOSTNAME, SYSTEM_NAMESPACE, ZONE
from ebb.model.node_state import NodePool, PoolBudget
from ebb.model.objects import PodShape, Workload
from ebb.model.policies import Hpa, JobRetries, RolloutStrategy
from ebb.model.refs import Owner, Ref
from ebb.model.spec.resources import Container, Sizing, Volumes
from ebb.model.spec.rules import SpreadConstraint
from ebb.model.spec.selectors import NodeFilter, NodeTerm, Selector
from ebb.model.storage import Claim, Volume
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.demand import Pattern, ReplicaRange, generated_changes, with_rollouts
from ebb.simulation.deployments import HASH, Deployment
from ebb.simulation.scheduler import schedule
from ebb.simulation.setup import DAY, Case, Change, Setup, Stream

_START = 1_767_225_600.0
_WORKLOADS_IN_A_NAMESPACE = 20
_MAX_ROUNDS = 20
_JOB_BACKOFF_LIMIT = 6


class Spread(StrEnum):
    """The spread constraint that a scenario's workload has."""

    NONE = "none"
    ZONE = "zone"
    SOFT_ZONE = "soft-zone"
    HOSTNAME = "hostname"


class Kind(StrEnum):
    """What owns a workload's pods. Only a Deployment follows demand."""

    DEPLOYMENT = "Deployment"
    STATEFUL_SET = "StatefulSet"
    """Each pod has a volume in one zone."""
    JOB = "Job"
    OPERATOR = "Operator"
    """A custom resource that owns its pods."""


class Size(NamedTuple):
    """A pod's requests."""

    cpu: int
    """Millicores."""
    memory: int


class Group(NamedTuple):
    """Workloads that are drawn from the same ranges."""

    name: str
    workloads: int
    pattern: Pattern
    peak: tuple[int, int]
    trough: tuple[float, float]
    """As a share of the peak."""
    sizes: Sequence[Size]
    spreads: Sequence[Spread]
    """Given out in turn."""
    rollouts_per_day: float
    kind: Kind = Kind.DEPLOYMENT
    sidecar: Size | None = None
    """A mesh's, which brings a disk-backed emptyDir."""
    node_selector: tuple[tuple[str, str], ...] = ()
    namespace: str = ""


@dataclass(frozen=True)
class Scenario:
    """Node types and workloads, from which each seed draws a cluster."""

    name: str
    description: str
    types: Sequence[NodeType]
    daemons: Sequence[Size]
    groups: Sequence[Group]
    node_pool: str = ""
    """The Karpenter NodePool that launches its nodes."""
    fixed_nodes: Sequence[tuple[NodeType, int]] = ()
    """Groups that no autoscaler manages."""

    def case(self, setup: Setup, seed: int) -> Case:
        random = Stream.START.of(seed)
        cluster, rates = Cluster(), {}
        replica_ranges: dict[Ref, ReplicaRange] = {}
        for index, size in enumerate(self.daemons):
            ref = Ref("DaemonSet", SYSTEM_NAMESPACE, f"agent-{index}")
            cluster.put(_workload(ref, size, Spread.NONE))
        simulated = SimulatedCluster(cluster, _START - DAY, setup.schedulers, random)
        for group in self.groups:
            for index, spread in zip(range(group.workloads), cycle(group.spreads)):
                team = f"team-{len(replica_ranges) // _WORKLOADS_IN_A_NAMESPACE}"
                ref = Ref(group.kind.value, group.namespace or team, f"{group.name}-{index}")
                size = group.sizes[int(random.integers(len(group.sizes)))]
                workload = _workload(ref, size, spread, group)
                replica_range = _replica_range(group, random)
                if group.kind is not Kind.DEPLOYMENT:
                    _start_unscaled(simulated, workload, replica_range.most, self.types[0].zones)
                    continue
                cluster.put(workload)
                replica_ranges[ref], rates[ref] = replica_range, group.rollouts_per_day
                if group.pattern is not Pattern.STATIC:
                    hpa = ref._replace(kind="HorizontalPodAutoscaler")
                    cluster.put(Hpa(hpa, ref, replica_range.least, replica_range.most))
        first, *changes = generated_changes(replica_ranges, setup, seed) or [Change(0, {})]
        for ref, replicas in first.replicas.items():
            deployment = Deployment(simulated, ref)
            deployment.set_replicas(replicas)
            deployment.grow()
        supply = NodeSupply(self._catalog(cluster), DaemonPods(cluster))
        for node_type, count in self.fixed_nodes:
            offerings = cycle(Catalog((), [node_type]).offerings)
            for index, offering in zip(range(count), offerings):  # noqa: B905 (one never ends)
                node = offering.node(f"fixed-{node_type.name}-{index}")
                simulated.put_node(node, supply.daemons.on(node))
        _settle(simulated, supply, setup)
        changes = with_rollouts(changes, rates, setup, seed)
        return Case(cluster, _START, supply.catalog, changes, seed)

    def _catalog(self, cluster: Cluster) -> Catalog:
        if not self.node_pool:
            return Catalog((), self.types)
        ref, budgets = Ref("NodePool", "", self.node_pool), (PoolBudget("10%"),)
        cluster.put(NodePool(ref, "WhenEmptyOrUnderutilized", 0, budgets, False, ()))
        fixed = [node_type for node_type, _ in self.fixed_nodes]
        return Catalog((), self.types, fixed, cluster=cluster)


def _replica_range(group: Group, random: np.random.Generator) -> ReplicaRange:
    # Small workloads outnumber large ones.
    most = round(math.exp(random.uniform(math.log(group.peak[0]), math.log(group.peak[1]))))
    share = 1 if group.pattern is Pattern.STATIC else random.uniform(*group.trough)
    return ReplicaRange(max(1, round(most * share)), most, group.pattern)


def _start_unscaled(
    simulated: SimulatedCluster, workload: Workload, replicas: int, zones: Sequence[str]
) -> None:
    cluster, ref, shape = simulated.cluster, workload.ref, workload.template
    assert shape is not None
    if ref.kind != Kind.OPERATOR:
        job = JobRetries("Count", _JOB_BACKOFF_LIMIT) if ref.kind == Kind.JOB else None
        # No template: each pod of a StatefulSet has a claim of its own.
        cluster.put(replace(workload, replicas=replicas, job=job, template=None))
    for index, zone in zip(range(replicas), cycle(zones)):
        own = shape
        if ref.kind == Kind.STATEFUL_SET:
            name = f"data-{ref.name}-{index}"
            in_zone = (NodeTerm(Selector.equal_to({ZONE: zone})),)
            cluster.put(Volume(Ref("PersistentVolume", "", name), {}, in_zone, None))
            claim = Ref("PersistentVolumeClaim", ref.namespace, name)
            cluster.put(Claim(claim, name, True, False, False, "", ("ReadWriteOnce",)))
            own = changed(shape, volumes=shape.volumes._replace(claims=(name,)))
        simulated.create(ref.name, own, Owner(ref, workload.uid))


def _workload(ref: Ref, size: Size, spread: Spread, group: Group | None = None) -> Workload:
    labels = {"app": ref.name}
    selector = Selector.equal_to(labels)
    # As with matchLabelKeys: [pod-template-hash], each revision spreads by itself.
    revision = {**labels, HASH: ""} if ref.kind == Kind.DEPLOYMENT else labels
    key = HOSTNAME if spread is Spread.HOSTNAME else ZONE
    rule = SpreadConstraint(key, 1, spread is not Spread.SOFT_ZONE, Selector.equal_to(revision))
    sizes = {"main": size} | ({"proxy": group.sidecar} if group and group.sidecar else {})
    sizing = Sizing(
        tuple(
            Container(name, (("cpu", cpu), ("memory", memory * 1000)))
            for name, (cpu, memory) in sizes.items()
        )
    )
    shape = PodShape(
        ref.namespace,
        labels,
        spread=() if spread is Spread.NONE else (rule,),
        node_filter=NodeFilter(Selector.equal_to(dict(group.node_selector) if group else {})),
        volumes=Volumes(local=("proxy-data",) if "proxy" in sizes else ()),
        sizing=sizing,
        requests=sizing.requests(),
    )
    return Workload(
        ref=ref,
        uid=str(ref),
        api_version="apps/v1",
        labels=labels,
        annotations={},
        owner=None,
        replicas=0,
        selector=selector,
        min_ready_seconds=0,
        template=shape,
        template_node="",
        strategy=RolloutStrategy() if ref.traits.can_surge else None,
    )


def _settle(simulated: SimulatedCluster, supply: NodeSupply, setup: Setup) -> None:
    """As a cluster is after some time without ebb: the scheduler has placed pods of all ages."""
    cluster = simulated.cluster
    for _ in range(_MAX_ROUNDS):
        new = provision(setup.view(cluster, simulated.now), simulated.pending, supply).nodes
        for offering, _ in new:
            node = offering.node(f"node-{simulated.random.integers(2**32):08x}")
            simulated.put_node(node, supply.daemons.on(node))
        schedule(simulated)
        if not new:
            break
    for pod in list(cluster.pods.values()):
        since = float(round(simulated.now + simulated.random.uniform(0, DAY)))
        cluster.put(replace(pod, created=since, ready_since=since, started=since))
