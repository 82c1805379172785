"""Writes a shelter on a pod, or lifts it. An opt-out without ebb's mark is never touched."""

from ebb.actions.writers.pod_metadata import Metadata, change_metadata
from ebb.kube.client import Client
from ebb.model.markers import SHELTERED_UNTIL
from ebb.model.objects import Pod
from ebb.model.opt_outs import SAFE_TO_EVICT
from ebb.model.times import format_time


async def change_shelter(client: Client, pod: Pod, until: float | None) -> bool:
    """False if there was nothing to write."""

    def change(metadata: Metadata) -> Metadata | None:
        stated = metadata.get("annotations") or {}
        if until is not None:
            shelter = {SAFE_TO_EVICT: "false", SHELTERED_UNTIL: format_time(until)}
            return None if SAFE_TO_EVICT in stated else {"annotations": shelter}
        if SHELTERED_UNTIL not in stated:
            return None
        if stated.get(SAFE_TO_EVICT) == "false":
            return {"annotations": {SHELTERED_UNTIL: None, SAFE_TO_EVICT: None}}
        return {"annotations": {SHELTERED_UNTIL: None}}

    return await change_metadata(client, pod, change)
