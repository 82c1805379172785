import gc
import inspect
import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The control plane then takes a quarter less cpu, and more memory.
os.environ.setdefault("GOGC", "400")
os.environ.setdefault("GOMAXPROCS", "1")
# The random clusters make millions of objects, and few cycles.
gc.set_threshold(100_000)

# These take long for their size.
_FIRST = ("test_faults.py", "test_sandbox.py", "test_html.py")


def pytest_configure():
    from harness import line_coverage  # after `register_assert_rewrite`

    line_coverage.start()


def pytest_collection_modifyitems(items):
    """Files go to the workers in this order, so that no long one is left for last."""

    def turn(path):
        return path.name not in _FIRST, path.parent.name != "live", -path.stat().st_size, path

    turns = {path: turn(path) for path in {item.path for item in items}}
    items.sort(key=lambda item: turns[item.path])


@pytest.fixture(scope="session", autouse=True)
def _warm_starts():
    from harness.commands import warm_starts  # after `register_assert_rewrite`

    with warm_starts():
        yield


@pytest.fixture
def clock():
    from harness.clock import SimulatedClock  # after `pytest_configure`

    return SimulatedClock()


def pytest_pyfunc_call(pyfuncitem):
    """An `async def` test takes the `clock` fixture, and runs in its simulated time."""
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: fixtures[name] for name in inspect.signature(test).parameters}
    fixtures["clock"].run(test(**arguments))
    return True
