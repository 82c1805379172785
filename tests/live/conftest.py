import pytest

from harness.sandbox import live
from harness.sandbox.gateway import Gateway


@pytest.fixture(scope="session")
def control_plane():
    with live.sandbox() as api:
        yield api


@pytest.fixture
def api(control_plane):
    """An empty cluster."""
    yield control_plane
    control_plane.wipe()


@pytest.fixture
def gateway(api, tmp_path):
    with Gateway(api, tmp_path) as running:
        yield running
