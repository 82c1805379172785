"""The older way for a volume to state its zones: labels on it."""

from collections.abc import Iterator

import numpy as np

from ebb.model.markers import LEGACY_ZONE, ZONE
from ebb.model.reasons import Code
from ebb.model.storage import Volume
from ebb.scheduling.framework import Check, FilterContext, refusing
from ebb.scheduling.node_table import NodeTable

_REGION = "topology.kubernetes.io/region"
_CURRENT_KEY = {
    ZONE: ZONE,
    _REGION: _REGION,
    LEGACY_ZONE: ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}


def checks(context: FilterContext) -> Iterator[Check]:
    layout, pod = context.layout, context.pod
    if not pod.shape.volumes.has_storage:
        return
    for claim in layout.volume_use.claims(pod.shape, pod.name):
        if volume := layout.cluster.find(Volume, claim.volume):
            yield from (
                _check(layout.table, volume, key) for key in _CURRENT_KEY if key in volume.labels
            )


def _check(table: NodeTable, volume: Volume, key: str) -> Check:
    allowed = volume.labels[key].split("__")
    own, current = (
        table.label(label).where(allowed.__contains__) for label in (key, _CURRENT_KEY[key])
    )
    passes = np.where(table.label(key).codes >= 0, own, current)
    # A node with none of these labels is taken to be in a cluster of one zone.
    is_zoned = np.any([table.label(key).codes >= 0 for key in _CURRENT_KEY], axis=0)
    message = f"its volume {volume.ref.name} is in {', '.join(allowed)}"
    return refusing(Code.VOLUME_TOPOLOGY, is_zoned & ~passes, message, str(volume.ref))
