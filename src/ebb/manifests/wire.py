"""The fields that ebb reads, in the API's own shape. The decoder skips all others unparsed."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct, field

Time = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0)]

ABSENT = Raw(b"null")


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire):
    name: Annotated[str, Meta(min_length=1)]
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None


class Object(Wire, kw_only=True):
    api_version: str = ""
    kind: str = ""
    metadata: Metadata


class Expression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodes(Wire):
    weight: Annotated[int, Meta(ge=0, le=100)]
    preference: NodeSelectorTerm


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Wire):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = field(default=(), name=_PREFERRED)


class PodAffinityTerm(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Wire):
    weight: Annotated[int, Meta(ge=0, le=100)]
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = field(default=(), name=_PREFERRED)


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Toleration(Wire):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class SpreadConstraint(Wire):
    topology_key: str
    max_skew: Annotated[int, Meta(ge=1)]
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Annotated[int, Meta(ge=1)] = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Container(Wire):
    name: str = ""
    restart_policy: str = ""


class PodSpec(Wire):
    """The rules stay raw: they are parsed once for each template, not for each pod."""

    node_name: str = ""
    init_containers: tuple[Container, ...] = ()
    node_selector: Raw = ABSENT
    affinity: Raw = ABSENT
    tolerations: Raw = ABSENT
    topology_spread_constraints: Raw = ABSENT


class Rules(Wire):
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()


class Condition(Wire):
    type: str = ""
    status: str = ""
    last_transition_time: Time | None = None


class ContainerStatus(Wire):
    name: str = ""
    restart_count: int = 0


class PodStatus(Wire):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object, kw_only=True):
    spec: PodSpec
    status: PodStatus = field(default_factory=PodStatus)


class Taint(Wire):
    key: str
    effect: str
    value: str = ""


class NodeSpec(Wire):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class Node(Object, kw_only=True):
    spec: NodeSpec = field(default_factory=NodeSpec)


class WorkloadSpec(Wire):
    replicas: Count | None = None
    selector: LabelSelector | None = None
    min_ready_seconds: Count = 0


class Workload(Object, kw_only=True):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
