"""How long the API server waits for a review, and how much of that ebb may use."""

from typing import NamedTuple

from ebb.actions.writers.registration import (
    EVICTION_TIMEOUT_SECONDS,
    SHORT_TIMEOUT_SECONDS,
    SMALL_PODS,
    TIMEOUT_SECONDS,
)
from ebb.inputs.files.config import Config
from ebb.model.times import parse_duration

# The API server's clock also runs while it connects, and while the answer travels.
_MARGIN_SHARE = 1 / 6
_MARKING_SHARE = 0.3
_DEPLOYMENT_WORKERS = 5


class Deadline(NamedTuple):
    """The deadline of one review, on the monotonic clock."""

    at: float
    marking_seconds: float
    """The time that must be left after gathering facts, to choose and mark the victims."""


def deadline_of(started: float, timeout: str) -> Deadline:
    """`timeout` is what the API server adds to the URL, such as 3s."""
    stated = parse_duration(timeout) or TIMEOUT_SECONDS
    seconds = min(max(stated, SHORT_TIMEOUT_SECONDS), TIMEOUT_SECONDS)
    return Deadline(started + seconds * (1 - _MARGIN_SHARE), seconds * _MARKING_SHARE)


def read_by(started: float, timeout: str) -> float:
    """ebb waits for a body as long as the API server does: giving up would admit an eviction."""
    return started + min(parse_duration(timeout) or TIMEOUT_SECONDS, EVICTION_TIMEOUT_SECONDS)


def small_scale_down_seconds(config: Config) -> int:
    """The short timeout, unless the settings or a plugin could need more."""
    settings = config.settings
    writing = _DEPLOYMENT_WORKERS * SMALL_PODS / settings.writes_per_second
    is_quick = writing + settings.settle_seconds <= SHORT_TIMEOUT_SECONDS / 2
    if is_quick and not config.choosers.has_installed_plugins:
        return SHORT_TIMEOUT_SECONDS
    return TIMEOUT_SECONDS
