"""Who holds which claim, disk and attachment, on which node."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cache

import numpy as np

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, PodShape
from ebb.model.storage import (
    MIGRATED_DRIVERS,
    AttachLimits,
    Attachment,
    Claim,
    StorageClass,
    Volume,
)
from ebb.scheduling.node_table import Mask, NodeTable, Numbers

Attached = tuple[str, str]
"""A CSI driver, and its handle for a volume."""

_UNLIMITED = 1 << 40


def storage_class_named(cluster: Cluster, name: str | None) -> StorageClass | None:
    """An empty name is the default class, if there is just one."""
    if name != "":
        return cluster.find(StorageClass, name or "")
    defaults = [storage for storage in cluster.every(StorageClass) if storage.is_default]
    return defaults[0] if len(defaults) == 1 else None


class VolumeUse:
    """The claims, disks and attachment slots in use on each node."""

    def __init__(self, cluster: Cluster, table: NodeTable) -> None:
        self._cluster = cluster
        self._table = table
        self.holders: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
        """Pods on each node, by a claim's `Ref`, an `InlineDisk` or an `Attached`."""
        self.slots = cache(self._slots)
        self.lacks_driver = cache(self._lacks_driver)
        self._leftovers: set[tuple[Attached, int]] = set()
        for attachment in cluster.every(Attachment):
            volume, node = cluster.find(Volume, attachment.volume), attachment.node_name
            if volume and volume.attachment and node in table.position:
                self._leftovers.add((volume.attachment, table.position[node]))
        for (driver, _), position in self._leftovers:
            self.slots(driver)[position] -= 1

    def attachments(self, shape: PodShape, pod_name: str | None = None) -> set[Attached]:
        disks = shape.volumes.disks
        found = {
            (MIGRATED_DRIVERS[disk.kind], disk.identity)
            for disk in disks
            if disk.kind in MIGRATED_DRIVERS
        }
        if not pod_name:
            for index, name in enumerate(shape.volumes.ephemeral_classes):
                if storage := storage_class_named(self._cluster, name):
                    found.add((storage.provisioner, f"(new volume {index})"))
        for claim in self.claims(shape, pod_name):
            volume = self._cluster.find(Volume, claim.volume)
            if volume and volume.attachment:
                found.add(volume.attachment)
            elif not volume and (known := self._cluster.find(StorageClass, claim.storage_class)):
                found.add((known.provisioner, str(claim.ref)))
        return found

    def claims(self, shape: PodShape, pod_name: str | None = None) -> list[Claim]:
        names = list(shape.volumes.claims)
        if pod_name:
            names += (f"{pod_name}-{volume}" for volume in shape.volumes.ephemeral)
        found = (self._cluster.find(Claim, name, shape.namespace) for name in dict.fromkeys(names))
        return [claim for claim in found if claim]

    def count(self, pod: Pod, node: int, by: int) -> None:
        for claim in self.claims(pod.shape, pod.name):
            self._hold(claim.ref, node, by)
        for disk in pod.shape.volumes.disks:
            self._hold(disk, node, by)
        for attached in self.attachments(pod.shape, pod.name):
            if self._hold(attached, node, by) and (attached, node) not in self._leftovers:
                self.slots(attached[0])[node] -= by

    def _hold(self, what: Hashable, node: int, by: int) -> bool:
        """True if the node's first holder came, or its last one went."""
        holders = self.holders[what]
        holders[node] += by
        if not holders[node]:
            del holders[node]
        return holders[node] == max(by, 0)

    def _lacks_driver(self, driver: str) -> Mask:
        """The nodes whose CSINode does not list it. One that no node lists may not be CSI's."""
        found = [self._cluster.find(AttachLimits, node.name) for node in self._table.nodes]
        if not any(known and driver in known.drivers for known in found):
            return ~self._table.every()
        return np.array([known is not None and driver not in known.drivers for known in found])

    def _slots(self, driver: str) -> Numbers:
        """How many more volumes each node can attach."""
        found = (self._cluster.find(AttachLimits, node.name) for node in self._table.nodes)
        limits = [
            limits.by_driver.get(driver, _UNLIMITED) if limits else _UNLIMITED for limits in found
        ]
        return np.array([min(limit, _UNLIMITED) for limit in limits], dtype=np.int64)
