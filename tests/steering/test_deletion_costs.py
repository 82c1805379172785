import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ebb.model.deletion_cost import COST_LIMIT, CostMark, effective_cost, has_foreign_cost
from ebb.steering.deletion_costs import standing_costs, victim_costs
from ebb.steering.standing.costs import plan_standing
from harness import builders as b


def pods_with(*costs):
    """An int is ebb's cost, a string is someone else's, and None is none."""
    places = [
        b.at("n1", cost=cost, annotations={b.MANAGED: str(cost)} if isinstance(cost, int) else {})
        for cost in costs
    ]
    return list(b.cluster(b.workload("web", places)).pods.values())


def costs_after(pods, changes):
    written = {pod.key: mark.cost if mark else 0 for pod, mark in changes}
    return [written.get(pod.key, effective_cost(pod)) for pod in pods]


@pytest.mark.parametrize(
    ("text", "cost"),
    [("0", 0), ("-007", -7), ("12", 12), ("-2147483648", -(2**31))]
    + [(text, 0) for text in ("", "+5", "007", "1.0", "1e3", " 1", "2147483648", "1\n", "1_0")],
)
def test_costs_are_read_as_the_controller_reads_them(text, cost):
    [pod] = pods_with(text)
    assert (effective_cost(pod), has_foreign_cost(pod)) == (cost, True)


@pytest.mark.parametrize(
    ("costs", "victims", "want"),
    [
        pytest.param([None] * 3, 2, [-10000, -9999, 0], id="ascending"),
        pytest.param(["-5", None, None], 2, [-5, -4, 0], id="after someone else's"),
        pytest.param(["-1", None, None, None], 3, [-1, -2, -1, 0], id="no room after it"),
        pytest.param(["-2147483648", None, None], 2, [-(2**31), -10000, 0], id="in range"),
        pytest.param([None, -20000, 500], 1, [-10000, 0, 500], id="a leftover is cleared"),
    ],
)
def test_victims_get_costs_below_all_survivors(costs, victims, want):
    pods = pods_with(*costs)
    assert costs_after(pods, victim_costs(pods, pods[:victims], {}, 1)) == want


def test_a_later_step_writes_only_its_own_victims_after_the_earlier_ones():
    pods = pods_with(-10000, None, None)
    changes = victim_costs(pods, pods[:2], {pods[0].key: CostMark(-10000, 5)}, 9)
    assert changes == [(pods[1], CostMark(-9999, 9))]


@given(st.lists(st.none() | st.integers(-3, 14), min_size=1, max_size=7))
def test_an_order_is_priced_with_the_fewest_writes(costs):
    pods, allowed = pods_with(*costs), range(1, 11)
    changes = standing_costs(pods, allowed)
    after = costs_after(pods, changes)
    assert after == sorted(set(after))
    assert set(after) <= set(allowed)
    options = itertools.combinations(allowed, len(costs))
    assert len(changes) == min(sum(map(lambda x, y: x != y, option, costs)) for option in options)


def apply(state, changes):
    for pod, mark in changes:
        notes = {b.COST: str(mark.cost), b.MANAGED: str(mark.cost)} if mark else {}
        state.put(replace(pod, annotations=notes))


def settle(state, credit=0):
    chooser = b.chooser(state)
    plan = plan_standing(chooser, state.owner_of(chooser.pods[0]), credit, b.NOW)
    apply(state, plan.changes)
    return plan


@pytest.mark.parametrize(("foreign", "low", "high"), [("100", 0, 100), ("0", -COST_LIMIT - 1, 0)])
def test_standing_costs_stay_below_someone_elses(foreign, low, high):
    state = b.cluster(b.nodes("n1"), b.workload("web", ["n1", "n1", b.at("n1", cost=foreign)]))
    changes = settle(state).changes
    assert len(changes) == 2
    assert all(low < mark.cost < high for _, mark in changes)


def test_standing_gives_up_where_other_costs_leave_no_room():
    places = ["n1", "n1", b.at("n1", cost=-1), b.at("n1", cost=1)]
    plan = settle(b.cluster(b.nodes("n1"), b.workload("web", places)))
    assert (plan.no_room, plan.changes) == (True, [])


@pytest.mark.parametrize("seed", range(8))
def test_standing_stays_balanced_within_its_write_budget(seed):
    rng = random.Random(seed)
    names = [f"{zone}{index}" for zone in "abc" for index in range(5)]
    spare = b.cluster(b.workload("web", ["a0"] * 400, spreads=[b.spread("web")]))
    state = b.cluster([b.node(name) for name in names], b.workload("web", []))
    unborn, created, writes, credit = list(spare.pods.values()), 0, 0, 0

    def per_zone():
        return {
            zone: sum(pod.node_name[0] == zone for pod in state.pods.values()) for zone in "abc"
        }

    for _ in range(12):
        for _ in range(rng.randint(1, 3)):
            for _ in range(rng.randint(1, 8)):
                counts = per_zone()
                fits = [name for name in names if counts[name[0]] == min(counts.values())]
                state.put(replace(unborn.pop(), node_name=rng.choice(fits)))
                created += 1
            plan = settle(state, credit)
            writes, credit = writes + len(plan.changes), plan.credit
            assert not settle(state, credit).changes, "none at rest"
            assert not settle(state).changes, "none after a restart"
        for pod in sorted(state.pods.values(), key=effective_cost)[: len(state.pods) // 2]:
            state.remove(pod.ref)
            assert max(per_zone().values()) - min(per_zone().values()) <= 1
    assert created <= writes <= 1.3 * created
