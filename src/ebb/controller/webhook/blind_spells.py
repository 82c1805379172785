"""The deadlines that cannot be kept in the cluster, since ebb cannot read it or write to it."""

import asyncio

from ebb.kube.cache import Cache
from ebb.model.refs import Ref

_CHECK_SECONDS = 1
# After a longer pause, a write is tried again before its earlier failure counts.
_FAILURE_COUNTS_SECONDS = 150
_FORGET_SECONDS = 2 * 3600


class BlindSpells:
    """For each workload, since when its evictions have been held without a record."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._since: dict[Ref, float] = {}
        self._write_failed_at: dict[Ref, float] = {}

    def since(self, workload: Ref) -> float | None:
        """Call it for each request. A spell begins at the first one, since nobody waits before."""
        now = self._cache.clock.now()
        failed_at = self._write_failed_at.get(workload, 0)
        if self._cache.has_caught_up and now > failed_at + _FAILURE_COUNTS_SECONDS:
            return None
        return self._since.setdefault(workload, now)

    def start_again(self, workload: Ref) -> None:
        self._since[workload] = self._cache.clock.now()

    def note_write(self, workload: Ref, has_failed: bool) -> None:
        if has_failed:
            self._write_failed_at[workload] = self._cache.clock.now()
        else:
            self._write_failed_at.pop(workload, None)

    async def run(self) -> None:
        """Ends the spells that are over, so that the next one gets a whole deadline."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            oldest = self._cache.clock.now() - _FORGET_SECONDS
            failures = {ref: at for ref, at in self._write_failed_at.items() if at > oldest}
            self._write_failed_at = failures
            if self._cache.has_caught_up:
                self._since = {ref: at for ref, at in self._since.items() if ref in failures}
