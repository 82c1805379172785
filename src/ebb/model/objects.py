"""Kubernetes objects, reduced to what ebb reads. Times are Unix seconds."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from ebb.model import markers
from ebb.model.node_state import EbbingSet
from ebb.model.policies import (
    JobRetries,
    MemberRules,
    RolloutStrategy,
    TemplateSource,
)
from ebb.model.provenance import Provenance
from ebb.model.reasons import Code
from ebb.model.refs import Owner, Ref, SupportingObject
from ebb.model.spec.resources import HostPort, Resources, Server, Sizing, Unmodelled, Volumes
from ebb.model.spec.rules import PodTerm, SpreadConstraint, Taint, Toleration, WeightedTerm
from ebb.model.spec.selectors import ANY_NODE, Labels, NodeFilter, NodeTerm, Selector

DEFAULT_SCHEDULER = "default-scheduler"
DEFAULT_GRACE_SECONDS = 30


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class PodShape:
    """What the pods of one template share. Compared by identity, so rules match once per shape."""

    namespace: str
    labels: Labels
    node_filter: NodeFilter = ANY_NODE
    preferred_nodes: tuple[tuple[int, NodeTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_affinity: tuple[WeightedTerm, ...] = ()
    preferred_anti_affinity: tuple[WeightedTerm, ...] = ()
    sizing: Sizing = field(default_factory=Sizing)
    requests: Resources = field(default_factory=dict)
    host_ports: tuple[HostPort, ...] = ()
    volumes: Volumes = field(default_factory=Volumes)
    scheduler: str = DEFAULT_SCHEDULER
    priority: int = 0
    unmodelled: tuple[Unmodelled, ...] = ()
    limits: Resources = field(default_factory=dict)
    priority_class: str = ""
    preempts: bool = True
    host_network: bool = False
    named_ports: Mapping[str, int] = field(default_factory=dict)
    servers: tuple[Server, ...] = ()
    memo: dict[object, object] = field(default_factory=dict, init=False, repr=False)
    """See `shape_memo`."""

    @property
    def is_gated(self) -> bool:
        return any(feature.code == Code.SCHEDULING_GATE for feature in self.unmodelled)

    @property
    def pod_terms(self) -> tuple[PodTerm, ...]:
        preferred = self.preferred_affinity + self.preferred_anti_affinity
        return (*self.affinity, *self.anti_affinity, *(term for _, term in preferred))


class DisruptionTarget(NamedTuple):
    """The condition that Kubernetes sets on a pod just before it disrupts it."""

    reason: str
    since: float | None


class Pod(Struct, frozen=True, gc=False):
    """A pod. What it shares with the others of its template is in `shape`."""

    key: str
    """namespace/name"""
    uid: str
    shape: PodShape
    node_name: str
    """Empty until the pod is scheduled."""
    owner: Owner | None
    annotations: Mapping[str, str]
    """Only those in `markers.READ_ANNOTATIONS`, unless an installed plugin takes part."""
    has_annotations: bool
    phase: str
    ready: bool
    ready_since: float | None
    created: float | None
    terminating: bool
    restarts: tuple[int, int]
    """The most of any regular container, and of any sidecar."""
    requests: Resources
    """What it holds on its node, which during a resize is more than its spec asks."""
    was_resized: bool
    started: float | None
    nominated_node: str
    unschedulable: bool = False
    """The scheduler has tried, and found no node."""
    ip: str = ""
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    lost_readiness: float | None = None
    """When it stopped being Ready, if it has been Ready before and is not now."""

    grace_ends: float | None = None
    """Its deletionTimestamp: when it is killed, if it is terminating."""
    disruption: DisruptionTarget | None = None

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def namespace(self) -> str:
        return self.shape.namespace

    @property
    def labels(self) -> Labels:
        return self.shape.labels

    @property
    def ref(self) -> Ref:
        return Ref("Pod", self.namespace, self.name)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not (self.terminating or self.finished)

    @property
    def belongs_to_node(self) -> bool:
        """A DaemonSet's or a static pod: it goes with its node, and never moves."""
        if self.owner is not None and self.owner.ref.kind in ("DaemonSet", "Node"):
            return True
        annotations = self.annotations
        return markers.MIRROR in annotations or annotations.get(markers.CA_DAEMON) == "true"

    @property
    def is_placeholder(self) -> bool:
        """ebb made it, to order a node. It is no demand, and never moves."""
        return self.shape.namespace in markers.PLACEHOLDER_NAMESPACES

    @property
    def origin(self) -> Owner | str | None:
        """Pods of one shape and origin get the same replacement. StatefulSet pods never do."""
        owner = self.owner
        return self.key if owner is not None and owner.ref.kind == "StatefulSet" else owner

    @property
    def is_static(self) -> bool:
        owner = self.owner
        return markers.MIRROR in self.annotations or bool(owner and owner.ref.kind == "Node")

    @property
    def static_name(self) -> str:
        """The same for one manifest's pods on every node."""
        return self.key.removesuffix(f"-{self.node_name}")


