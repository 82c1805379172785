"""Budgets, services, autoscalers and storage: the fields that ebb reads, and their model."""

from msgspec import field

from ebb.manifests import metadata as meta
from ebb.manifests.demands import amounts, disks
from ebb.manifests.resources import Resource
from ebb.manifests.shapes import node_term, selector
from ebb.manifests.wire import Disks, LabelSelector, NodeSelector, Object, Quantities, Wire
from ebb.model import policies, storage
from ebb.model.markers import BIND_COMPLETED
from ebb.model.refs import Ref
from ebb.model.selectors import NodeTerm, Selector


class _BudgetSpec(Wire):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _BudgetStatus(Wire):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    observed_generation: int = 0


class Budget(Object, kw_only=True):
    spec: _BudgetSpec = field(default_factory=_BudgetSpec)
    status: _BudgetStatus = field(default_factory=_BudgetStatus)


def to_budget(resource: Resource, budget: Budget) -> policies.Budget:
    spec, status = budget.spec, budget.status
    for name, value in (
        ("minAvailable", spec.min_available),
        ("maxUnavailable", spec.max_unavailable),
    ):
        if isinstance(value, str) and not (value.endswith("%") and value[:-1].isdecimal()):
            raise ValueError(f"{value!r} is no count and no percentage - at `$.spec.{name}`")
    known = None
    if status.disruptions_allowed is not None:
        is_current = status.observed_generation >= budget.metadata.generation
        counts = status.disruptions_allowed, status.current_healthy, status.desired_healthy
        known = policies.BudgetStatus(*counts, is_current)
    return policies.Budget(
        ref=meta.ref(resource, budget.metadata),
        selector=selector(spec.selector),
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
        always_allows_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        status=known,
    )


class _ServiceSpec(Wire):
    selector: dict[str, str] = field(default_factory=dict)


class Service(Object, kw_only=True):
    spec: _ServiceSpec = field(default_factory=_ServiceSpec)


def to_service(resource: Resource, service: Service) -> policies.Service:
    labels = service.spec.selector
    selected = Selector.equal_to(labels) if labels else None
    return policies.Service(meta.ref(resource, service.metadata), selected)


class _Limits(Wire):
    type: str = ""
    min: Quantities = field(default_factory=dict)
    max: Quantities = field(default_factory=dict)
    default: Quantities = field(default_factory=dict)
    default_request: Quantities = field(default_factory=dict)


class _LimitRangeSpec(Wire):
    limits: tuple[_Limits, ...] = ()


class LimitRange(Object, kw_only=True):
    spec: _LimitRangeSpec = field(default_factory=_LimitRangeSpec)


def to_default_requests(resource: Resource, stated: LimitRange) -> policies.DefaultRequests:
    requests: Quantities = {}
    for it in stated.spec.limits:
        if it.type == "Container":
            # The API server fills each of these in from the one before it.
            requests |= it.min | it.max | it.default | it.default_request
    return policies.DefaultRequests(
        meta.ref(resource, stated.metadata), amounts(requests, "spec.limits")
    )


class _Target(Wire):
    kind: str
    name: str


class _AutoscalerSpec(Wire):
    scale_target_ref: _Target
    min_replicas: int = 1
    max_replicas: int | None = None


class Autoscaler(Object, kw_only=True):
    spec: _AutoscalerSpec


def to_autoscaler(resource: Resource, autoscaler: Autoscaler) -> policies.Autoscaler:
    ref, spec = meta.ref(resource, autoscaler.metadata), autoscaler.spec
    target = Ref(spec.scale_target_ref.kind, ref.namespace, spec.scale_target_ref.name)
    return policies.Autoscaler(ref, target, spec.min_replicas, spec.max_replicas)


class _ClaimSpec(Wire):
    volume_name: str = ""
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()


class _Phase(Wire):
    phase: str = ""


class Claim(Object, kw_only=True):
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _Phase = field(default_factory=_Phase)


def to_claim(resource: Resource, claim: Claim) -> storage.Claim:
    metadata, spec = claim.metadata, claim.spec
    return storage.Claim(
        ref=meta.ref(resource, metadata),
        volume=spec.volume_name,
        is_bound=bool(spec.volume_name) and BIND_COMPLETED in (metadata.annotations or {}),
        is_lost=claim.status.phase == "Lost",
        deleting=metadata.deletion_timestamp is not None,
        storage_class=spec.storage_class_name,
        access_modes=spec.access_modes,
    )


class _Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Wire):
    required: NodeSelector | None = None


class _VolumeSpec(Disks):
    csi: _Csi | None = None
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class Volume(Object, kw_only=True):
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)


def to_volume(resource: Resource, volume: Volume) -> storage.Volume:
    spec = volume.spec
    attachment = (spec.csi.driver, spec.csi.volume_handle) if spec.csi else None
    for disk in disks(spec):
        if disk.kind in storage.MIGRATED_DRIVERS:
            attachment = storage.MIGRATED_DRIVERS[disk.kind], disk.identity
    terms: tuple[NodeTerm, ...] | None = None
    if required := spec.node_affinity.required:
        terms = tuple(map(node_term, required.node_selector_terms))
    labels = meta.shared_labels(volume.metadata)
    return storage.Volume(meta.ref(resource, volume.metadata), labels, terms, attachment)


class StorageClass(Object, kw_only=True):
    provisioner: str = ""
    volume_binding_mode: str = ""


def to_storage_class(resource: Resource, stated: StorageClass) -> storage.StorageClass:
    waits = stated.volume_binding_mode == "WaitForFirstConsumer"
    return storage.StorageClass(meta.ref(resource, stated.metadata), stated.provisioner, waits)


class _Limit(Wire):
    count: int | None = None


class _Driver(Wire):
    name: str
    allocatable: _Limit = field(default_factory=_Limit)


class _CsiNodeSpec(Wire):
    drivers: tuple[_Driver, ...] = ()


class CsiNode(Object, kw_only=True):
    spec: _CsiNodeSpec = field(default_factory=_CsiNodeSpec)


def to_attach_limits(resource: Resource, node: CsiNode) -> storage.AttachLimits:
    drivers = node.spec.drivers
    limits = {it.name: it.allocatable.count for it in drivers if it.allocatable.count is not None}
    return storage.AttachLimits(meta.ref(resource, node.metadata), limits)


class _AttachmentSource(Wire):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire):
    node_name: str = ""
    source: _AttachmentSource = field(default_factory=_AttachmentSource)


class Attachment(Object, kw_only=True):
    spec: _AttachmentSpec = field(default_factory=_AttachmentSpec)


def to_attachment(resource: Resource, attachment: Attachment) -> storage.Attachment:
    ref, spec = meta.ref(resource, attachment.metadata), attachment.spec
    return storage.Attachment(ref, spec.node_name, spec.source.persistent_volume_name)
