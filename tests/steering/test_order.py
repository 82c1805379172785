import pytest

from ebb.model.times import format_time
from ebb.steering.related_workloads import spread_neighbours
from harness import builders as b
from harness.builders import at, choose, codes, node, nodes, nodes_of, spread, workload
from harness.cases.explain import CASES


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_right_answer_with_its_reason(case):
    victims = choose(case.manifests, case.replicas).victims
    assert nodes_of(victims) in case.answers
    assert case.reason in [code for victim in victims for code in codes(victim.reasons)]
    assert all(victim.reasons for victim in victims)


def test_tier_zero_comes_in_the_controllers_order():
    places = [
        at("n1", cost=7),
        "n1",
        at("n1", since=format_time(b.NOW - 5)),
        at("n1", cost=-3),
        at("n1", ready=False, cost=9),
        at("n1", phase="Unknown"),
        at("n1", phase="Pending"),
        at(None),
        at("n1", terminating=True),
        at("n1", phase="Failed"),
    ]
    victims = choose([nodes("n1"), workload("web", places, min_ready=30)], 1).victims
    assert [victim.pod.name[-1] for victim in victims] == list("7654321")
    assert [victims[index].reasons[0].code for index in (0, 1, 3, 4, 5)] == [
        "unscheduled",
        "not-running",
        "not-ready",
        "foreign-cost",
        "not-available",
    ]


@pytest.mark.parametrize(
    ("places", "goes"),
    [
        pytest.param(["n1", at("n1", since=b.YOUNG)], 1, id="younger"),
        pytest.param(["n1", at("n1", restarts=2)], 1, id="more restarts"),
        pytest.param([at("n1", since=b.YOUNG), "n2", at("n2", restarts=1)], 2, id="doubled up"),
    ],
)
def test_stock_rules_break_ties(places, goes):
    parts = [nodes("n1 n2"), workload("fill", "n1"), workload("web", places)]
    [victim] = choose(parts, len(places) - 1).victims
    assert victim.pod.name == f"web-r1-{goes}"


def test_a_foreign_cost_that_empties_a_zone_is_warned_of():
    case = CASES["someone else's cost outranks spread"]
    warnings = choose(case.manifests, 2).warnings
    assert codes(warnings) == ["foreign-cost", "over-max-skew", "single-zone"]
    assert "a has 2 and b has 0" in warnings[1].message


def test_pods_with_one_foreign_cost_go_in_the_stock_order():
    places = [at(name, cost=10) for name in ("n1", "n2", "n2", "n3", "n3", "n3")]
    assert nodes_of(choose([nodes("n1 n2 n3"), workload("web", places)], 5).victims) == "n3"


CLUSTER = [nodes("a1 a2 b1"), node("c1", taints=[b.taint("busy")], labels={"pool": "other"})]
ELSEWHERE = [b.node_term("pool", "NotIn", "other")]


@pytest.mark.parametrize(
    ("fields", "rules", "counts_c"),
    [
        pytest.param({}, {}, True, id="taints are ignored"),
        pytest.param({"nodeTaintsPolicy": "Honor"}, {}, False, id="taints honoured"),
        pytest.param(
            {"nodeTaintsPolicy": "Honor"},
            {"tolerations": [{"operator": "Exists"}]},
            True,
            id="tolerated taint",
        ),
        pytest.param({}, {"on": ELSEWHERE}, False, id="affinity is honoured"),
        pytest.param({"nodeAffinityPolicy": "Ignore"}, {"on": ELSEWHERE}, True, id="ignored"),
        pytest.param({"nodeTaintsPolicy": "Honor", "minDomains": 3}, {}, True, id="minDomains"),
    ],
)
def test_an_empty_domain_holds_the_minimum_at_zero(fields, rules, counts_c):
    web = workload("web", "a1 a1 a2 b1 b1", spreads=[spread("web", **fields)], **rules)
    assert ("over-max-skew" in codes(choose([CLUSTER, web], 4).warnings)) == counts_c


@pytest.mark.parametrize(
    ("fields", "goes"), [({}, "b1"), ({"matchLabelKeys": ["pod-template-hash"]}, "a1")]
)
def test_revisions_share_a_spread_unless_match_label_keys_part_them(fields, goes):
    rules = {"spreads": [spread("web", **fields)]}
    old = workload("web", "a1 a1 b1", **rules)
    new = workload("web", "b1 b1", revision="r2", **rules)
    choice = choose([nodes("a1 b1"), old, new], 2, "web-r1", kind="ReplicaSet")
    assert nodes_of(choice.victims) == goes


@pytest.mark.parametrize("labels", [None, {}], ids=["null", "empty"])
def test_a_selector_that_counts_nothing_has_no_say(labels):
    web = workload("web", "a1 a1 a1 b1 b2", spreads=[spread(labels)])
    assert nodes_of(choose([nodes("a1 b1 b2"), web], 4).victims) in ("b1", "b2")


