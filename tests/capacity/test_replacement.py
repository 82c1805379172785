"""Which nodes cheaper ones replace, and the placeholders that order those."""

import random
from collections import Counter

import pytest

from ebb.autoscalers.node_types import NodeType
from ebb.capacity.provisioning.advice import advise, replacements_after
from ebb.capacity.replacement.check import next_turn, why_not_with
from ebb.model.markers import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.consolidation.plan import make_plan
from harness import builders as b
from harness.cases.drains import KEEP
from harness.cases.swaps import TYPES, kind, order_job, sized
from harness.simulated import daemon_set
from harness.views import view


def swaps(*parts, types=TYPES, **options):
    seen, options = view(*parts, node_types=types), PlanOptions(**options)
    return advise(seen, make_plan(seen, options), options).swaps


def acted_on(*parts, types=TYPES, now=b.NOW):
    seen = view(*parts, node_types=types, now=now)
    return replacements_after(seen, make_plan(seen, PlanOptions()), PlanOptions())[1]


def told(found):
    return "; ".join(
        f"{' '.join(sorted(each.swap.nodes))} -> "
        + " ".join(new.offering.type.name for new in each.swap.add)
        for each in found
    )


def singles(places, **rules):
    """A workload of one pod at each place."""
    return [b.workload(f"app{index}", place, **rules) for index, place in enumerate(places.split())]


def smalls(count):
    names = " ".join(f"a{index}" for index in range(count))
    return [sized(name, "small") for name in names.split()], names


FOUR_SMALL, ON_EACH = smalls(4)
HUGE = sized("a1", "huge")
TINY = b.workload("web", "a1 a1", cpu="250m")


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        pytest.param([HUGE, TINY], "a1 -> small", id="shrink"),
        pytest.param([HUGE, singles("a1 " * 10, cpu="1")], "a1 -> large small", id="split"),
        pytest.param([FOUR_SMALL, singles(ON_EACH, cpu="2")], "a0 a1 a2 a3 -> large", id="merge"),
        pytest.param([HUGE, singles("a1 " * 31, cpu="1")], "", id="a full node stays"),
        pytest.param(
            [
                sized("a1", "large"),
                b.workload("web", "a1", cpu="1"),
                daemon_set("agent", "a1", "1500m"),
            ],
            "",
            id="a DaemonSet leaves no room",
        ),
        pytest.param([HUGE, singles("a1 " * 12, cpu="10m")], "a1 -> small small", id="pod limit"),
        pytest.param([HUGE, b.workload("web", [b.at("a1", annotations=KEEP)])], "", id="pinned"),
        pytest.param(
            [HUGE, b.workload("web", "a1", containers=[{"name": "main"}])], "", id="no requests"
        ),
        pytest.param(
            [HUGE, b.workload("web", "a1", nodeSelector={INSTANCE_TYPE: "huge"})], "", id="tied"
        ),
        pytest.param(
            [HUGE, b.workload("web", "a1", containers=[b.container(requests={"x.io/gpu": "1"})])],
            "",
            id="no type has its GPU",
        ),
        pytest.param(
            [HUGE, TINY, b.budget("web", "web", 0, healthy=1)], "", id="its budget is not met"
        ),
    ],
)
def test_what_is_replaced(parts, want):
    assert told(swaps(parts)) == want


def test_the_saving_is_the_difference_in_price():
    [found] = swaps(HUGE, TINY)
    assert found.swap.saving == 12 - 1
    assert {move.to for move in found.moves} == {"new-node-1"}


@pytest.mark.parametrize(("price", "want"), [(0.92, ""), (0.85, "a1 -> cheaper")])
def test_a_saving_counts_for_three_cycles_at_most(price, want):
    """A stateful pod's move costs nine hours of its room, which is an eighth of three days."""
    parts = [sized("a1", "small"), b.stateful_set("a1", cpu="2")]
    assert told(swaps(parts, types=[*TYPES, kind("cheaper", price, 2)])) == want


