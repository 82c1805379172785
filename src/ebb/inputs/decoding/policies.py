"""PDBs, services, LimitRanges and HPAs: the fields that ebb reads, and their model."""

import re

from msgspec import field

from ebb.inputs.decoding import meta
from ebb.inputs.decoding.pod_resources import amounts
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.shapes import selector
from ebb.inputs.decoding.wire import Condition, LabelSelector, Object, Quantities, Wire
from ebb.model import policies
from ebb.model.refs import Ref
from ebb.model.schema import FieldError
from ebb.model.spec.quantity import scheduler_units
from ebb.model.spec.selectors import Requirement, Selector


class _PdbSpec(Wire):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _PdbStatus(Wire):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    observed_generation: int = 0

    conditions: tuple[Condition, ...] = ()


class Pdb(Object, kw_only=True):
    """A PodDisruptionBudget."""

    spec: _PdbSpec = field(default_factory=_PdbSpec)
    status: _PdbStatus = field(default_factory=_PdbStatus)


def to_pdb(resource: Resource, pdb: Pdb) -> policies.Pdb:
    spec, status = pdb.spec, pdb.status
    for name, value in (
        ("minAvailable", spec.min_available),
        ("maxUnavailable", spec.max_unavailable),
    ):
        if isinstance(value, str) and not re.fullmatch("[0-9]{1,9}%", value):
            raise FieldError(f"spec.{name}", f"{value!r} is no count and no percentage")
    known = None
    if status.disruptions_allowed is not None:
        is_current = status.observed_generation >= pdb.metadata.generation
        counts = status.disruptions_allowed, status.current_healthy, status.desired_healthy
        has_failed = any(condition.reason == "SyncFailed" for condition in status.conditions)
        known = policies.PdbStatus(*counts, is_current, has_failed)
    ref = meta.ref(resource, pdb.metadata)
    return policies.Pdb(
        ref=ref,
        selector=selector(spec.selector),
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
        always_allows_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        status=known,
        provenance=meta.provenance(pdb.metadata, ref.namespace),
    )


class _ServicePort(Wire):
    name: str = ""
    port: int = 0
    target_port: int | str = 0


class _ServiceSpec(Wire):
    selector: dict[str, str] = field(default_factory=dict)
    ports: tuple[_ServicePort, ...] = ()


class Service(Object, kw_only=True):
    """A Service."""

    spec: _ServiceSpec = field(default_factory=_ServiceSpec)


def to_service(resource: Resource, service: Service) -> policies.Service:
    labels = service.spec.selector
    selected = Selector.equal_to(labels) if labels else None
    # Prometheus scrapes each pod by itself, and a missed scrape is no failed request.
    serving = (port for port in service.spec.ports if "metrics" not in port.name)
    targets = tuple(port.target_port or port.port for port in serving)
    return policies.Service(meta.ref(resource, service.metadata), selected, targets)


class _Limits(Wire):
    type: str = ""
    min: Quantities = field(default_factory=dict)
    max: Quantities = field(default_factory=dict)
    default: Quantities = field(default_factory=dict)
    default_request: Quantities = field(default_factory=dict)


class _LimitRangeSpec(Wire):
    limits: tuple[_Limits, ...] = ()


class LimitRange(Object, kw_only=True):
    """A LimitRange."""

    spec: _LimitRangeSpec = field(default_factory=_LimitRangeSpec)


def to_default_requests(resource: Resource, stated: LimitRange) -> policies.DefaultRequests:
    requests: Quantities = {}
    for limit in stated.spec.limits:
        if limit.type == "Container":
            # The API server fills each of these in from the one before it.
            requests |= limit.min | limit.max | limit.default | limit.default_request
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


class Hpa(Object, kw_only=True):
    """A HorizontalPodAutoscaler."""

    spec: _AutoscalerSpec


def to_autoscaler(resource: Resource, autoscaler: Hpa) -> policies.Hpa:
    ref, spec = meta.ref(resource, autoscaler.metadata), autoscaler.spec
    target = Ref(spec.scale_target_ref.kind, ref.namespace, spec.scale_target_ref.name)
    provenance = meta.provenance(autoscaler.metadata, ref.namespace)
    return policies.Hpa(ref, target, spec.min_replicas, spec.max_replicas, provenance)


class _Scope(Wire):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class _ScopeSelector(Wire):
    match_expressions: tuple[_Scope, ...] = ()


class _QuotaSpec(Wire):
    hard: Quantities = field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)


class _QuotaStatus(Wire):
    hard: Quantities | None = None
    used: Quantities | None = None


class ResourceQuota(Object, kw_only=True):
    """A ResourceQuota."""

    spec: _QuotaSpec = field(default_factory=_QuotaSpec)
    status: _QuotaStatus = field(default_factory=_QuotaStatus)


def to_quota(resource: Resource, quota: ResourceQuota) -> policies.Quota:
    def in_units(stated: Quantities, path: str) -> dict[str, int]:
        pairs = amounts(stated, path)
        return {name: scheduler_units(name.rpartition(".")[2], milli) for name, milli in pairs}

    spec, used = quota.spec, quota.status.used
    scopes = [Requirement(name, "Exists") for name in spec.scopes]
    for scope in spec.scope_selector.match_expressions:
        scopes.append(Requirement(scope.scope_name, scope.operator, scope.values))
    ref = meta.ref(resource, quota.metadata)
    return policies.Quota(
        ref,
        in_units(spec.hard or quota.status.hard or {}, "spec.hard"),
        None if used is None else in_units(used, "status.used"),
        tuple(scopes),
        meta.provenance(quota.metadata, ref.namespace),
    )


class _DeviceClassSpec(Wire):
    extended_resource_name: str = ""


class DeviceClass(Object, kw_only=True):
    """A DRA DeviceClass."""

    spec: _DeviceClassSpec = field(default_factory=_DeviceClassSpec)


def to_device_class(resource: Resource, stated: DeviceClass) -> policies.DeviceClass:
    ref = meta.ref(resource, stated.metadata)
    return policies.DeviceClass(ref, stated.spec.extended_resource_name)
