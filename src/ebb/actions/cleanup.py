"""Removes everything that ebb wrote, and nothing else."""

from typing import NamedTuple

from ebb.actions import registration
from ebb.actions.cost_writer import Batch, CostWriter
from ebb.config.settings import Settings
from ebb.errors import EbbError, LeftUndone
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.manifests.resources import POD
from ebb.model.costs import has_trace_of_ebb
from ebb.model.reasons import counted


class Cleaned(NamedTuple):
    pods: list[str]
    webhooks: list[str]
    failures: list[EbbError]


async def clean_up(client: Client, namespace: str | None, dry_run: bool) -> Cleaned:
    """With a namespace, only the pods in it. One part's failure does not stop the others."""
    cache = Cache(client, [POD], namespace=namespace or "")
    await cache.sync()
    cleaned = Cleaned([], [], [])
    if namespace is None:
        try:
            await _remove_webhook(client, cleaned, dry_run)
        except EbbError as error:
            cleaned.failures.append(error)

    marked = [pod for pod in cache.cluster.pods.values() if has_trace_of_ebb(pod)]
    batch = Batch([(pod, None) for pod in marked])
    if not dry_run:
        await CostWriter(client, Settings()).write(batch)
    cleaned.pods.extend(sorted(pod.key for pod in (marked if dry_run else batch.written)))
    cleaned.failures.extend(batch.failures)
    if batch.overtaken:
        pods = counted(len(batch.overtaken), "pod")
        cleaned.failures.append(
            LeftUndone(f"{pods} changed meanwhile. Stop `ebb run`, and repeat.")
        )
    return cleaned


async def _remove_webhook(client: Client, cleaned: Cleaned, dry_run: bool) -> None:
    registered = await registration.find(client)
    if registered and registration.is_ebbs(registered):
        if not dry_run:
            await registration.unregister(client, registered)
        cleaned.webhooks.append(registration.NAME)
