"""When the loop orders a node: for a swap, and ahead of a rise."""

import numpy as np
import pytest

from ebb.capacity.forecast.demand import DemandForecast
from ebb.capacity.pacer import Pacer
from ebb.capacity.replacement.buyer import Buyer
from ebb.model.markers import INSTANCE_TYPE
from ebb.model.orders import orders
from ebb.model.settings import LoopSettings
from harness import builders as b
from harness.cases.swaps import TYPES, order_job, sized
from harness.simulated import at_hour, play
from harness.views import view

HOUR = 3600


def fleet(cluster):
    return sorted(node.labels[INSTANCE_TYPE] for node in cluster.nodes.values())


def with_loop(parts, *changes, policy="ebb-consolidate", **settings):
    return play(parts, *changes, policy=policy, types=TYPES, **settings)


def test_a_large_node_with_two_small_pods_is_swapped_and_no_order_stays():
    figures, cluster = with_loop([sized("a1", "huge"), b.workload("web", "a1 a1", cpu="250m")])
    assert (fleet(cluster), figures.evictions, orders(cluster)) == (["small"], 2, {})
    assert figures.pending_pod_minutes == 0


@pytest.mark.parametrize(("policy", "orders_nodes"), [("WhenEmpty", True), ("Balanced", False)])
def test_the_loop_leaves_the_choice_of_nodes_to_a_karpenter_that_repacks(policy, orders_nodes):
    parts = [b.node_pool(consolidationPolicy=policy), sized("a1", "huge", "general")]
    seen, loops = (
        view(parts, b.workload("web", "a1"), node_types=TYPES),
        LoopSettings(removable_seconds=0),
    )
    pacer = Pacer(loops)
    assert bool(Buyer(loops, pacer).swap(seen, pacer.due(seen))) == orders_nodes


def test_no_node_is_drained_onto_one_that_is_about_to_be_swapped():
    oversized = [sized("a1", "huge"), b.workload("web", "a1 a1", cpu="250m")]
    figures, cluster = with_loop(
        [oversized, sized("a2", "large"), b.workload("big", "a2 " * 8, cpu="1")]
    )
    assert (fleet(cluster), figures.evictions) == (["large", "small"], 2)


@pytest.mark.parametrize(("payback_hours", "want"), [(3, ["large"]), (720, ["small"] * 4)])
def test_the_price_of_a_move_decides(payback_hours, want):
    parts = [[sized(f"a{n}", "small"), b.workload(f"app{n}", f"a{n}", cpu="2")] for n in range(4)]
    _, cluster = with_loop(parts, loops=LoopSettings(payback_seconds=payback_hours * HOUR))
    assert fleet(cluster) == want


def test_room_that_an_hpa_may_soon_need_is_not_given_up_for_many_moves():
    parts = [sized("a1", "huge"), b.workload("web", "a1 " * 24, cpu="1")]
    dear = LoopSettings(payback_seconds=12 * HOUR)
    assert fleet(with_loop(parts, loops=dear)[1]) == ["large"] * 3
    assert fleet(with_loop([parts, b.autoscaler("web", 12)], loops=dear)[1]) == ["huge"]


def trickle(pods, minutes_apart=5):
    return [at_hour((n + 1) * minutes_apart / 60, web=9 + n) for n in range(pods)]


FULL = [sized("a1", "large"), b.workload("web", "a1 " * 8, cpu="1"), b.autoscaler("web", 8)]


def test_a_trickle_of_pods_gets_large_nodes_with_few_moves():
    stock, left_alone = with_loop(FULL, *trickle(40), policy="stock", hours=6)
    ebb, chosen = with_loop(FULL, *trickle(40), hours=6)
    assert fleet(left_alone).count("small") == 20
    assert fleet(chosen).count("large") >= 5
    assert ebb.evictions <= 8
    assert ebb.cost < 0.95 * stock.cost
    assert ebb.pending_pod_minutes < stock.pending_pod_minutes / 2


def test_a_node_for_a_rise_that_stops_is_let_go():
    _, cluster = with_loop(FULL, *trickle(11), hours=3)
    spare = sum(node.allocatable["cpu"] for node in cluster.nodes.values()) - 19_000
    assert spare < 8000
    assert not any(pod.is_placeholder for pod in cluster.pods.values())


def test_a_simulation_starts_without_the_clusters_open_orders():
    job = order_job("open", since=b.NOW, purpose="rise")
    job["metadata"]["uid"] = b.uid("open")
    notes, namespace = job["metadata"]["annotations"], job["metadata"]["namespace"]
    held = b.pod("open-0", "a2", ns=namespace, owner=job, annotations=notes)
    _, cluster = with_loop([FULL, sized("a2", "large"), job, held], policy="stock")
    assert (fleet(cluster), orders(cluster)) == (["large"], {})


def forecast_of(levels):
    """One sample a minute."""
    forecast = DemandForecast(24 * HOUR)
    for minute, level in enumerate(levels):
        forecast.observe(["n1"], 60 * minute, {"pool": np.full(3, float(level))})
    return forecast


def in_an_hour(forecast):
    return forecast.paths("pool")[:, 60, 0].mean()


def test_a_ramp_is_expected_to_go_on():
    assert in_an_hour(forecast_of(range(100, 220))) == pytest.approx(60, abs=2)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_expected_to_return_to_its_level(seed):
    levels = np.random.default_rng(seed).normal(100, 10, 150).repeat(5)
    high, low = (in_an_hour(forecast_of([*levels, last])) for last in (120, 80))
    assert high < -5 < 5 < low


def test_a_cycle_of_any_length_is_found():
    wave = [100 + 50 * np.sin(2 * np.pi * minute / 200) for minute in range(660)]
    assert in_an_hour(forecast_of(wave[:600])) == pytest.approx(wave[659] - wave[599], abs=5)