class Node(Struct, frozen=True):
    """A node."""

    name: str
    uid: str
    labels: Labels
    annotations: Mapping[str, str]
    taints: tuple[Taint, ...]
    cordoned: bool
    deleting: bool
    ready: bool
    allocatable: Resources
    images: Mapping[str, int]
    """Bytes, by each of an image's names."""
    created: float | None = None
    version: tuple[int, ...] = ()
    """The numbers in its kubelet's version, as (1, 32, 4)."""

    @property
    def ref(self) -> Ref:
        return Ref("Node", "", self.name)

    @property
    def zone(self) -> str | None:
        return self.labels.get(markers.ZONE) or self.labels.get(markers.LEGACY_ZONE)

    def taint(self, key: str) -> Taint | None:
        return next((taint for taint in self.taints if taint.key == key), None)


class Namespace(Struct, frozen=True):
    """A namespace."""

    name: str
    labels: Labels
    annotations: Mapping[str, str]

    @property
    def ref(self) -> Ref:
        return Ref("Namespace", "", self.name)


class Workload(Struct, frozen=True):
    """Anything that owns pods or ReplicaSets."""

    ref: Ref
    uid: str
    api_version: str
    labels: Labels
    annotations: Mapping[str, str]
    owner: Owner | None
    replicas: int
    selector: Selector | None
    min_ready_seconds: int
    template: PodShape | None
    """None for a ReplicaSet that is scaled to 0."""
    template_node: str
    """A template that names a node bypasses the scheduler."""
    job: JobRetries | None = None
    strategy: RolloutStrategy | None = None
    """Only a Deployment or an Argo Rollout has one."""

    members: MemberRules | None = None
    """Only a StatefulSet has these."""
    autoscaler_flags: Mapping[str, str] | None = None
    """Only Cluster Autoscaler's Deployment has these, and only those that ebb reads."""
    template_from: TemplateSource | None = None
    job_labels: Labels | None = None
    """Only a CronJob has these: the labels of its Jobs' pods."""
    provenance: Provenance = Provenance()

    def ordinal_of(self, pod: Pod) -> int | None:
        """None unless it is one of the members that this StatefulSet asks for."""
        suffix = pod.name.removeprefix(f"{self.ref.name}-")
        if self.members is None or not re.fullmatch("[0-9]{1,10}", suffix):
            return None
        return (
            int(suffix) if 0 <= int(suffix) - self.members.first_ordinal < self.replicas else None
        )


ClusterObject = Pod | Node | Namespace | Workload | EbbingSet | SupportingObject


def size_of(pods: Collection[Pod]) -> tuple[int, int, int]:
    """Cpu, memory and pods."""
    cpu = memory = 0
    for pod in pods:
        cpu += pod.requests.get("cpu", 0)
        memory += pod.requests.get("memory", 0)
    return cpu, memory, len(pods)
