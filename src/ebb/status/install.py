"""Reads what the cluster holds of ebb."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ebb.actions.writers import registration
from ebb.controller.telemetry.record import Record, record_in
from ebb.controller.webhook.probe_answer import ProbeAnswer
from ebb.inputs.decoding.resources import (
    EVENT,
    HELPS_TO_STEER,
    LEASE,
    NEEDED_TO_STEER,
    SERVICE,
    STATE,
)
from ebb.kube.cache import Cache
from ebb.kube.client import Client, Forbidden
from ebb.kube.events import REPORTER
from ebb.kube.lease import LEADER_LEASE
from ebb.kube.state_namespace import find_controllers, pause_namespaces
from ebb.model.cluster import Cluster
from ebb.model.markers import SYSTEM_NAMESPACE
from ebb.model.times import parse_time
from ebb.moves.scope import Scope
from ebb.report.record import DailyRecord, NewerRecord, daily_record_in
from ebb.status.probe import CannotProbe, probe

# A holder renews 7.5 times in a Lease's duration.
_RENEWAL_SHARE, _WATCH_SHARE, _LONGEST_WATCH_SECONDS = 1 / 5, 1 / 3, 6
_LOOK_SECONDS = 0.25
_MOST_PROBED = 5


class Event(NamedTuple):
    """One of ebb's own."""

    at: float
    reason: str
    name: str
    note: str


@dataclass
class Install:
    """All that `ebb status` reads."""

    namespace: str
    """That of the state."""
    deployment: dict[str, Any] | None
    webhook: dict[str, Any] | None
    lease: dict[str, Any] | None
    record: Record | None
    pause_namespaces: set[str] = field(default_factory=set)
    cluster: Cluster = field(default_factory=Cluster)
    leader: str | None = None
    """Only one that is renewing its Lease."""
    answer: ProbeAnswer | None = None
    why_not_probed: str = ""
    events: list[Event] | None = field(default_factory=list)
    """The oldest first. None if they may not be read."""
    days: DailyRecord = field(default_factory=DailyRecord)

    @property
    def exists(self) -> bool:
        return bool(self.deployment or self.webhook or self.lease or self.record)

    @property
    def left_out(self) -> frozenset[str]:
        names = {SYSTEM_NAMESPACE}
        if self.deployment:
            names.add(self.deployment["metadata"]["namespace"])
        for hook in (self.webhook or {}).get("webhooks", ()):
            for wanted in hook.get("namespaceSelector", {}).get("matchExpressions", ()):
                if wanted["key"] == "kubernetes.io/metadata.name" and wanted["operator"] == "NotIn":
                    names.update(wanted["values"])
        return frozenset(names)


async def read_daily_record(client: Client) -> DailyRecord:
    return daily_record_in(await _config_map(client), client.clock.now())


async def _config_map(client: Client) -> Any:
    return await client.find(STATE.path(client.connection.state_namespace, STATE.only_name))


async def read_install(client: Client) -> Install:
    namespace = client.connection.state_namespace
    webhook = await registration.find(client)
    config_map = await _config_map(client)
    install = Install(
        namespace,
        next(iter(await find_controllers(client)), None),
        webhook if webhook and registration.is_ebbs(webhook) else None,
        await client.find(LEASE.path(namespace, LEADER_LEASE)),
        record_in(config_map),
        pause_namespaces(client),
    )
    with suppress(NewerRecord):
        install.days = daily_record_in(config_map, client.clock.now())
    if install.deployment:
        install.pause_namespaces.add(install.deployment["metadata"]["namespace"])
    if install.exists:
        # First, while the Lease that was read is still new.
        install.leader = await _live_holder(client, install.lease)
        cache = Cache(client, NEEDED_TO_STEER, (*HELPS_TO_STEER, SERVICE))
        await cache.sync()
        install.cluster = cache.cluster
        if install.webhook:
            await _probe(client, install)
        own = install.record.replicas.get(install.leader or "") if install.record else None
        # There may be very many, and only the consolidation loop's are shown.
        if own and "--consolidate" in own.flags:
            install.events = await _events(client)
    return install


async def _live_holder(client: Client, lease: dict[str, Any] | None) -> str | None:
    """A renewal that looks old may be this machine's clock, so it waits for the next one."""
    spec = (lease or {}).get("spec", {})
    if not spec.get("holderIdentity"):
        return None
    clock, seconds = client.clock, spec.get("leaseDurationSeconds", 0)
    if abs(clock.now() - (parse_time(spec.get("renewTime", "")) or 0)) < seconds * _RENEWAL_SHARE:
        return str(spec["holderIdentity"])
    until = clock.monotonic() + min(seconds * _WATCH_SHARE, _LONGEST_WATCH_SECONDS)
    while clock.monotonic() < until:
        await asyncio.sleep(_LOOK_SECONDS)
        later = await client.find(LEASE.path(client.connection.state_namespace, LEADER_LEASE))
        if later and later["spec"].get("renewTime") != spec.get("renewTime"):
            return later["spec"].get("holderIdentity") or None
    return None


async def _probe(client: Client, install: Install) -> None:
    left_out = install.left_out
    scope = Scope.of_controller(False, left_out)
    candidates = [
        workload
        for ref, workload in install.cluster.workloads.items()
        if ref.traits.honours_deletion_costs and workload.replicas and ref.namespace not in left_out
    ]
    candidates.sort(key=lambda replica_set: not scope.steers(install.cluster, replica_set))
    try:
        install.answer = await probe(client, candidates[:_MOST_PROBED])
    except CannotProbe as error:
        install.why_not_probed = str(error)


async def _events(client: Client) -> list[Event] | None:
    try:
        listed = await client.get(f"{EVENT.path()}?fieldSelector=reportingController%3D{REPORTER}")
    except Forbidden:
        return None
    return sorted(
        Event(
            parse_time(item.get("eventTime") or "") or 0,
            item.get("reason", ""),
            item.get("regarding", {}).get("name", ""),
            item.get("note", ""),
        )
        for item in listed.get("items") or ()
    )
