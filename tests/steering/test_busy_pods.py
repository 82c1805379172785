import itertools
import random
from collections import Counter

import pytest

from ebb.errors import InputError
from ebb.model.settings import parse_settings
from ebb.steering.facts import Facts
from harness import builders as b

LOAD, KEEP = "kube-ebb.io/load", "karpenter.sh/do-not-disrupt"
ASKED = {LOAD: '{"port": 9090, "metric": "jobs_in_progress"}'}
SPREAD = {"spreads": [b.spread("web")]}


def by_key(values):
    return {f"default/web-r1-{at}": value for at, value in enumerate(values) if value is not None}


def choose(places, loads, replicas, nodes=None, args=None, **rules):
    parts = [nodes or b.nodes("a1 a2 b1 c1"), b.workload("web", places, annotations=ASKED, **rules)]
    return b.choose(parts, replicas, facts=Facts({"Load": by_key(loads)}), choosers=with_args(args))


def with_args(args, plugin="Load"):
    profiles = {"default": {"plugins": {plugin: {"args": args}}}}
    return b.chooser_factory(parse_settings({"profiles": profiles}, "ebb.yaml"))


def numbers(pods):
    return [int(pod.name.rpartition("-")[2]) for pod, *_ in pods]


# Packing alone takes the last pod of this, which has a node to itself.
PLACES = "a1 a1 b1 b1 a2"


@pytest.mark.parametrize(
    ("loads", "goes", "says"),
    [
        ([1, 0, 1, 2, None], 1, "idle, while 3 others have jobs in progress"),
        ([None, 0, None, None, None], 1, "idle, while the load of others is unknown"),
        ([1, None, 1, 1, 1], 1, "its load is unknown, while 4 others have jobs in progress"),
        ([9, 2, 9, 9, 9], 1, "its load is 2, while 4 others have more jobs in progress"),
        ([900, 0, 900, 900, 1], 1, "idle, while 4 others"),
        ([100, 104, 99, 101, 110], 4, "a2"),
        ([0.01, 0.03, 0.02, 0.01, 0.09], 4, "a2"),
        ([0] * 5, 4, "a2"),
        ([None] * 5, 4, "a2"),
    ],
)
def test_the_least_busy_goes_and_close_loads_leave_it_to_packing(loads, goes, says):
    [victim] = choose(PLACES, loads, 4).victims
    assert numbers([victim]) == [goes]
    assert says in victim.reasons[0].message


@pytest.mark.parametrize(
    ("load", "code"), [(0, "idle"), (None, "load-unknown"), (2, "less-busy")], ids=str
)
def test_the_code_says_what_is_known_of_the_victims_load(load, code):
    [victim] = choose(PLACES, [9, load, 9, 9, 9], 4).victims
    assert victim.reasons[0].code == code


@pytest.mark.parametrize(
    ("loads", "replicas", "rules", "busy"),
    [
        pytest.param([0, 1, 1, 1], 3, {}, [], id="an idle pod is enough"),
        pytest.param([None, 1, 1, 1], 3, {}, [], id="unknown is not busy"),
        pytest.param([0, 1, 5, 9], 1, {}, [1, 2], id="too few are idle"),
        pytest.param([1, 5, 0, 0], 3, SPREAD, [0], id="a hard spread needs it"),
    ],
)
def test_a_warning_names_the_busy_pods_that_go(loads, replicas, rules, busy):
    warnings = choose("a1 a1 b1 c1", loads, replicas, **rules).warnings
    named = [ref for reason in warnings if reason.code == "busy-pod" for ref in reason.objects]
    assert named == [f"Pod/default/web-r1-{at}" for at in busy]


def test_load_yields_to_required_rules_and_going_nodes_and_beats_preferences():
    assert numbers(choose("a1 a1 b1 c1", [1, 5, 0, 0], 3, **SPREAD).victims) == [0]
    going = [b.node("a1"), b.node("a2", taints=[b.taint("ToBeDeletedByClusterAutoscaler")])]
    assert numbers(choose("a1 a1 a2", [0, 0, 5], 2, going).victims) == [2]
    soft = [b.spread("web", hard=False)]
    assert numbers(choose("a1 a1 b1 c1", [1, 1, 0, 1], 3, spreads=soft).victims) == [2]


def test_no_choice_that_keeps_the_spread_deletes_fewer_busy_pods():
    rng = random.Random(1)
    for _ in range(40):
        places = ["a1", "b1", "c1"] * rng.randint(2, 3) + ["a2"]
        loads = [rng.choice([0, 0, 1, 30]) for _ in places]
        replicas = rng.randint(3, len(places) - 1)

        def harm(gone, places=places, loads=loads):
            left = Counter(place[0] for at, place in enumerate(places) if at not in gone)
            counts = [left[zone] for zone in "abc"]
            return max(counts) - min(counts) > 1, sum(loads[at] > 0 for at in gone)

        best = min(map(harm, itertools.combinations(range(len(places)), len(places) - replicas)))
        assert harm(numbers(choose(" ".join(places), loads, replicas, **SPREAD).victims)) == best


def test_args_from_the_config_file_reach_the_plugin():
    loads = [3, 0, 3, 3, 1]
    assert numbers(choose(PLACES, loads, 4, args={"idle": 1}).victims) == [4]
    for plugin, args, says in [
        ("Load", {"idel": 1}, "unexpected keyword argument 'idel'"),
        ("Load", {"idle": -1}, "0 or more"),
        ("Floor", {"idle": 1}, "Floor takes no args"),
    ]:
        with pytest.raises(InputError, match=says):
            with_args(args, plugin)


@pytest.mark.parametrize(
    ("annotations", "is_spared"),
    [
        ({KEEP: "true"}, True),
        ({KEEP: "48h"}, True),
        ({KEEP: "1h"}, False),
        ({KEEP: "false"}, False),
        ({b.SAFE: "false"}, True),
        ({b.SAFE: "true"}, False),
        pytest.param({b.SAFE: "false", b.SHELTER: "2100-01-01T00:00:00Z"}, False, id="a shelter"),
    ],
)
def test_a_pod_that_asks_not_to_be_disrupted_goes_last(annotations, is_spared):
    places = ["n1", b.at("n1", since=b.YOUNG, annotations=annotations)]
    [victim] = b.choose([b.node("n1"), b.workload("web", places)], 1).victims
    assert numbers([victim]) == [0 if is_spared else 1]
    assert ("not-protected" in b.codes(victim.reasons)) == is_spared
