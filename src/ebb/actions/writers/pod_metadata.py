"""Changes a pod's metadata without undoing what anyone else has written since."""

from collections.abc import Callable
from typing import Any

from ebb.inputs.decoding.resources import POD
from ebb.kube.client import MERGE_PATCH, Client
from ebb.kube.retry import retry_if_stale
from ebb.model.objects import Pod

Metadata = dict[str, Any]


@retry_if_stale
async def change_metadata(
    client: Client, pod: Pod, change: Callable[[Metadata], Metadata | None]
) -> bool:
    """`change` makes a patch from the live metadata. False if there was nothing to write."""
    path = POD.path(pod.namespace, pod.name)
    live = await client.find(path)
    wanted = change(live["metadata"]) if live and live["metadata"]["uid"] == pod.uid else None
    if wanted is None:
        return False
    metadata = {**wanted, "resourceVersion": live["metadata"]["resourceVersion"]}
    await client.request("PATCH", path, {"metadata": metadata}, MERGE_PATCH)
    return True


async def change_mark(client: Client, pod: Pod, key: str, text: str | None) -> bool:
    """Sets or removes one of ebb's annotations, unless it has changed since `pod` was read."""

    def change(metadata: Metadata) -> Metadata | None:
        present = metadata.get("annotations", {}).get(key)
        is_as_seen = present == pod.annotations.get(key)
        return {"annotations": {key: text}} if is_as_seen and present != text else None

    return await change_metadata(client, pod, change)
