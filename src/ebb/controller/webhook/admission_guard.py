"""Limits what a review can cause. Without a client certificate, anyone may have sent it.

After a real review, the decrease is stored. So each ReplicaSet may cause only a few choices that
are never used. After that, ebb admits its reviews without steering until a decrease is stored.
"""

from dataclasses import dataclass, field

from aiolimiter import AsyncLimiter

from ebb.controller.webhook.review import Decrease
from ebb.inputs.decoding.resources import REPLICA_SET
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.model.objects import ClusterObject, Workload
from ebb.model.refs import Ref

_UNUSED_CHOICES, _SECONDS_PER_CHOICE = 5, 30
# A busy ReplicaSet's update conflicts, and is reviewed again, many times a second.
_REVIEWS_PER_SECOND, _REVIEW_BURST = 30, 100


@dataclass
class _Limits:
    reviews: AsyncLimiter = field(
        default_factory=lambda: AsyncLimiter(_REVIEW_BURST, _REVIEW_BURST / _REVIEWS_PER_SECOND)
    )
    choices: AsyncLimiter = field(
        default_factory=lambda: AsyncLimiter(_UNUSED_CHOICES, _UNUSED_CHOICES * _SECONDS_PER_CHOICE)
    )
    counted_replicas: int | None = None
    counted_until: float = 0


class AdmissionGuard:
    """Checks each review against the cluster, and limits their rate for each ReplicaSet."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._limits: dict[Ref, _Limits] = {}
        cache.listeners.append(self._note)

    async def why_ignored(self, decrease: Decrease, cached: Workload) -> str | None:
        """Why ebb should not act on this review, as a metric's label. None if it should."""
        limits = self._limits.setdefault(decrease.ref, _Limits())
        if not limits.reviews.has_capacity():
            return "rate-limited"
        await limits.reviews.acquire()
        if decrease.old_replicas != cached.replicas:
            # The cache may be a step behind.
            live = await self._client.find(REPLICA_SET.path(*decrease.ref[1:]))
            if live is None or live["spec"].get("replicas", 0) != decrease.old_replicas:
                return "mismatch"
        if (
            limits.counted_replicas != decrease.replicas
            or limits.counted_until < self._client.clock.monotonic()
        ):
            if not limits.choices.has_capacity():
                return "rate-limited"
            await limits.choices.acquire()
            limits.counted_replicas = decrease.replicas
            limits.counted_until = self._client.clock.monotonic() + _SECONDS_PER_CHOICE / 2
        return None

    def _note(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not isinstance(old, Workload):
            return
        if not isinstance(new, Workload) or new.replicas < old.replicas:
            self._limits.pop(old.ref, None)
