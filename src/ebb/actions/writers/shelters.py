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
        annotations = _change(metadata.get("annotations") or {}, until)
        return {"annotations": annotations} if annotations else None

    return await change_metadata(client, pod, change)


def _change(stated: dict[str, str], until: float | None) -> dict[str, str | None]:
    if until is not None:
        is_free = SAFE_TO_EVICT not in stated
        return {SAFE_TO_EVICT: "false", SHELTERED_UNTIL: format_time(until)} if is_free else {}
    if SHELTERED_UNTIL not in stated:
        return {}
    if stated.get(SAFE_TO_EVICT) == "false":
        return {SHELTERED_UNTIL: None, SAFE_TO_EVICT: None}
    return {SHELTERED_UNTIL: None}
