"""Claims, volumes, and what limits them."""

from collections.abc import Mapping

from ebb.model.refs import SupportingObject
from ebb.model.spec.selectors import Labels, NodeTerm

# The CSI drivers that now serve the in-tree volume types.
MIGRATED_DRIVERS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "azureDisk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
}


class Claim(SupportingObject, frozen=True):
    """A PersistentVolumeClaim."""

    kind = "PersistentVolumeClaim"
    volume: str
    is_bound: bool
    is_lost: bool
    deleting: bool
    storage_class: str
    access_modes: tuple[str, ...]
    selected_node: str = ""
    """Where the scheduler has asked for its volume to be made."""

    is_ephemeral: bool = False
    """A pod owns it, so it is deleted with that pod."""

    @property
    def is_shared(self) -> bool:
        """Several nodes can mount it at once."""
        return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(self.access_modes)


class Volume(SupportingObject, frozen=True):
    """A PersistentVolume."""

    kind = "PersistentVolume"
    labels: Labels
    node_terms: tuple[NodeTerm, ...] | None
    attachment: tuple[str, str] | None
    """The CSI driver and its handle for the volume."""

    is_host_path: bool = False


class StorageClass(SupportingObject, frozen=True):
    """A StorageClass."""

    kind = "StorageClass"
    provisioner: str
    waits_for_consumer: bool
    is_default: bool = False
    allowed_terms: tuple[NodeTerm, ...] | None = None
    """Its allowedTopologies."""


class CsiDriver(SupportingObject, frozen=True):
    """A CSIDriver."""

    kind = "CSIDriver"
    tracks_capacity: bool


class AttachLimits(SupportingObject, frozen=True):
    """A CSINode."""

    kind = "CSINode"
    by_driver: Mapping[str, int]

    drivers: frozenset[str]
    """All that have registered on the node, with a limit or without."""


class Attachment(SupportingObject, frozen=True):
    """A VolumeAttachment, which can outlast the pods that used it."""

    kind = "VolumeAttachment"
    node_name: str
    volume: str
