import itertools
import json
import random
from collections import Counter

import pytest

from ebb.advice.check.findings import check
from ebb.capacity.pacer import Pacer
from ebb.errors import InputError
from ebb.model.load_source import LoadSource, parse_load_source
from ebb.model.settings import LoopSettings, parse_settings
from ebb.moves.consolidation.batch import choose_batch, replan_drain
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.drain import DrainRequest, plan_drain
from ebb.moves.rebalance import plan_rebalance
from ebb.moves.run_state import RunState
from ebb.steering.facts import Facts
from harness import builders as b
from harness.views import view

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


@pytest.mark.parametrize(
    ("stated", "says"),
    [
        ("9090", "expected `object`"),
        ("{port: 9090}", "not JSON"),
        ({}, "missing required field `port`"),
        ({"port": 1, "host": "example.com"}, "unknown field `host`"),
        *(({"port": port}, "port must") for port in (0, 65536, "9090", "80@x", True)),
        *(
            ({"port": 1, "path": path}, "path must")
            for path in ("metrics", "@x/", "/../../secrets", "/%2e%2e/x", "/a b", "/a\r\nX: y", 3)
        ),
        ({"port": 1, "metric": 'jobs{queue="a"}'}, "metric must"),
    ],
)
def test_a_malformed_annotation_says_what_is_wrong(stated, says):
    problem = parse_load_source(stated if isinstance(stated, str) else json.dumps(stated))
    assert (problem.code, says in problem.message) == ("bad-load", True), problem


def test_check_finds_an_annotation_that_cannot_work_once_for_each_workload():
    named = {LOAD: '{"port": "stats", "path": "/m?format=prometheus"}'}
    assert parse_load_source(named[LOAD]) == LoadSource("stats", "/m?format=prometheus")
    container = b.container(ports=[{"name": "stats", "containerPort": 9090}])
    bad = b.workload("bad", "a1", annotations={LOAD: "{"})
    bad[1]["metadata"]["annotations"] = {LOAD: "{"}
    cluster = b.cluster(
        b.node("a1"),
        bad,
        b.workload("good", "a1", annotations=named, containers=[container]),
        b.workload("host", "a1", annotations=ASKED, hostNetwork=True),
        b.workload("port", "a1", annotations=named),
        b.workload("template", [b.at("a1", annotations=ASKED)] * 2),
    )
    findings = check(view(cluster), None, b.chooser_factory())
    found = [finding.workload.name for finding in findings if finding.code == "bad-load"]
    assert found == ["bad", "host", "port", "template"]


def busy_run(*busyness):
    return RunState(busy=by_key(busyness))


@pytest.mark.parametrize("idle", range(3))
def test_rebalancing_and_drains_take_the_idle_pod_first(idle):
    busy = busy_run(*(int(at != idle) for at in range(3)))
    skewed = b.cluster(b.nodes("a1 a2 b1"), b.workload("web", "a1 a1 a2 b1", **SPREAD))
    repairs = plan_rebalance(view(skewed, run=busy)).evictions
    assert numbers(repair.move for repair in repairs) == [idle]

    cluster = b.cluster(b.nodes("n1 n2"), b.workload("web", "n1 n1 n1"), b.workload("x", "n2"))
    assert numbers(plan_drain(view(cluster, run=busy), DrainRequest(("n1",))).moves)[0] == idle
    options = PlanOptions(nodes=("n1",))
    batch = choose_batch(view(cluster, run=busy), options)
    rest = replan_drain(view(cluster, run=busy), options, batch, ["n1"], [])
    assert numbers(rest.commands[0].moves) == [idle]


@pytest.mark.parametrize(("busy", "goes"), [(busy_run(1, 0), "n2"), (busy_run(0, 1), "n1")])
def test_a_batch_takes_the_node_whose_pods_are_idle(busy, goes):
    cluster = b.cluster(b.nodes("n1 n2 n3"), b.workload("web", "n1 n2 n3 n3 n3"))
    pacer = Pacer(LoopSettings(max_nodes=1))
    batch = pacer.batch(view(cluster, run=busy), ["n1", "n2"])
    assert [removal.node for removal in batch.plan.remove] == [goes]


def test_an_idle_pod_does_not_take_the_only_place_of_a_busy_one():
    nodes = [b.node("n1"), b.node("n2", cpu="3"), b.node("n3", cpu="1")]
    cluster = b.cluster(nodes, b.workload("web", "n1", cpu="3"), b.workload("idle", "n1", cpu="1"))
    plan = plan_drain(view(cluster, run=busy_run(1)), DrainRequest(("n1",)))
    assert ([move.to for move in plan.moves], plan.stuck) == (["n2", "n3"], [])
