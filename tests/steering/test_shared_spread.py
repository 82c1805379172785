import itertools
from collections import Counter

import pytest

from harness import builders as b


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize(
    ("zones", "extra"),
    [("abc", extra) for extra in ("", "a", "b", "ac", "bc")] + [("abcd", "ac"), ("ab", "b")],
)
def test_any_two_prefixes_of_standing_orders_keep_a_shared_spread(zones, extra, hard):
    shared = {"labels": {"tier": "x"}, "spreads": [b.spread({"tier": "x"}, hard=hard)]}
    even = [f"{zone}{index}" for zone in zones for index in range(3)]
    state = b.cluster(
        [b.node(name) for name in even],
        b.workload("shop", even + [f"{zone}0" for zone in extra], **shared),
        b.workload("blog", even, **shared),
    )
    # Before each has a cost, and with costs from a time when it had the spread to itself.
    for is_new in (True, False):
        orders = []
        for name in ("shop", "blog"):
            chooser = b.chooser(state, name)
            existing = [] if is_new else [pod.key for pod in chooser.pods]
            orders.append([pod.node_name[0] for pod, _ in chooser.full_order(existing).victims])
        for first, second in itertools.product(range(2 * len(zones) + 1), repeat=2):
            left = Counter(orders[0][first:] + orders[1][second:]).values()
            assert max(left) - min(left) <= 1, (orders, first, second)


@pytest.mark.parametrize(
    ("shop", "blog"), [("aaaaaabbbccc", "aaabbbbbbbccccccc"), ("aabbbbcc", "aaaabbccccc")]
)
def test_uneven_workloads_keep_it_while_each_has_pods_in_every_zone(shop, blog):
    shared = {"labels": {"tier": "x"}, "spreads": [b.spread({"tier": "x"})]}
    zones = {"shop": shop, "blog": blog}
    state = b.cluster(
        b.nodes("a1 b1 c1"),
        *(b.workload(name, [f"{zone}1" for zone in zones[name]], **shared) for name in zones),
    )
    survivors = []
    for name in zones:
        order = [pod.node_name[0] for pod, _ in b.chooser(state, name).full_order().victims]
        survivors.append([order[at:] for at in range(len(order)) if len(set(order[at:])) == 3])
    for first, second in itertools.product(*survivors):
        left = Counter(first + second).values()
        assert max(left) - min(left) <= 1, (first, second)
