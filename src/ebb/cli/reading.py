"""From a reading command's flags to a cluster, and to the object that it asks about."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ebb.errors import InputError
from ebb.manifests.files import load_cluster
from ebb.manifests.resources import Resource, resource_named
from ebb.model.cluster import Cluster
from ebb.model.costs import parse_time
from ebb.model.refs import Ref


class Reading(NamedTuple):
    cluster: Cluster
    now: float
    namespace: str | None
    """The kubeconfig context's. Files have none."""


def read(
    files: Sequence[str] | None,
    kubeconfig: Path | None,
    context: str | None,
    now: str | None,
    required: Sequence[Resource],
    optional: Sequence[Resource] = (),
) -> Reading:
    moment = time.time() if now is None else parse_time(now)
    if moment is None:
        raise InputError(f"--now takes an RFC 3339 time such as 2026-01-31T12:00:00Z, not {now!r}")
    if files:
        return Reading(load_cluster(files), moment, None)

    from ebb.kube.cache import Cache
    from ebb.kube.client import Client
    from ebb.kube.kubeconfig import find_connection

    async def read_live() -> Reading:
        async with Client(find_connection(kubeconfig, context)) as client:
            cache = Cache(client, required, optional)
            await cache.sync()
            return Reading(cache.cluster, moment, client.connection.namespace)

    return asyncio.run(read_live())


def parse_subject(words: Sequence[str]) -> tuple[str, str]:
    """The kind and the name, from `deploy/web` or `deploy web`."""
    parts = "/".join(words).split("/")
    if len(parts) != 2 or not all(parts):
        raise InputError(
            f"name one object as KIND/NAME, such as deploy/web, not {' '.join(words)!r}"
        )
    resource = resource_named(parts[0])
    return resource.kind if resource else parts[0], parts[1]


def locate(
    reading: Reading, kind: str, name: str, namespace: str | None, all_namespaces: bool
) -> Ref:
    """With -A, or in files without -n, the subject is wherever its name is found."""
    if not all_namespaces and (chosen := namespace or reading.namespace):
        return Ref(kind, chosen, name)
    cluster = reading.cluster
    owners = {it.owner.ref for it in cluster.workloads.values() if it.owner}
    found = sorted(
        it for it in {*cluster.refs(kind), *owners} if (it.kind, it.name) == (kind, name)
    )
    default = Ref(kind, "default", name)
    if not found or (default in found and not all_namespaces):
        return default
    if len(found) > 1:
        places = ", ".join(ref.namespace for ref in found)
        raise InputError(f"there is a {kind} {name!r} in each of {places}. Choose one with -n.")
    return found[0]
