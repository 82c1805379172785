"""How long a review may take."""

import pytest

from ebb.controller.webhook.timeouts import deadline_of, small_scale_down_seconds
from ebb.inputs.files.config import load_config
from ebb.model.settings import Settings


@pytest.mark.parametrize(
    ("timeout", "seconds"), [("3s", 2.5), ("1s", 0.83), ("", 2.5), ("9h", 2.5), ("1ns", 0.83)]
)
def test_a_review_ends_before_the_timeout_in_its_url(timeout, seconds):
    assert deadline_of(100, timeout).at == pytest.approx(100 + seconds, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [({}, 1), ({"settle_seconds": 0.5}, 3), ({"writes_per_second": 20}, 3)],
)
def test_slow_settings_keep_the_long_timeout(settings, seconds):
    config = load_config(None)._replace(settings=Settings(**settings))
    assert small_scale_down_seconds(config) == seconds