@pytest.mark.parametrize(
    ("scope", "goes"),
    [
        ({}, "n1"),
        ({"namespaces": ["default"]}, "n2"),
        ({"namespaceSelector": {}}, "n2"),
        ({"namespaceSelector": b.selector({"team": "x"})}, "n2"),
        ({"namespaceSelector": b.selector({"team": "y"})}, "n1"),
    ],
)
def test_affinity_reaches_across_namespaces_only_when_it_says_so(scope, goes):
    parts = [
        nodes("n1 n2"),
        b.namespace("default", {"team": "x"}),
        workload("front", "n1", ns="shop", near=[b.term("web", **scope)]),
        workload("fill", "n2 n2 n2"),
        workload("web", "n1 n2"),
    ]
    assert nodes_of(choose(parts, 1).victims) == goes


def mark(cost, seconds_left):
    until = format_time(b.NOW + seconds_left)
    return {"cost": cost, "annotations": {b.MANAGED: str(cost), b.UNTIL: until}}


@pytest.mark.parametrize(("seconds_left", "goes"), [(10, "b1"), (-10, "a1")])
def test_another_workloads_victim_counts_as_gone_until_its_mark_expires(seconds_left, goes):
    shared = {"labels": {"tier": "x"}, "spreads": [spread({"tier": "x"})]}
    parts = [
        nodes("a1 b1 b2"),
        workload("fill", "b1 b1"),
        workload("blog", [at("a1", **mark(-9, seconds_left)), "b2"], **shared),
        workload("web", "a1 b1", **shared),
    ]
    assert nodes_of(choose(parts, 1).victims) == goes


def test_a_later_step_keeps_the_earlier_victims_first():
    places = ["n1", at("n2", **mark(-8, 10)), at("n2", **mark(-9, 10)), "n2", "n3", "n3"]
    victims = choose([nodes("n1 n2 n3"), workload("web", places)], 3).victims
    assert [victim.pod.name for victim in victims[:2]] == ["web-r1-2", "web-r1-1"]
    assert len(victims) == 3


def test_daemon_pods_do_not_keep_a_node_from_being_emptiest():
    daemons = b.controller("DaemonSet", "agent", None, {"app": "agent"}, b.pod_spec())
    agents = [b.pod(f"agent-{index}", "n3", owner=daemons) for index in range(5)]
    parts = [nodes("n1 n2 n3"), agents, workload("web", "n1 n1 n2 n2 n3")]
    assert nodes_of(choose(parts, 4).victims) == "n3"


def test_weights_replace_a_soft_spread_on_their_key():
    weights = {"kube-ebb.io/spread-weights": f'{{"{b.ZONE}": {{"a": 3, "b": 1}}}}'}
    rules = {"spreads": [spread("web", hard=False)], "annotations": weights}
    web = workload("web", ["a1"] * 4 + ["b1"] * 4, **rules)
    assert nodes_of(choose([nodes("a1 b1"), web], 4).victims) == "a1 b1 b1 b1"


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"k": {"a": -1}}', '{"k": {"a": 0}}', '{"k": 3}', '{"typo": {"a": 1}}']
)
def test_bad_weights_are_ignored_with_a_warning(text):
    web = workload("web", "n1 n1 n2 n2 n3", annotations={"kube-ebb.io/spread-weights": text})
    choice = choose([nodes("n1 n2 n3"), web], 4)
    assert (nodes_of(choice.victims), codes(choice.warnings)) == ("n3", ["bad-spread-weights"])


def test_stock_takes_whole_crowded_nodes_and_ignores_ebbs_costs():
    places = [at("a1", **mark(-5, 10)), "a2", "b1", "b1", "b1"]
    chooser = b.chooser(b.cluster(nodes("a1 a2 b1"), workload("web", places)))
    assert nodes_of(chooser.stock_victims(2)) == "b1 b1 b1"


def test_workloads_that_shrink_together_leave_each_other_a_way_to_balance():
    shared = {"labels": {"tier": "x"}, "spreads": [spread({"tier": "x"})]}
    blog = workload("blog", ["a1"] * 6 + ["b1"] * 6 + ["c1"] * 2, **shared)
    blog[0]["spec"]["replicas"] = 3
    web = workload("web", ["a1"] * 2 + ["b1"] * 2 + ["c1"] * 6, **shared)
    state = b.cluster(nodes("a1 b1 c1"), blog, web)
    replica_set = state.owner_of(state.pods["default/web-r1-0"])
    neighbours = spread_neighbours(state, replica_set)

    def breaches_after_both(foreseen):
        first = {
            victim.pod.key for victim in b.chooser(state, reserved=foreseen).victims(6).victims
        }
        return codes(b.chooser(state, "blog", reserved=first).victims(3).warnings)

    foreseen = b.chooser_factory()._foreseen(state, replica_set, neighbours, b.NOW, set())
    assert (breaches_after_both(set()), breaches_after_both(foreseen)) == (["over-max-skew"], [])


def test_scaling_to_zero_warns_of_the_pods_that_it_strands():
    choice = choose(
        [nodes("n1"), workload("web", "n1 n1"), workload("front", "n1", near=[b.term("web")])], 0
    )
    assert [codes(victim.reasons) for victim in choice.victims] == [["scaled-to-zero"]] * 2
    assert codes(choice.warnings) == ["affinity-unmet"]
