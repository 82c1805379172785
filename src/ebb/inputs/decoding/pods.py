"""A pod into the model. This runs 150,000 times for a large cluster, so it is kept lean."""

from dataclasses import replace
from sys import intern

import msgspec

from ebb.inputs.decoding import meta, wire
from ebb.inputs.decoding.pod_resources import amounts
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.shapes import shape_of, without_nulls
from ebb.model.objects import DisruptionTarget, Pod, PodShape
from ebb.model.reasons import Code
from ebb.model.schema import FieldError, find_fault
from ebb.model.spec.memo import per_shape
from ebb.model.spec.resources import Container, Resources, Unmodelled, largest

_encode = msgspec.json.Encoder().encode
_NO_RESTARTS = (0, 0)
# No container has this name.
_POD_LEVEL = ""


def to_pod(_: Resource, pod: wire.Pod) -> Pod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    namespace = metadata.namespace or "default"
    owner = meta.owner(metadata, namespace)
    is_daemon = owner is not None and owner.ref.traits.runs_on_every_node
    shape = shape_of(namespace, metadata.labels or {}, spec, is_daemon=is_daemon)

    if status.extended_resource_claim_status:
        shape = _backed_by_dra(shape)
    ready, ready_since, is_resizing, is_infeasible = False, None, False, False
    unschedulable, lost_readiness, disruption = False, None, None
    for condition in status.conditions:
        if condition.type == "Ready":
            if condition.status == "True":
                ready, ready_since = True, meta.seconds(condition.last_transition_time)
            else:
                lost_readiness = _lost_readiness(condition, status)
        elif condition.type in ("PodResizePending", "PodResizeInProgress"):
            is_resizing = True
            is_infeasible |= condition.reason == "Infeasible"
        elif condition.type == "DisruptionTarget" and condition.status == "True":
            since = meta.seconds(condition.last_transition_time)
            disruption = DisruptionTarget(condition.reason or "", since)
        elif condition.reason == "Unschedulable":
            unschedulable = not spec.node_name

    restarts, granted = 0, []
    for container in status.container_statuses:
        if container.restart_count > restarts:
            restarts = container.restart_count
        if container.resources is not wire.ABSENT:
            granted.append((container.name, container.resources, container.allocated_resources))
    sidecar_restarts = 0
    for container in status.init_container_statuses:
        if any(
            other.is_sidecar and other.name == container.name for other in shape.sizing.containers
        ):
            sidecar_restarts = max(sidecar_restarts, container.restart_count)
            granted.append((container.name, container.resources, container.allocated_resources))
    if shape.sizing.pod_level and status.resources is not wire.ABSENT:
        granted.append((_POD_LEVEL, status.resources, status.allocated_resources))
    requests = _held(shape, _encode(granted), is_infeasible) if granted else shape.requests

    return Pod(
        f"{namespace}/{metadata.name}",
        metadata.uid,
        shape,
        intern(spec.node_name),
        owner,
        meta.read_annotations(metadata),
        bool(metadata.annotations),
        intern(status.phase),
        ready,
        ready_since,
        meta.seconds(metadata.creation_timestamp),
        metadata.deletion_timestamp is not None,
        (restarts, sidecar_restarts) if restarts or sidecar_restarts else _NO_RESTARTS,
        requests,
        is_resizing or requests is not shape.requests,
        meta.seconds(status.start_time),
        status.nominated_node_name,
        unschedulable,
        status.pod_ip,
        spec.termination_grace_period_seconds,
        lost_readiness,
        meta.seconds(metadata.deletion_timestamp),
        disruption,
    )


def _lost_readiness(unready: wire.Condition, status: wire.PodStatus) -> float | None:
    """The kubelet first sets the condition as it starts the pod. Both times have whole seconds."""
    changed, started = meta.seconds(unready.last_transition_time), meta.seconds(status.start_time)
    return changed if changed and started and changed > started + 1 else None


@per_shape
def _backed_by_dra(shape: PodShape) -> PodShape:
    message = "DRA supplies one of its extended resources, which ebb does not model"
    feature = Unmodelled(Code.RESOURCE_CLAIMS, message, may_relax=True)
    return replace(shape, unmodelled=(*shape.unmodelled, feature))


@per_shape
def _held(shape: PodShape, granted: bytes, is_infeasible: bool) -> Resources:
    """While a resize is under way, a container holds the most of what it has and what it wants."""
    Granted = list[tuple[str, wire.Requirements | None, wire.Quantities | None]]
    stated = without_nulls(msgspec.json.decode(granted))
    try:
        statuses = msgspec.convert(stated, Granted)
    except msgspec.ValidationError as error:
        raise FieldError("status", find_fault(error, stated, Granted).problem) from error
    path = "status.containerStatuses"
    has = {
        name: largest(amounts(resources.requests, path), amounts(allocated or {}, path))
        for name, resources, allocated in statuses
        if resources is not None
    }

    def held(container: Container) -> Container:
        if container.name not in has:
            return container
        wanted = () if is_infeasible else container.requests
        return container._replace(requests=largest(wanted, has[container.name]))

    containers = tuple(map(held, shape.sizing.containers))
    pod_level = held(Container(_POD_LEVEL, shape.sizing.pod_level)).requests
    requests = shape.sizing._replace(containers=containers, pod_level=pod_level).requests()
    return shape.requests if requests == shape.requests else requests
