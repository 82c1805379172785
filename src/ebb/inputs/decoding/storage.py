"""Claims, volumes and their limits: the fields that ebb reads, and their model."""

from msgspec import field

from ebb.inputs.decoding import meta
from ebb.inputs.decoding.pod_resources import disks
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.shapes import node_term
from ebb.inputs.decoding.wire import Disks, HostPath, NodeSelector, Object, Wire
from ebb.model import storage
from ebb.model.markers import BIND_COMPLETED, DEFAULT_CLASS, SELECTED_NODE
from ebb.model.spec.selectors import NodeTerm, Requirement, Selector


class _ClaimSpec(Wire):
    volume_name: str = ""
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()


class _Phase(Wire):
    phase: str = ""


class Claim(Object, kw_only=True):
    """A PersistentVolumeClaim."""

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
        selected_node=(metadata.annotations or {}).get(SELECTED_NODE, ""),
        is_ephemeral=any(owner.kind == "Pod" for owner in metadata.owner_references),
    )


class _Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Wire):
    required: NodeSelector | None = None


class _VolumeSpec(Disks):
    csi: _Csi | None = None
    host_path: HostPath | None = None
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class Volume(Object, kw_only=True):
    """A PersistentVolume."""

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
    ref = meta.ref(resource, volume.metadata)
    return storage.Volume(ref, labels, terms, attachment, spec.host_path is not None)


class _TopologyLabel(Wire):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Wire):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class StorageClass(Object, kw_only=True):
    """A StorageClass."""

    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()


def to_storage_class(resource: Resource, stated: StorageClass) -> storage.StorageClass:
    def term(topology: _Topology) -> NodeTerm:
        labels = topology.match_label_expressions
        return NodeTerm(Selector.of(Requirement(label.key, "In", label.values) for label in labels))

    return storage.StorageClass(
        ref=meta.ref(resource, stated.metadata),
        provisioner=stated.provisioner,
        waits_for_consumer=stated.volume_binding_mode == "WaitForFirstConsumer",
        is_default=(stated.metadata.annotations or {}).get(DEFAULT_CLASS) == "true",
        allowed_terms=tuple(map(term, stated.allowed_topologies)) or None,
    )


class _CsiDriverSpec(Wire):
    storage_capacity: bool = False


class CsiDriver(Object, kw_only=True):
    """A CSIDriver."""

    spec: _CsiDriverSpec = field(default_factory=_CsiDriverSpec)


def to_csi_driver(resource: Resource, driver: CsiDriver) -> storage.CsiDriver:
    return storage.CsiDriver(meta.ref(resource, driver.metadata), driver.spec.storage_capacity)


class _Limit(Wire):
    count: int | None = None


class _Driver(Wire):
    name: str
    allocatable: _Limit = field(default_factory=_Limit)


class _CsiNodeSpec(Wire):
    drivers: tuple[_Driver, ...] = ()


class CsiNode(Object, kw_only=True):
    """A CSINode."""

    spec: _CsiNodeSpec = field(default_factory=_CsiNodeSpec)


def to_attach_limits(resource: Resource, node: CsiNode) -> storage.AttachLimits:
    drivers = node.spec.drivers
    limits = {
        driver.name: driver.allocatable.count
        for driver in drivers
        if driver.allocatable.count is not None
    }
    names = frozenset(driver.name for driver in drivers)
    return storage.AttachLimits(meta.ref(resource, node.metadata), limits, names)


class _AttachmentSource(Wire):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire):
    node_name: str = ""
    source: _AttachmentSource = field(default_factory=_AttachmentSource)


class Attachment(Object, kw_only=True):
    """A VolumeAttachment."""

    spec: _AttachmentSpec = field(default_factory=_AttachmentSpec)


def to_attachment(resource: Resource, attachment: Attachment) -> storage.Attachment:
    ref, spec = meta.ref(resource, attachment.metadata), attachment.spec
    return storage.Attachment(ref, spec.node_name, spec.source.persistent_volume_name)
