"""Nomination: the mutating webhook gates a replacement, which is then nominated and let go.

The webhook's registration names the ReplicaSets with a move in flight, so that the API server
calls it for no other pod.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterable, Set
from typing import Any

from ebb.actions.writers import registration
from ebb.actions.writers.registration import Address
from ebb.errors import EbbError
from ebb.inputs.decoding.resources import MUTATING_WEBHOOKS, POD
from ebb.kube.client import JSON_PATCH, STRATEGIC_PATCH, Client, Invalid, NotFound
from ebb.kube.retry import retry_if_stale
from ebb.model.markers import NOMINATION
from ebb.model.objects import Pod

# The API server learns of a registration through a watch of its own.
_SETTLE_SECONDS = 0.1
_UID = re.compile(r"'([0-9a-f-]+)'")


def gating_webhook(
    address: Address, authority: bytes, left_out: frozenset[str], expected: Iterable[str]
) -> dict[str, Any]:
    return {
        **registration.webhook("landing", address, authority, left_out),
        "rules": [registration.rule("", "CREATE", "pods")],
        "matchConditions": match_conditions(expected),
    }


def match_conditions(uids: Iterable[str]) -> list[dict[str, str]]:
    listed = ", ".join(f"'{uid}'" for uid in sorted(uids))
    owned = f"object.metadata.ownerReferences.exists(owner, owner.uid in [{listed}])"
    expression = f"has(object.metadata.ownerReferences) && {owned}" if listed else "false"
    return [{"name": "has-move-in-flight", "expression": expression}]


def expected_in(registered: dict[str, Any] | None) -> set[str]:
    """The UIDs of the ReplicaSets whose new pods the webhook hears of."""
    hooks = (registered or {}).get("webhooks", ())
    conditions = (condition for hook in hooks for condition in hook.get("matchConditions", ()))
    return {uid for condition in conditions for uid in _UID.findall(condition["expression"])}


@retry_if_stale
async def expect(client: Client, add: Set[str] = frozenset(), drop: Set[str] = frozenset()) -> None:
    present = await registration.find(client, MUTATING_WEBHOOKS)
    expected = expected_in(present)
    wanted = (expected | add) - drop
    if present is None or wanted == expected:
        return
    for hook in present["webhooks"]:
        hook["matchConditions"] = match_conditions(wanted)
    await client.request("PUT", MUTATING_WEBHOOKS.path(name=registration.NAME), present)
    if add:
        await asyncio.sleep(_SETTLE_SECONDS)


async def release(client: Client, pod: Pod, node: str | None) -> bool:
    """Lifts ebb's gate. If the pod does not fit on the node, it is scheduled as usual."""
    path = POD.path(pod.namespace, pod.name)
    live = await client.find(path)
    if live is None or NOMINATION not in live["metadata"].get("annotations", {}):
        return False
    # A replacement that is not nominated still runs, so nothing may keep its gate on.
    with contextlib.suppress(EbbError):
        if node and live["spec"].get("schedulingGates"):
            # Others may write to a new pod, so the test is for the gate and not for a version.
            still_gated = live["spec"]["schedulingGates"]
            nominated = [
                {"op": "test", "path": "/spec/schedulingGates", "value": still_gated},
                {"op": "add", "path": "/status/nominatedNodeName", "value": node},
            ]
            await client.request("PATCH", f"{path}/status", nominated, JSON_PATCH)
    gates = [gate for gate in live["spec"].get("schedulingGates", ()) if gate["name"] == NOMINATION]
    lifted = {
        "metadata": {"annotations": {NOMINATION: None}},
        "spec": {"schedulingGates": [{**gate, "$patch": "delete"} for gate in gates]}
        if gates
        else {},
    }
    with contextlib.suppress(NotFound):
        await client.request("PATCH", path, lifted, STRATEGIC_PATCH)
    return True


async def clear_nomination(client: Client, pod: Pod) -> None:
    cleared = [
        {"op": "test", "path": "/metadata/uid", "value": pod.uid},
        {"op": "test", "path": "/spec/nodeName", "value": None},
        {"op": "test", "path": "/status/nominatedNodeName", "value": pod.nominated_node},
        {"op": "remove", "path": "/status/nominatedNodeName"},
    ]
    path = POD.path(pod.namespace, pod.name, "status")
    # If a test fails, the scheduler was quicker.
    with contextlib.suppress(NotFound, Invalid):
        await client.request("PATCH", path, cleared, JSON_PATCH)
