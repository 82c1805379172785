"""Kubernetes Events. They are a courtesy: none delays or fails any other work."""

import asyncio
import hashlib
import logging
import secrets
import socket

from aiolimiter import AsyncLimiter

from ebb.errors import EbbError
from ebb.inputs.decoding.resources import EVENT
from ebb.kube.client import Client, Conflict
from ebb.model.objects import Node, Workload
from ebb.model.times import format_micro_time

log = logging.getLogger(__name__)

REPORTER = "kube-ebb.io/ebb"
_NOTE_BYTES = 1024
_QUEUED = 1000
_PER_SECOND, _BURST = 20, 100


class Events:
    """A queue of Events, written in the background at a capped rate."""

    def __init__(self, client: Client, enabled: bool) -> None:
        self._client = client
        self._enabled = enabled
        self._queue: asyncio.Queue[tuple[str, object]] = asyncio.Queue(_QUEUED)
        self._rate = AsyncLimiter(_BURST, _BURST / _PER_SECOND)
        self._has_complained = False

    def emit(
        self,
        about: Workload | Node,
        reason: str,
        note: str,
        *,
        warning: bool = False,
        once: bool = False,
    ) -> None:
        """With `once`, the name is fixed, so the server drops a repeat even after a restart."""
        if not self._enabled or self._queue.full():
            return
        unique = f"{about.uid} {reason} {note} {'' if once else secrets.token_hex()}"
        suffix = hashlib.sha256(unique.encode()).hexdigest()[:16]
        kind, namespace, name = about.ref
        if len(encoded := note.encode()) > _NOTE_BYTES:
            note = encoded[: _NOTE_BYTES - 3].decode(errors="ignore") + "..."
        event = {
            "metadata": {"name": f"{name[:200].rstrip('.-')}.{suffix}"},
            "eventTime": format_micro_time(self._client.clock.now()),
            "type": "Warning" if warning else "Normal",
            "reportingController": REPORTER,
            "reportingInstance": socket.gethostname()[:128] or "ebb",
            "action": "Steer" if isinstance(about, Workload) else "Free",
            "reason": reason,
            "note": note,
            "regarding": {
                "apiVersion": about.api_version if isinstance(about, Workload) else "v1",
                "kind": kind,
                "namespace": namespace,
                "name": name,
                "uid": about.uid,
            },
        }
        self._queue.put_nowait((namespace or "default", event))

    async def run(self) -> None:
        while True:
            namespace, event = await self._queue.get()
            await self._rate.acquire()
            try:
                await self._client.request("POST", EVENT.path(namespace), event)
            except Conflict:
                continue  # a repeat
            except EbbError as error:
                if not self._has_complained:
                    self._has_complained = True
                    log.warning("cannot write Events", extra={"cause": str(error)})
