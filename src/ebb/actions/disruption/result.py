"""What a run of the executor did, and why it stopped."""

from dataclasses import dataclass, field

from ebb.actions.disruption.replacements import Eviction
from ebb.model.objects import Pod
from ebb.model.reasons import Reason


class Stopped(Exception):
    """The run cannot go on. The executor undoes its taints, and records the reason."""

    def __init__(self, code: str, message: str, objects: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.reason = Reason(code, message, objects)


@dataclass
class DisruptionResult:
    """What was evicted, emptied and given up. It stays true if the work is cut short."""

    evictions: list[Eviction] = field(default_factory=list)
    emptied: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    given_up: dict[str, list[Reason]] = field(default_factory=dict)
    stopped: Reason | None = None
    still_tainted: list[str] = field(default_factory=list)
    still_detached: list[str] = field(default_factory=list)
    undone: list[tuple[Pod, str]] = field(default_factory=list)
    """The pods that were detached and whose move was rolled back, and why."""
    warnings: list[Reason] = field(default_factory=list)
