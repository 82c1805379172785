"""VerticalPodAutoscalers: the requests that their admission controller gives a new pod."""

from collections.abc import Iterator

from msgspec import field

from ebb.inputs.decoding import meta
from ebb.inputs.decoding.pod_resources import amounts
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.wire import Object, Quantities, Wire
from ebb.model import policies
from ebb.model.refs import Ref


class _Target(Wire):
    kind: str = ""
    name: str = ""


class _UpdatePolicy(Wire):
    update_mode: str = ""


class _ContainerPolicy(Wire):
    container_name: str = ""
    mode: str = ""
    controlled_values: str = ""
    min_allowed: Quantities = field(default_factory=dict)
    max_allowed: Quantities = field(default_factory=dict)


class _ResourcePolicy(Wire):
    container_policies: tuple[_ContainerPolicy, ...] = ()


class _Spec(Wire):
    target_ref: _Target = field(default_factory=_Target)
    update_policy: _UpdatePolicy = field(default_factory=_UpdatePolicy)
    resource_policy: _ResourcePolicy = field(default_factory=_ResourcePolicy)


class _ForContainer(Wire):
    container_name: str = ""
    target: Quantities = field(default_factory=dict)


class _Recommendation(Wire):
    container_recommendations: tuple[_ForContainer, ...] = ()


class _Status(Wire):
    recommendation: _Recommendation = field(default_factory=_Recommendation)


class VerticalAutoscaler(Object, kw_only=True):
    """A VerticalPodAutoscaler."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def to_vertical_autoscaler(
    resource: Resource, stated: VerticalAutoscaler
) -> policies.VerticalAutoscaler:
    ref, target = meta.ref(resource, stated.metadata), stated.spec.target_ref
    is_off = stated.spec.update_policy.update_mode == "Off"
    found = () if is_off else tuple(_recommendations(stated))
    return policies.VerticalAutoscaler(ref, Ref(target.kind, ref.namespace, target.name), found)


def _recommendations(stated: VerticalAutoscaler) -> Iterator[policies.Recommendation]:
    by_name = {each.container_name: each for each in stated.spec.resource_policy.container_policies}
    for container in stated.status.recommendation.container_recommendations:
        policy = by_name.get(container.container_name) or by_name.get("*") or _ContainerPolicy()
        if policy.mode == "Off":
            continue
        least = dict(amounts(policy.min_allowed, "spec.resourcePolicy"))
        most = dict(amounts(policy.max_allowed, "spec.resourcePolicy"))
        requests = []
        for name, target in amounts(container.target, "status.recommendation"):
            raised = max(target, least.get(name, 0))
            requests.append((name, min(raised, most.get(name) or raised)))
        scales_limits = policy.controlled_values != "RequestsOnly"
        yield policies.Recommendation(container.container_name, tuple(requests), scales_limits)
