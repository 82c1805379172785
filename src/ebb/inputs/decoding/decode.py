"""One object's JSON into the model."""

import re
from collections.abc import Callable
from functools import lru_cache
from sys import intern
from typing import Any

import msgspec

from ebb.inputs.decoding import (
    autoscaler_flags,
    autoscalers,
    jobs,
    meta,
    node_state,
    policies,
    resources,
    rollouts,
    stateful_sets,
    storage,
    vertical_autoscalers,
    wire,
)
from ebb.inputs.decoding.pod_resources import amounts
from ebb.inputs.decoding.pods import to_pod
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.shapes import selector, shape_of, without_nulls
from ebb.model.objects import ClusterObject, Namespace, Node, Pod, PodShape, Workload
from ebb.model.policies import RolloutStrategy
from ebb.model.refs import Ref
from ebb.model.schema import FieldError, find_fault, json_or_none
from ebb.model.spec.quantity import scheduler_units
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Selector

Json = bytes | msgspec.Raw


class Undecodable(Exception):
    """Its message names the object and the field."""


def decode(resource: Resource, data: Json, all_annotations: bool = False) -> ClusterObject:
    return to_model(resource, parse(resource, data), all_annotations)


def parse(resource: Resource, data: Json) -> Any:
    """The object as a `wire` struct."""
    decoder = _CODECS[resource.model_kind][0]
    try:
        try:
            parsed = decoder.decode(data)
        except msgspec.ValidationError:
            parsed = _parse_untidy(decoder, data)
        if (
            isinstance(parsed, wire.Deployment)
            and parsed.autoscaler_flags is None
            and autoscaler_flags.is_autoscaler(parsed)
        ):
            parsed.autoscaler_flags = autoscaler_flags.flags_in(data)
        return parsed
    except (msgspec.DecodeError, UnicodeDecodeError, FieldError, RecursionError) as error:
        raise Undecodable(f"{ref_of(resource, data)}: {error}") from error


def to_model(resource: Resource, parsed: Any, all_annotations: bool = False) -> ClusterObject:
    """With `all_annotations`, a pod or a workload also keeps those that ebb does not read."""
    try:
        item = _CODECS[resource.model_kind][1](resource, parsed)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Undecodable(f"{meta.ref(resource, parsed.metadata)}: {error}") from error
    if all_annotations and isinstance(item, Pod | Workload):
        others = meta.other_annotations(parsed.metadata)
        return msgspec.structs.replace(item, annotations={**others, **item.annotations})
    return item


def ref_of(resource: Resource, data: Json) -> Ref:
    """Who an object is, even if the rest of it cannot be read."""
    named = json_or_none(data, _Named)
    metadata = named.metadata if named else _Name()
    return meta.ref(resource, wire.Metadata(metadata.name or "(no name)", metadata.namespace or ""))


class _Name(msgspec.Struct):
    name: str = ""
    namespace: str | None = None


class _Named(msgspec.Struct):
    metadata: _Name


def _parse_untidy(decoder: msgspec.json.Decoder[Any], data: Json) -> Any:
    """Nulls and unknown fields are rare, so they are dealt with on this slow path."""
    document = _tidy(msgspec.json.decode(data))
    try:
        return decoder.decode(msgspec.json.encode(document))
    except msgspec.ValidationError as error:
        raise find_fault(error, document, decoder.type) from error


def _tidy(document: Any) -> Any:
    """Without nulls, and with a pod spec's unknown fields reduced to their names."""
    document = without_nulls(document)
    for path in (("spec",), ("spec", "template", "spec")):
        spec = document
        for key in path:
            spec = spec.get(key) if isinstance(spec, dict) else None
        if isinstance(spec, dict) and "containers" in spec:
            unknown = sorted(spec.keys() - set(wire.PodSpec.__struct_encode_fields__))
            for key in unknown:
                del spec[key]
            spec.setdefault(wire.UNKNOWN_FIELDS, unknown)
    return document


def _node(_: Resource, node: wire.Node) -> Node:
    metadata, status = node.metadata, node.status
    if status.allocatable is None:
        room = amounts(status.capacity, "status.capacity")
    else:
        room = amounts(status.allocatable, "status.allocatable")
    return Node(
        name=intern(metadata.name),
        uid=metadata.uid,
        labels=meta.shared_labels(metadata),
        annotations=meta.read_annotations(metadata),
        taints=tuple(Taint(taint.key, taint.value, taint.effect) for taint in node.spec.taints),
        cordoned=node.spec.unschedulable,
        deleting=metadata.deletion_timestamp is not None,
        ready=all(
            condition.status == "True"
            for condition in status.conditions
            if condition.type == "Ready"
        ),
        allocatable={name: scheduler_units(name, milli) for name, milli in room},
        created=meta.seconds(metadata.creation_timestamp),
        version=_version(status.node_info.kubelet_version) if status.node_info else (),
        images={intern(name): image.size_bytes for image in status.images for name in image.names},
    )


@lru_cache(maxsize=64)
def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", text)))


def _namespace(_: Resource, namespace: wire.Object) -> Namespace:
    metadata = namespace.metadata
    labels = {**meta.shared_labels(metadata), "kubernetes.io/metadata.name": metadata.name}
    return Namespace(metadata.name, labels, meta.read_annotations(metadata))