def test_a_new_node_attaches_no_more_volumes_than_the_old():
    claims = [b.bound_claim(f"data{index}") for index in range(4)]
    users = [
        b.workload(f"db{index}", f"a{index}", cpu="2", volumes=[b.mount(f"data{index}")])
        for index in range(4)
    ]
    parts = [FOUR_SMALL, claims, users]
    assert told(swaps(parts, [b.attach_limit(f"a{index}", 4) for index in range(4)]))
    assert not swaps(parts, [b.attach_limit(f"a{index}", 3) for index in range(4)])


def test_no_new_node_gets_all_pods_of_a_workload_that_had_several():
    web = b.workload("web", ON_EACH, cpu="2")
    assert not swaps(FOUR_SMALL, web)
    assert told(swaps(FOUR_SMALL, web, types=[*TYPES, kind("medium", 1.6, 4)])).endswith(
        "-> medium medium"
    )


def test_the_rule_for_that_has_a_code_of_its_own():
    parts = [FOUR_SMALL, singles(ON_EACH, cpu="2")]
    [planned] = swaps(parts)
    seen = view(
        FOUR_SMALL, b.workload("web", ON_EACH, cpu="2"), sized("a9", "large"), node_types=TYPES
    )
    reason = why_not_with(seen, PlanOptions(), planned, [seen.cluster.nodes["a9"]])
    assert reason.code == "all-on-one-node"


def test_pods_that_shared_a_node_may_share_the_new_one_midway_too():
    [planned] = swaps(HUGE, TINY)
    midway = view(HUGE, sized("a2", "small"), b.workload("web", "a1 a2", cpu="250m"))
    assert [each.node for each in next_turn(midway, PlanOptions(), planned, 1).plan.remove] == [
        "a1"
    ]


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, "a1 -> large small; b1 -> small"),
        ({"max_nodes": 1}, "b1 -> small"),
        ({"nodes": ("a1",)}, "a1 -> large small"),
        ({"objective": Objective.NODES}, "b1 -> small"),
    ],
)
def test_a_plans_options_hold(options, want):
    zonal = singles("a1 " * 10, cpu="1", nodeSelector={b.ZONE: "a"})
    other = b.workload("other", "b1", nodeSelector={b.ZONE: "b"})
    found = told(swaps(HUGE, sized("b1", "huge"), zonal, other, **options))
    assert sorted(found.split("; ")) == want.split("; ")


def test_no_node_is_drained_onto_one_that_is_then_replaced():
    seen = view(
        HUGE, TINY, sized("a2", "large"), b.workload("big", "a2", cpu="8"), node_types=TYPES
    )
    plan = make_plan(seen, PlanOptions())
    fewer, found = replacements_after(seen, plan, PlanOptions())
    assert (len(plan.remove), fewer.remove, told(found)) == (1, [], "a1 -> small")


def test_headroom_holds():
    parts = [sized("a1", "large"), b.workload("web", "a1", cpu="1")]
    assert (told(swaps(parts)), told(swaps(parts, headroom=0.6))) == ("a1 -> small", "")


def in_pool(**spec):
    pool = b.node_pool(requirements=spec.pop("requirements", ()))
    pool["spec"] |= spec
    return [pool, sized("a1", "huge", "general", labels={CAPACITY_TYPE: "on-demand"}), TINY]


def wanted(key, operator, *values, **fields):
    return {"key": key, "operator": operator, "values": list(values), **fields}


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        (in_pool(), "a1 -> small"),
        (in_pool(requirements=[wanted(INSTANCE_TYPE, "NotIn", "small")]), "a1 -> large"),
        (
            in_pool(requirements=[wanted("karpenter.k8s.aws/instance-cpu", "Gt", "4")]),
            "a1 -> large",
        ),
        (in_pool(limits={"cpu": "34"}), "a1 -> small"),
        (in_pool(limits={"cpu": "33"}), ""),
        (in_pool(limits={"nodes": 1}), ""),
        (in_pool(replicas=1), ""),
        (in_pool(disruption={"budgets": [{"nodes": "0"}]}), ""),
    ],
)
def test_a_node_pool_is_heeded(parts, want):
    assert told(swaps(parts)) == want


