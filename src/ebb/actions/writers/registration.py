"""The webhooks' registrations with the API server."""

import base64
from typing import Any, NamedTuple

from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import MUTATING_WEBHOOKS, WEBHOOKS, Resource
from ebb.kube.client import Client, Forbidden
from ebb.model.markers import LOAD, MANAGED_BY

NAME = "kube-ebb"
TIMEOUT_SECONDS, SHORT_TIMEOUT_SECONDS = 3, 1
# A timeout admits the eviction, so it must outlast a shortage of cpu, in ebb or the API server.
EVICTION_TIMEOUT_SECONDS = 20
SMALL_PODS = 5
REVIEW_PATH = "/review"

# A Scale omits a count of 0.
_NEW, _OLD = (
    f"(has({name}.spec.replicas) ? {name}.spec.replicas : 0)" for name in ("object", "oldObject")
)
_NOTES = "object.metadata.annotations"
_DESIRED = "deployment.kubernetes.io/desired-replicas"


class Address(NamedTuple):
    """Where the API server calls."""

    client_config: dict[str, Any]
    host: str
    """The name that it expects in the certificate."""
    namespace: str | None = None


def validating_webhooks(
    address: Address,
    authority: bytes,
    left_out: frozenset[str],
    evacuates: bool,
    asks_pods: bool,
    small_seconds: int,
) -> list[dict[str, Any]]:
    """Each decrease matches one of two entries, which differ in how long it may wait."""
    is_small = _is_small(asks_pods)
    scale_downs = [
        {
            **webhook(name, address, authority, left_out),
            "rules": [rule("apps", "UPDATE", "replicasets", "replicasets/scale")],
            "matchConditions": [
                {"name": "is-decrease", "expression": f"{_NEW} < {_OLD}"},
                {"name": "has-this-size", "expression": size},
            ],
            "timeoutSeconds": seconds,
        }
        for name, size, seconds in (
            ("scale-down", f"!({is_small})", TIMEOUT_SECONDS),
            ("small-scale-down", is_small, small_seconds),
        )
    ]
    # The request holds the Eviction alone, so no selector can see the pod's labels.
    evacuation = {
        **webhook("evacuation", address, authority, left_out),
        "rules": [rule("", "CREATE", "pods/eviction")],
        "timeoutSeconds": EVICTION_TIMEOUT_SECONDS,
    }
    return [*scale_downs, evacuation] if evacuates else scale_downs


def _is_small(asks_pods: bool) -> str:
    """A Deployment's ReplicaSet that goes to 0, or loses a few pods outside a rollout.

    Only these hold the Deployment controller's workers, which also means that few come at once.
    In a rollout, a ReplicaSet has fewer pods than its Deployment desires. An error in the
    expression would skip the call, so every field is tested before it is read.
    """
    few = f"{_OLD} - {_NEW} <= {SMALL_PODS} && {_NOTES}['{_DESIRED}'] == string({_NEW})"
    if asks_pods:
        few += f" && !('{LOAD}' in {_NOTES})"
    return f"has({_NOTES}) && '{_DESIRED}' in {_NOTES} && ({_NEW} == 0 || ({few}))"


def webhook(
    name: str, address: Address, authority: bytes, left_out: frozenset[str]
) -> dict[str, Any]:
    """What all of ebb's webhooks share. Each fails open."""
    excluded = {
        "key": "kubernetes.io/metadata.name",
        "operator": "NotIn",
        "values": sorted(left_out),
    }
    return {
        "name": f"{name}.kube-ebb.io",
        "clientConfig": {**address.client_config, "caBundle": base64.b64encode(authority).decode()},
        "namespaceSelector": {"matchExpressions": [excluded]},
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "admissionReviewVersions": ["v1"],
    }


def rule(group: str, operation: str, *resources: str) -> dict[str, Any]:
    return {
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "operations": [operation],
        "resources": list(resources),
        "scope": "Namespaced",
    }


async def find(client: Client, resource: Resource = WEBHOOKS) -> dict[str, Any] | None:
    found: dict[str, Any] | None = await client.find(resource.path(name=NAME))
    return found


def is_ebbs(found: dict[str, Any]) -> bool:
    return bool(MANAGED_BY.items() <= found["metadata"].get("labels", {}).items())


def bundle_of(registered: dict[str, Any] | None) -> bytes:
    hooks = (registered or {}).get("webhooks", [])[:1]
    return b"".join(base64.b64decode(hook["clientConfig"].get("caBundle", "")) for hook in hooks)


def calls(registered: dict[str, Any] | None, address: Address) -> bool:
    hooks = (registered or {}).get("webhooks", [])
    return any(address.client_config.items() <= hook["clientConfig"].items() for hook in hooks)


async def register(
    client: Client, resource: Resource, hooks: list[dict[str, Any]], present: dict[str, Any] | None
) -> None:
    """Only over that very version, since each replica adds to the bundle."""
    if present is None:
        metadata = {"name": NAME, "labels": MANAGED_BY}
        await client.apply(resource, {"metadata": metadata, "webhooks": hooks})
    elif is_ebbs(present):
        await client.request("PUT", resource.path(name=NAME), {**present, "webhooks": hooks})
    else:
        raise ClusterError(
            f"the {resource.kind} {NAME} exists, and is not ebb's. Rename or delete it."
        )


async def unregister(client: Client, resource: Resource, registered: dict[str, Any]) -> None:
    """Only that very version: another ebb may have taken the name over since."""
    uid, version = (registered["metadata"][key] for key in ("uid", "resourceVersion"))
    await client.delete(resource.path(name=NAME), uid=uid, resourceVersion=version)


async def remove_own(client: Client, resource: Resource, dry_run: bool = False) -> bool:
    """False if ebb has no such registration."""
    try:
        found = await find(client, resource)
    except Forbidden:
        # An install that has never nominated may lack the right to look.
        if resource is MUTATING_WEBHOOKS:
            return False
        raise
    if not (found and is_ebbs(found)):
        return False
    if not dry_run:
        await unregister(client, resource, found)
    return True