def _workload(resource: Resource, workload: wire.Workload | wire.ReplicationController) -> Workload:
    metadata, spec = workload.metadata, workload.spec
    ref, stated = meta.ref(resource, metadata), spec.selector
    is_retired = ref.kind == "ReplicaSet" and spec.replicas == 0
    return Workload(
        ref=ref,
        uid=metadata.uid,
        api_version=resource.api_version,
        labels=meta.shared_labels(metadata),
        annotations=meta.read_annotations(metadata),
        owner=meta.owner(metadata, ref.namespace),
        replicas=1 if spec.replicas is None else spec.replicas,
        selector=Selector.equal_to(stated) if isinstance(stated, dict) else selector(stated),
        min_ready_seconds=spec.min_ready_seconds,
        template=None if is_retired and metadata.owner_references else _template(ref, spec),
        template_node=spec.template.spec.node_name if spec.template.spec else "",
        job=jobs.retries_of(workload) if isinstance(workload, jobs.Job) else None,
        strategy=_strategy(workload) if ref.traits.can_surge else None,
        members=stateful_sets.member_rules(workload)
        if isinstance(workload, stateful_sets.StatefulSet)
        else None,
        autoscaler_flags=workload.autoscaler_flags
        if isinstance(workload, wire.Deployment)
        else None,
        template_from=rollouts.template_source(workload, ref.namespace)
        if isinstance(workload, rollouts.Rollout)
        else None,
        job_labels=workload.spec.job_template.spec.template.metadata.labels
        if isinstance(workload, jobs.CronJob)
        else None,
        provenance=meta.provenance(metadata, ref.namespace),
    )


def _strategy(workload: wire.Workload | wire.ReplicationController) -> RolloutStrategy:
    if isinstance(workload, rollouts.Rollout):
        return rollouts.strategy_of(workload)
    spec = workload.spec
    stated = spec.strategy or wire.Strategy()
    if stated.type == "Recreate":
        return RolloutStrategy(0, "100%", spec.paused)
    rolling = stated.rolling_update or wire.RollingUpdate()
    return RolloutStrategy(rolling.max_surge, rolling.max_unavailable, spec.paused)


def _template(ref: Ref, spec: wire.Replicated) -> PodShape | None:
    if spec.template.spec is None:
        return None
    labels = spec.template.metadata.labels
    if revision_label := ref.traits.revision_label:
        # Its pods would be those of a ReplicaSet that does not exist yet.
        labels = {**labels, revision_label: "(new)"}
    pod = spec.template.spec
    if spec.volume_claim_templates:
        new_claim = wire.PodVolume(name="volumeClaimTemplates", ephemeral=wire.Ephemeral())
        pod = msgspec.structs.replace(pod, volumes=(*pod.volumes, new_claim))
    try:
        return shape_of(ref.namespace, labels, pod, is_template=True)
    except FieldError as error:
        raise error.within("spec.template") from error


_Converter = Callable[[Resource, Any], ClusterObject]
_TYPES: dict[str, tuple[type, _Converter]] = {
    "Pod": (wire.Pod, to_pod),
    "Node": (wire.Node, _node),
    "Namespace": (wire.Object, _namespace),
    **{resource.kind: (wire.Workload, _workload) for resource in resources.WORKLOADS},
    "ReplicationController": (wire.ReplicationController, _workload),
    "Service": (policies.Service, policies.to_service),
    "PodDisruptionBudget": (policies.Pdb, policies.to_pdb),
    "HorizontalPodAutoscaler": (policies.Hpa, policies.to_autoscaler),
    "LimitRange": (policies.LimitRange, policies.to_default_requests),
    "Job": (jobs.Job, _workload),
    "CronJob": (jobs.CronJob, _workload),
    "Deployment": (wire.Deployment, _workload),
    "Rollout": (rollouts.Rollout, _workload),
    "StatefulSet": (stateful_sets.StatefulSet, _workload),
    "VerticalPodAutoscaler": (
        vertical_autoscalers.VerticalAutoscaler,
        vertical_autoscalers.to_vertical_autoscaler,
    ),
    "ComputeClass": (autoscalers.ComputeClass, autoscalers.to_compute_class),
    "PersistentVolumeClaim": (storage.Claim, storage.to_claim),
    "PersistentVolume": (storage.Volume, storage.to_volume),
    "StorageClass": (storage.StorageClass, storage.to_storage_class),
    "CSINode": (storage.CsiNode, storage.to_attach_limits),
    "VolumeAttachment": (storage.Attachment, storage.to_attachment),
    "NodeClaim": (node_state.NodeClaim, node_state.to_node_claim),
    "NodePool": (autoscalers.NodePool, autoscalers.to_node_pool),
    "AutoscalerStatus": (autoscalers.StatusMap, autoscalers.to_autoscaler_status),
    "ResourceQuota": (policies.ResourceQuota, policies.to_quota),
    "DeviceClass": (policies.DeviceClass, policies.to_device_class),
    "CSIDriver": (storage.CsiDriver, storage.to_csi_driver),
    "ConfigMap": (node_state.State, node_state.to_ebbing_set),
}
_CODECS: dict[str, tuple[msgspec.json.Decoder[Any], _Converter]] = {
    kind: (msgspec.json.Decoder(shape), convert) for kind, (shape, convert) in _TYPES.items()
}