def test_a_budget_sets_how_many_nodes_have_their_turn():
    nodes = [sized(name, "small", pool="general") for name in ON_EACH.split()]
    parts = [b.node_pool(budgets=[{"nodes": "2"}]), nodes, singles(ON_EACH, cpu="2")]
    [planned] = swaps(parts)
    came = view(parts, sized("a9", "large", pool="general"))
    turn = next_turn(came, PlanOptions(), planned, at_once=3)
    assert (len(planned.swap.nodes), len(turn.plan.remove)) == (4, 2)


def requirements(found):
    [placeholder] = found[0].swap.add
    return {key: (operator, *values) for key, operator, values in placeholder.requirements}


def test_the_placeholder_names_the_place_and_every_type_that_pays():
    found = swaps(in_pool(), types=[*TYPES, kind("nearly-as-dear", 11.9, 16)])
    assert found[0].swap.add[0].requests == {"cpu": 500, "memory": 128 << 20}
    assert requirements(found) == {
        NODE_POOL: ("In", "general"),
        b.ZONE: ("In", "a"),
        CAPACITY_TYPE: ("In", "on-demand"),
        INSTANCE_TYPE: ("In", "small", "large"),
    }


@pytest.mark.parametrize(
    "found",
    [
        pytest.param(lambda: swaps(in_pool(), types=None), id="prices are estimates"),
        pytest.param(
            lambda: swaps(in_pool(requirements=[wanted(INSTANCE_TYPE, "Exists", minValues=15)])),
            id="the pool wants a long list",
        ),
    ],
)
def test_karpenter_may_pick_any_type_but_the_old_one(found):
    assert requirements(found())[INSTANCE_TYPE] == ("NotIn", "huge")


@pytest.mark.parametrize(("labels", "want"), [({ARCH: "amd64"}, "m6i.large"), ({}, "m7g.large")])
def test_a_swap_keeps_the_architecture_that_the_node_states(labels, want):
    types = [*TYPES[2:], kind("m7g.large", 0.5, 2), kind("m6i.large", 1, 2)]
    found = swaps(b.node_pool(), sized("a1", "huge", "general", labels=labels), TINY, types=types)
    assert (told(found), ARCH in requirements(found)) == (f"a1 -> {want}", bool(labels))


@pytest.mark.parametrize(("limit", "want"), [("1Gi", "a1 -> tiny"), ("8Gi", "a1 -> small")])
def test_a_new_node_has_room_for_a_pods_memory_limit(limit, want):
    main = b.container()
    main["resources"]["limits"] = {"memory": limit}
    tiny = NodeType("tiny", 0.5, {"cpu": 2000, "memory": 2 << 30, "pods": 8})
    assert (
        told(swaps(HUGE, b.workload("web", "a1", containers=[main]), types=[*TYPES, tiny])) == want
    )


@pytest.mark.parametrize(
    ("runs_spot", "workload", "want"),
    [
        (True, b.workload("web", "a1"), "spot"),
        (False, b.workload("web", "a1"), "on-demand"),
        (True, b.stateful_set("a1"), "on-demand"),
        (True, b.job("a1"), "on-demand"),
    ],
)
def test_only_stateless_pods_move_to_spot_and_only_where_it_is_in_use(runs_spot, workload, want):
    pool, old, _ = in_pool(requirements=[wanted(CAPACITY_TYPE, "In", "spot", "on-demand")])
    spot = sized("b1", "small", "general", labels={CAPACITY_TYPE: "spot"})
    others = [spot, b.workload("full", "b1", cpu="2", annotations=KEEP)] * runs_spot
    found = swaps(pool, old, workload, others, nodes=("a1",))
    assert requirements(found)[CAPACITY_TYPE] == ("In", want)


@pytest.mark.parametrize(("prefers", "most_on_a_node"), [(False, 2), (True, 1)])
def test_no_swap_gives_up_a_preference_to_be_apart(prefers, most_on_a_node):
    rules = {"rather_apart": [(100, b.term("web"))]} if prefers else {}
    web = b.workload("web", ON_EACH, cpu="2", **rules)
    found = swaps(FOUR_SMALL, web, types=[*TYPES, kind("medium", 1.6, 4)])
    places = Counter(move.to for each in found for move in each.moves)
    assert max(places.values(), default=1) == most_on_a_node


