"""A ReadWriteOncePod claim serves one pod, and an inline disk one pod on each node."""

from collections.abc import Iterator

import numpy as np

from ebb.model.reasons import Code, Reason
from ebb.model.spec.resources import InlineDisk
from ebb.model.storage import Claim
from ebb.scheduling.framework import Check, FilterContext
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask, Nodes


def checks(context: FilterContext) -> Iterator[Check]:
    layout, shape = context.layout, context.pod.shape
    if shape.volumes.claims:
        for claim in layout.volume_use.claims(shape):
            if "ReadWriteOncePod" in claim.access_modes:
                yield _sole_user(layout, claim)
    yield from (_no_clash(layout, disk) for disk in shape.volumes.disks)


def _sole_user(layout: Layout, claim: Claim) -> Check:
    holders, every = layout.volume_use.holders[claim.ref], layout.table.every()
    message = f"another pod uses its ReadWriteOncePod claim {claim.ref.name}"
    reason = Reason(Code.VOLUME_IN_USE, message, (str(claim.ref),))
    return Check(reason.code, lambda nodes: every[nodes] & bool(holders), lambda _: reason)


def _no_clash(layout: Layout, disk: InlineDisk) -> Check:
    clashing = [
        disk._replace(shareable=shareable)
        for shareable in (False, True)
        if not (shareable and disk.shareable)
    ]
    holders = [layout.volume_use.holders[rival] for rival in clashing]

    def rejects(nodes: Nodes) -> Mask:
        return np.isin(
            layout.table.positions[nodes], [node for holder in holders for node in holder]
        )

    reason = Reason(Code.VOLUME_IN_USE, f"another pod on the node uses the disk {disk.identity}")
    return Check(reason.code, rejects, lambda _: reason)
