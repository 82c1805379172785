"""The figures of the benchmark beside real autoscalers, on events that are worked out by hand."""

import pytest

from benchmarks.live.autoscalers.figures import Figures, figures


def node(at, name, instance_type="small", gone=False):
    return at, "node", name, None if gone else (name[0], [], instance_type)


def pod(at, name, on, active=True, moved=False, first=False):
    return at, "pod", name, ("web", on, active, moved, first, bool(on))


def of(*events, start=0):
    first = [node(0, "a1"), node(0, "b1", "large"), pod(0, "x", "a1"), pod(0, "y", "b1")]
    result = {"prices": {"small": 1, "large": 3}, "spread": ["web"], "events": [*first, *events]}
    return figures(result, start, 100)


SURGE = (
    pod(10, "y", "b1", moved=True, first=True),
    pod(10, "z", ""),
    pod(15, "z", "a1"),
    pod(20, "y", "b1", active=False, moved=True, first=True),
    node(50, "b1", gone=True),
)


def test_a_move_is_counted_once_and_a_node_until_it_is_gone():
    assert of(*SURGE) == pytest.approx(Figures(1, 2.5, 1, 0, 0, 5, 80))


def test_what_came_before_the_start_does_not_count():
    assert of(*SURGE, start=50) == pytest.approx(Figures(1, 1, 0, 0, 0, 0, 50))


def test_the_eviction_of_the_last_ready_pod_is_noted():
    found = of(*(pod(10, name, "a1", active=False, moved=True) for name in "xy"))
    assert (found.moves, found.evicted_first, found.took_down) == (2, 2, 1)