def test_a_pool_at_its_limit_is_named():
    seen = view(in_pool(limits={"cpu": "33"}), node_types=TYPES)
    [warning] = advise(seen, make_plan(seen, PlanOptions()), PlanOptions()).warnings
    assert (warning.code, warning.objects) == ("cannot-order", ("NodePool/general",))


def test_a_pool_of_one_type_gets_no_guess():
    assert not swaps(in_pool(requirements=[wanted(INSTANCE_TYPE, "In", "huge")]), types=None)


@pytest.mark.parametrize(("is_listed", "want"), [(True, "a1 -> 7cpu"), (False, "")])
def test_an_estimate_must_save_more_than_a_price(is_listed, want):
    """The second node only puts its size on offer."""
    nodes = [
        b.node(name, cpu=cpu, labels={INSTANCE_TYPE: f"{cpu}cpu"})
        for name, cpu in (("a1", "8"), ("a2", "7"))
    ]
    pods = [b.workload("web", "a1", cpu="6500m"), b.workload("full", "a2", cpu="7")]
    types = [kind("8cpu", 0.32, 8), kind("7cpu", 0.288, 7)] if is_listed else None
    assert told(swaps(nodes, pods, types=types)) == want


@pytest.mark.parametrize(("came", "code"), [("small", None), ("huge", "no-longer-pays")])
def test_the_node_that_really_came_must_pay(came, code):
    [planned] = swaps(HUGE, TINY)
    seen = view(HUGE, TINY, sized("a2", came), node_types=TYPES)
    reason = why_not_with(seen, PlanOptions(), planned, [seen.cluster.nodes["a2"]])
    assert (reason and reason.code) == code


@pytest.mark.parametrize(
    ("failures", "seconds_later", "orders"),
    [(1, 299, False), (1, 300, True), (3, 1199, False), (3, 1200, True)],
)
def test_each_order_that_came_to_nothing_doubles_the_pause(failures, seconds_later, orders):
    jobs = [order_job(f"old{n}", since=b.NOW - n, purpose="rise") for n in range(failures)]
    assert bool(acted_on(in_pool(), jobs, now=b.NOW + seconds_later)) == orders


def test_a_type_that_twice_did_not_come_is_not_planned_on_again():
    failed = [order_job(f"old{hours}", since=b.NOW - 3600 * hours) for hours in (1, 2)]
    assert told(acted_on(in_pool(), failed[:1])) == "a1 -> small"
    assert told(acted_on(in_pool(), failed)) == "a1 -> large"


def test_nothing_is_ordered_from_a_pool_with_a_node_that_never_started():
    stuck = b.node("b1", labels={NODE_POOL: "general", "karpenter.sh/registered": "true"})
    assert acted_on(in_pool())
    assert not acted_on(in_pool(), stuck)


@pytest.mark.parametrize("seed", range(8))
def test_swaps_of_a_random_cluster_save_what_they_say_and_overfill_nothing(seed):
    chance, parts = random.Random(seed), []
    for index in range(9):
        name = f"{'abc'[index % 3]}{index}"
        size = chance.choice(["small", "large", "huge"]) if index % 3 else "huge"
        parts.append(sized(name, size))
        for number in range(chance.randint(1, 2)):
            zonal = {"nodeSelector": {b.ZONE: name[0]}}
            cpu = f"{chance.choice([250, 500, 900])}m"
            parts.append(b.workload(f"{name}-{number}", name, cpu=cpu, **zonal))
    seen = view(parts, node_types=TYPES)
    found = swaps(parts)
    assert found
    moved = [move.pod.key for each in found for move in each.moves]
    assert len(moved) == len(set(moved))
    for each in found:
        old = sum(seen.catalog.price_of(seen.cluster.nodes[name]) for name in each.swap.nodes)
        assert each.swap.saving == old - sum(map(seen.catalog.price_of, each.new_nodes)) > 0
        for node in each.new_nodes:
            pods = [move.pod for move in each.moves if move.to == node.name]
            assert 0 < sum(pod.requests["cpu"] for pod in pods) <= node.allocatable["cpu"]
            assert {seen.cluster.nodes[pod.node_name].zone for pod in pods} == {node.zone}
