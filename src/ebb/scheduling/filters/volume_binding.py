"""Claims must be usable, and a bound volume must be reachable from the node."""

from collections.abc import Iterator
from itertools import zip_longest

from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.spec.selectors import NodeFilter, NodeTerm
from ebb.model.storage import Claim, CsiDriver, StorageClass, Volume
from ebb.scheduling.framework import Check, FilterContext, Unknown, nowhere, refusing
from ebb.scheduling.volume_use import storage_class_named

_NO_PROVISIONER = "kubernetes.io/no-provisioner"


def checks(context: FilterContext) -> Iterator[Check | Unknown]:
    cluster, shape, pod_name = context.layout.cluster, context.pod.shape, context.pod.name
    for name in shape.volumes.claims:
        yield from _claim(context, name)
    for volume, class_name in zip_longest(shape.volumes.ephemeral, shape.volumes.ephemeral_classes):
        name = f"{pod_name}-{volume}"
        if pod_name and cluster.find(Claim, name, shape.namespace):
            yield from _claim(context, name)
        else:
            yield from _new_volume(context, volume, storage_class_named(cluster, class_name))


def _new_volume(
    context: FilterContext, name: str, storage: StorageClass | None
) -> Iterator[Check | Unknown]:
    """A provisioner that waits for the pod makes the volume wherever its class allows."""
    driver = storage and context.layout.cluster.find(CsiDriver, storage.provisioner)
    if storage is None:
        doubt = "its StorageClass is not known"
    elif not storage.waits_for_consumer:
        doubt = f"the StorageClass {storage.ref.name} chooses its zone before the pod has a node"
    elif storage.provisioner == _NO_PROVISIONER or (driver and driver.tracks_capacity):
        doubt = "that depends on the storage's capacity"
    else:
        rule = NodeFilter(terms=storage.allowed_terms)
        message = f"its StorageClass {storage.ref.name} needs a node with {rule}"
        rejected = ~context.layout.table.matching(rule)
        yield refusing(Code.VOLUME_TOPOLOGY, rejected, message, str(storage.ref))
        return
    yield Unknown(Reason(Code.UNBOUND_VOLUME, f"{name} needs a new volume, and {doubt}"))


def _claim(context: FilterContext, name: str) -> Iterator[Check | Unknown]:
    cluster, namespace = context.layout.cluster, context.pod.shape.namespace
    claim = cluster.find(Claim, name, namespace)
    if claim is None:
        yield _missing(context, Ref("PersistentVolumeClaim", namespace, name), "pvc,pv")
    elif claim.deleting or claim.is_lost:
        state = "is being deleted" if claim.deleting else "has lost its volume"
        yield nowhere(context, Code.VOLUME_UNUSABLE, f"its claim {name} {state}", str(claim.ref))
    elif not claim.is_bound:
        yield from _unbound(context, claim)
    elif (volume := cluster.find(Volume, claim.volume)) is None:
        yield _missing(context, Ref("PersistentVolume", "", claim.volume), "pv")
    elif volume.node_terms is not None:
        # The scheduler matches these against the node's labels alone, so fields always pass.
        terms = [NodeTerm(term.labels) for term in volume.node_terms]
        if not any(
            term.fields.requirements and not term.labels.requirements for term in volume.node_terms
        ):
            rule = NodeFilter(terms=tuple(terms))
            message = f"its volume {volume.ref.name} needs a node with {rule}"
            rejected = ~context.layout.table.matching(rule)
            yield refusing(Code.VOLUME_TOPOLOGY, rejected, message, str(volume.ref))


def _unbound(context: FilterContext, claim: Claim) -> Iterator[Check | Unknown]:
    name, layout = claim.ref.name, context.layout
    storage = layout.cluster.find(StorageClass, claim.storage_class)
    if claim.storage_class and storage is None and not claim.volume:
        yield _missing(context, Ref("StorageClass", "", claim.storage_class), "storageclasses")
    elif storage and storage.waits_for_consumer and not claim.volume:
        yield from _new_volume(context, f"its claim {name}", storage)
        if chosen := claim.selected_node:
            others = layout.table.positions != layout.table.position.get(chosen, -1)
            message = f"the volume of its claim {name} is being made for {chosen}"
            yield refusing(Code.VOLUME_TOPOLOGY, others, message, str(claim.ref))
    else:
        message = f"its claim {name} is not bound"
        yield nowhere(context, Code.VOLUME_UNUSABLE, message, str(claim.ref))


def _missing(context: FilterContext, ref: Ref, kinds: str) -> Check | Unknown:
    if context.layout.cluster.is_whole:
        return nowhere(
            context, Code.VOLUME_UNUSABLE, f"it needs {ref}, which does not exist", str(ref)
        )
    message = f"the input lacks {ref}. Export it too: kubectl get {kinds} -A -o json"
    return Unknown(Reason(Code.MISSING_INPUT, message, (str(ref),)))
