"""What node autoscalers publish: NodePools, ComputeClasses and Cluster Autoscaler's status."""

import re

import msgspec
from msgspec import field

from ebb.errors import InputError
from ebb.inputs.decoding import meta
from ebb.inputs.decoding.pod_resources import amounts
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.wire import Count, Expression, Object, Quantities, Taint, Wire
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.model import node_state
from ebb.model.markers import AUTOSCALER_UPDATED
from ebb.model.spec import rules
from ebb.model.spec.quantity import scheduler_units
from ebb.model.spec.selectors import Requirement
from ebb.model.times import parse_duration, parse_time

# Up to Cluster Autoscaler 1.29 the status is prose, and from 1.30 YAML.
_PROSE_GROUP = re.compile(r"^ *Name: +(\S+)\s+Health:[^\n]*?minSize=([0-9]{1,9})", re.MULTILINE)
_HOUR = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}")


class _PoolBudget(Wire):
    nodes: str | int = "10%"
    schedule: str = ""
    duration: str = ""
    reasons: tuple[str, ...] = ()


class _Disruption(Wire):
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str = "0s"
    budgets: tuple[_PoolBudget, ...] | None = None


class _ClassRef(Wire):
    group: str = ""
    name: str = ""


class _Requirement(Expression):
    min_values: int = 0


class _TemplateSpec(Wire):
    node_class_ref: _ClassRef | None = None
    startup_taints: tuple[Taint, ...] = ()
    taints: tuple[Taint, ...] = ()
    requirements: tuple[_Requirement, ...] = ()


class _TemplateMetadata(Wire):
    labels: dict[str, str] | None = None


class _Template(Wire):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: _TemplateSpec = field(default_factory=_TemplateSpec)


class _PoolSpec(Wire):
    disruption: _Disruption = field(default_factory=_Disruption)
    template: _Template = field(default_factory=_Template)
    replicas: int | None = None
    limits: Quantities = field(default_factory=dict)


class NodePool(Object, kw_only=True):
    """A Karpenter NodePool."""

    spec: _PoolSpec = field(default_factory=_PoolSpec)


def to_node_pool(resource: Resource, pool: NodePool) -> node_state.NodePool:
    disruption, template = pool.spec.disruption, pool.spec.template.spec
    budgets = (_PoolBudget(),) if disruption.budgets is None else disruption.budgets
    return node_state.NodePool(
        ref=meta.ref(resource, pool.metadata),
        policy=disruption.consolidation_policy,
        consolidate_after=parse_duration(disruption.consolidate_after),
        budgets=tuple(
            node_state.PoolBudget(
                str(budget.nodes),
                budget.schedule,
                parse_duration(budget.duration) or 0,
                budget.reasons,
            )
            for budget in budgets
        ),
        provenance=meta.provenance(pool.metadata, ""),
        is_static=pool.spec.replicas is not None,
        startup_taints=tuple(taint.key for taint in template.startup_taints),
        requirements=tuple(
            Requirement(wanted.key, wanted.operator, tuple(wanted.values))
            for wanted in template.requirements
            if wanted.operator in ("In", "NotIn", "Gt", "Lt")
        ),
        limits={
            name: scheduler_units(name, milli)
            for name, milli in amounts(pool.spec.limits, "spec.limits")
        },
        labels=pool.spec.template.metadata.labels or {},
        taints=tuple(rules.Taint(each.key, each.value, each.effect) for each in template.taints),
        has_min_values=any(wanted.min_values > 1 for wanted in template.requirements),
        is_built_in=_is_built_in(pool),
    )


def _is_built_in(pool: NodePool) -> bool:
    """EKS Auto Mode has two NodePools of its own. Elsewhere these are ordinary names."""
    return pool.metadata.name in ("system", "general-purpose") and (
        (pool.metadata.labels or {}).get("app.kubernetes.io/managed-by") == "eks"
        or pool.spec.template.spec.node_class_ref == _ClassRef("eks.amazonaws.com", "default")
    )


class _AutoscalingPolicy(Wire):
    consolidation_delay_minutes: Count | None = None


class _ClassSpec(Wire):
    autoscaling_policy: _AutoscalingPolicy = field(default_factory=_AutoscalingPolicy)


class ComputeClass(Object, kw_only=True):
    """A GKE ComputeClass."""

    spec: _ClassSpec = field(default_factory=_ClassSpec)


def to_compute_class(resource: Resource, stated: ComputeClass) -> node_state.ComputeClass:
    minutes = stated.spec.autoscaling_policy.consolidation_delay_minutes
    delay = None if minutes is None else 60 * minutes
    return node_state.ComputeClass(meta.ref(resource, stated.metadata), delay)


class _StatusData(Wire):
    status: str = ""


class StatusMap(Object, kw_only=True):
    """The ConfigMap cluster-autoscaler-status."""

    data: _StatusData = field(default_factory=_StatusData)


class _Health(Wire):
    min_size: int = 0


class _Group(Wire):
    name: str
    health: _Health = field(default_factory=_Health)


class _Status(Wire):
    node_groups: list[_Group] | None = None


def to_autoscaler_status(resource: Resource, stated: StatusMap) -> node_state.AutoscalerStatus:
    hour = _HOUR.match((stated.metadata.annotations or {}).get(AUTOSCALER_UPDATED, ""))
    return node_state.AutoscalerStatus(
        meta.ref(resource, stated.metadata),
        tuple(node_state.ScalingGroup(*group) for group in _groups(stated.data.status)),
        parse_time(f"{hour[0]}:00") if hour else None,
    )


def _groups(text: str) -> list[tuple[str, int]]:
    """None if it cannot be read: it is another tool's, and must not stop ebb."""
    if prose := _PROSE_GROUP.findall(text):
        return [(name, int(minimum)) for name, minimum in prose]
    try:
        [document] = yaml_documents(text.encode(), "the status")
        groups = msgspec.convert(document, _Status, strict=False).node_groups
    except (InputError, ValueError):
        return []
    return [(group.name, group.health.min_size) for group in groups or ()]
