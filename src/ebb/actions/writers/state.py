"""The ConfigMap that holds what must outlast a leader: the ebbing set, cool-downs and counts."""

from collections.abc import Callable
from typing import Any

import msgspec

from ebb.actions.writers.registration import is_ebbs
from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import STATE
from ebb.kube.client import MERGE_PATCH, Client
from ebb.kube.retry import retry_if_stale
from ebb.model.markers import MANAGED_BY
from ebb.model.refs import Ref
from ebb.model.schema import json_or_none
from ebb.model.times import format_time, parse_time

ConfigMap = dict[str, Any]
_EVICTED_KEY = "evicted"


async def publish(client: Client, key: str, text: str) -> None:
    namespace = client.connection.state_namespace
    metadata = {"name": STATE.only_name, "namespace": namespace, "labels": MANAGED_BY}
    # An apply removes what its manager wrote before, so each key has a manager of its own.
    await client.apply(STATE, {"metadata": metadata, "data": {key: text}}, f"ebb-{key}")


@retry_if_stale
async def update(
    client: Client, key: str, change: Callable[[ConfigMap], str], creates: bool
) -> None:
    """For a key that several replicas write. `change` makes its text from the live ConfigMap."""
    namespace = client.connection.state_namespace
    path = STATE.path(namespace, STATE.only_name)
    if (live := await client.find(path)) is None:
        if not creates:
            return
        metadata = {"name": STATE.only_name, "namespace": namespace, "labels": MANAGED_BY}
        live = await client.apply(STATE, {"metadata": metadata}, f"ebb-{key}")
    if not is_ebbs(live):
        raise ClusterError(f"the ConfigMap {namespace}/{STATE.only_name} is not ebb's")
    version = {"resourceVersion": live["metadata"]["resourceVersion"]}
    patch = {"metadata": version, "data": {key: change(live)}}
    await client.request("PATCH", path, patch, MERGE_PATCH)


async def last_evictions(client: Client) -> dict[Ref, float]:
    state = await client.find(STATE.path(client.connection.state_namespace, STATE.only_name))
    text = (state or {}).get("data", {}).get(_EVICTED_KEY, "")
    stated = json_or_none(text, dict[str, str]) or {}
    names = ((key.split("/"), parse_time(when) or 0) for key, when in stated.items())
    return {Ref(*parts): when for parts, when in names if len(parts) == 3}


async def record_evictions(client: Client, times: dict[Ref, float]) -> None:
    stated = {str(ref): format_time(when) for ref, when in times.items()}
    await publish(client, _EVICTED_KEY, msgspec.json.encode(stated).decode())
