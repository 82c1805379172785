"""The Eviction API."""

from ebb.inputs.decoding.resources import POD
from ebb.kube.client import Client, Conflict
from ebb.model.markers import MANAGED_BY
from ebb.model.objects import Pod


async def evict(
    client: Client, pod: Pod, grace_seconds: int | None = None, version: str | None = None
) -> None:
    """Only that very pod, since names recur. It does not retry: the caller decides again."""
    preconditions = {"uid": pod.uid, "resourceVersion": version}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        # ebb has chosen the order of this move, so its own webhook does not hold it.
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": MANAGED_BY},
        "deleteOptions": {"preconditions": preconditions, "gracePeriodSeconds": grace_seconds},
    }
    await client.request("POST", POD.path(pod.namespace, pod.name, "eviction"), body, retries=False)


async def evict_unless_ready(client: Client, pod: Pod) -> bool:
    """False if the pod is Ready, or has just changed. The API server makes that one step."""
    live = await client.find(POD.path(pod.namespace, pod.name))
    if live is None:
        return True
    conditions = live["status"].get("conditions", ())
    if any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
        return False
    try:
        await evict(client, pod, version=live["metadata"]["resourceVersion"])
    except Conflict:
        return False
    return True
