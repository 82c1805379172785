"""A Lease, held as client-go holds one. There is no fencing, so the holder stops itself in time."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator
from typing import Any

from ebb.errors import EbbError, LeftUndone
from ebb.inputs.decoding.resources import LEASE
from ebb.kube.client import Client, Conflict, Invalid, Unreachable, write_guards
from ebb.kube.tasks import in_background
from ebb.model.markers import MANAGED_BY
from ebb.model.times import format_micro_time

DRAIN_LEASE, LEADER_LEASE = "kube-ebb-drain", "kube-ebb-leader"
_LATE = "it was not renewed in time"


class LeaseLost(LeftUndone):
    """The Lease lapsed, or another holder has it."""


def new_identity() -> str:
    return f"{socket.gethostname()}_{secrets.token_hex(4)}"


class Lease:
    """One named Lease, as this process holds it."""

    def __init__(self, client: Client, name: str, seconds: int, identity: str = "") -> None:
        self._client = client
        self._clock = client.clock
        self._name = name
        self._seconds = seconds
        self._identity = identity or new_identity()
        self._seen: tuple[object, float] = None, 0
        self._good_until = 0.0
        self._trouble = _LATE
        self.retry_seconds = seconds / 7.5
        self.holder = ""
        self.renewals_seen = 0
        """By other holders. One that renews is alive."""

    @property
    def _path(self) -> str:
        return LEASE.path(self._client.connection.state_namespace, self._name)

    @property
    def is_held(self) -> bool:
        return self._clock.monotonic() < self._good_until

    async def try_to_take(self) -> bool:
        """Also renews. A rival's lease lapses by this machine's clock, and not by its renewTime."""
        started = self._clock.monotonic()
        present = await self._client.find(self._path)
        record = present or {"metadata": {"name": self._name, "labels": MANAGED_BY}}
        spec = record.get("spec", {})
        holder = spec.get("holderIdentity") or ""
        if spec != self._seen[0]:
            self.renewals_seen += holder == self.holder and holder not in ("", self._identity)
            self._seen, self.holder = (spec, self._clock.monotonic()), holder
        lapses = self._seen[1] + spec.get("leaseDurationSeconds", self._seconds)
        if holder not in ("", self._identity) and self._clock.monotonic() < lapses:
            self._good_until = 0
            return False
        now = format_micro_time(self._clock.now())
        taken = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        mine = {"holderIdentity": self._identity, "leaseDurationSeconds": self._seconds}
        spec = {**spec, **({} if holder == self._identity else taken), **mine, "renewTime": now}
        if not await self._put(record, spec):
            return False
        self._good_until = started + self._seconds * 2 / 3
        return True

    def watch_afresh(self) -> None:
        """After an outage, in which a live holder could not renew either."""
        self._seen = None, 0

    @contextlib.asynccontextmanager
    async def held(self, outlasts_outages: bool = False) -> AsyncIterator[None]:
        """Enter once it is taken. If it is lost, the block is cancelled and can start no write.

        With `outlasts_outages` it is lost only to a rival. While it has lapsed, writes fail as
        they do in an outage.
        """
        keep = self._keep_through_outages if outlasts_outages else self._keep
        check = self._check_renewed if outlasts_outages else self._check
        try:
            async with in_background(keep()):
                token = write_guards.set((*write_guards.get(), check))
                try:
                    yield
                finally:
                    write_guards.reset(token)
        finally:
            await self._release()

    def _check(self) -> None:
        if not self.is_held:
            raise LeaseLost(f"lost the Lease {self._name}: {self._trouble}")

    def _check_renewed(self) -> None:
        if not self.is_held:
            raise Unreachable(f"cannot renew the Lease {self._name}: {self._trouble}")

    async def _keep_through_outages(self) -> None:
        while True:
            await asyncio.sleep(self.retry_seconds)
            try:
                async with asyncio.timeout(self._seconds / 4):
                    is_renewed = await self.try_to_take()
            except TimeoutError:
                self._trouble = _LATE
            except EbbError as error:
                # A server that is starting refuses everything until it has read its roles.
                self._trouble = str(error)
            else:
                if not is_renewed and self.holder not in ("", self._identity):
                    raise LeaseLost(f"lost the Lease {self._name}: {self.holder} has it")

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(min(self.retry_seconds, self._good_until - self._clock.monotonic()))
            self._check()
            timeout_seconds = min(self._seconds / 4, self._good_until - self._clock.monotonic())
            try:
                async with asyncio.timeout(timeout_seconds):
                    self._trouble = _LATE if await self.try_to_take() else f"{self.holder} has it"
            except (EbbError, TimeoutError) as error:
                self._trouble = str(error) or _LATE

    async def _release(self) -> None:
        was_held, self._good_until = self.is_held, 0
        with contextlib.suppress(EbbError, TimeoutError):
            async with asyncio.timeout(2):
                record = await self._client.find(self._path) if was_held else None
                if record and record["spec"].get("holderIdentity") == self._identity:
                    freed = {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._put(record, record["spec"] | freed)

    async def _put(self, record: dict[str, Any], spec: dict[str, Any]) -> bool:
        """A PUT makes a Lease too, and unlike a POST it can be allowed for one name."""
        try:
            await self._client.request("PUT", self._path, {**record, "spec": spec})
        except (Conflict, Invalid):
            # Without a resourceVersion, a PUT over a rival's new Lease is invalid.
            return False
        return True
