"""Waiting on the cache within a run's deadline, and saying what for."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ebb.actions.disruption.result import Stopped
from ebb.errors import ClusterError
from ebb.kube.cache import Cache
from ebb.kube.client import ApiError
from ebb.model.reasons import Code, Reason

TICK_SECONDS = 0.25
WATCH_SECONDS = 10
"""For the cache to show what the API server has stored."""
_SILENT_TICKS = 12
_RECENT_SECONDS = 2
_OWN_FAULT_SECONDS = 45
API_SERVER = "the API server"


@dataclass
class Waiter:
    """Every wait of one run goes through here, so that each can be stopped."""

    _cache: Cache
    _timeout_seconds: float
    _say: Callable[[str], None]
    _why_stop: Callable[[], Reason | None]

    def __post_init__(self) -> None:
        self.start_again()
        self._waiting_for = "the drain"
        self._refused_until: dict[str, float] = {}

    def start_again(self) -> None:
        self._deadline = self._cache.clock.monotonic() + self._timeout_seconds

    async def until(
        self,
        what: str,
        condition: Callable[[], bool],
        look_again: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`look_again` runs every few seconds. A write that was undone at once may never show."""
        ticks = 0
        while not await self._cache.within(TICK_SECONDS, condition):
            ticks += 1
            self._waiting_for = what
            if ticks == _SILENT_TICKS and what not in self._refused_until:
                self._say(f"Waiting for {what}")
            self.check()
            if look_again and not ticks % _SILENT_TICKS:
                await look_again()

    @property
    def seconds_left(self) -> float:
        return self._deadline - self._cache.clock.monotonic()

    def note_refusal(self, what: str, seconds: float = 0) -> None:
        """For a wait that the caller makes by trying again, in so many seconds."""
        if what not in self._refused_until:
            self._say(f"Waiting for {what}")
        self._refused_until[what] = self._cache.clock.monotonic() + seconds + _RECENT_SECONDS

    def note_outage(self, error: ClusterError, seconds_failing: float) -> None:
        """A run outlasts an outage. A request that alone keeps failing is not one."""
        is_own_fault = isinstance(error, ApiError) and self._cache.current
        if is_own_fault and seconds_failing > _OWN_FAULT_SECONDS:
            raise error
        self.note_refusal(API_SERVER)
        self.check()

    def check(self) -> None:
        """Raises `Stopped` if the run must end."""
        if reason := self._why_stop():
            raise Stopped(*reason)
        if not self._cache.current:
            self.note_refusal(API_SERVER)
        if (now := self._cache.clock.monotonic()) > self._deadline:
            # Other waits go on beside a refused eviction, and it is their cause.
            refused = (what for what, until in self._refused_until.items() if until > now)
            what = next(refused, self._waiting_for)
            message = f"{self._timeout_seconds:g} s ran out while waiting for {what}"
            raise Stopped(Code.TIMEOUT, message)
        for ref in self._cache.unreadable:
            raise Stopped(Code.UNREADABLE_OBJECT, f"{ref} cannot be read, so no eviction is safe")
