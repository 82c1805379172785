import random

import pytest
from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.ownership import opt_in
from ebb.model.refs import Ref
from ebb.model.spec.quantity import parse_milli
from ebb.model.spec.selectors import Requirement
from ebb.model.times import format_time, parse_time
from harness import builders as b
from harness.reference.tier_one import random_case


@pytest.mark.parametrize(
    ("text", "milli"),
    {
        "1": 1000,
        "1.": 1000,
        ".5": 500,
        "+250m": 250,
        "-1k": -(10**6),
        "1.5Gi": 1536 * 2**20 * 1000,
        "1E": 10**21,
        "1E3": 10**6,
        "12e-2": 120,
        "100n": 1,
        "1500u": 2,
    }.items(),
)
def test_quantities(text, milli):
    assert parse_milli(text) == milli


@pytest.mark.parametrize("text", ["", ".", "1K", "1ki", "1 Gi", "Gi", "1e", "1e999", "0x10", "1\n"])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_milli(text)


@pytest.mark.parametrize(
    ("operator", "values", "value", "holds"),
    [
        ("In", ("a",), None, False),
        ("NotIn", ("a",), None, True),
        ("NotIn", ("a",), "a", False),
        ("Exists", (), "", True),
        ("DoesNotExist", (), None, True),
        ("Gt", ("2",), "10", True),
        ("Gt", ("2",), "2", False),
        ("Lt", ("2",), "1.5", False),
        ("Lt", ("2",), None, False),
        ("Near", ("a",), "a", False),
    ],
)
def test_requirements(operator, values, value, holds):
    labels = {} if value is None else {"key": value}
    assert Requirement("key", operator, values).matches(labels) == holds


KEY = "kube-ebb.io/enabled"


@pytest.mark.parametrize(
    ("said", "want"),
    [
        ({}, None),
        ({"Deployment labels": "true"}, True),
        ({"Deployment annotations": "true"}, True),
        ({"Namespace labels": "true"}, True),
        ({"Namespace annotations": "true", "Deployment labels": "false"}, False),
        ({"Namespace labels": "false", "Deployment annotations": "true"}, False),
        ({"Deployment labels": "true", "Deployment annotations": "false"}, False),
        pytest.param({"ReplicaSet annotations": "true"}, None, id="a copy left on the ReplicaSet"),
    ],
)
def test_opt_in(said, want):
    manifests = {
        manifest["kind"]: manifest for manifest in [b.namespace("default"), *b.workload("web", [])]
    }
    for place, value in said.items():
        kind, section = place.split()
        manifests[kind]["metadata"].setdefault(section, {})[KEY] = value
    state = b.cluster(*manifests.values())
    assert opt_in(state, state.workloads[Ref("ReplicaSet", "default", "web-r1")]) is want


def test_pods_of_an_earlier_owner_of_the_same_name_are_not_its_own():
    manifests = b.workload("web", "n1 n1")
    manifests[-1]["metadata"]["ownerReferences"][0]["uid"] = "earlier"
    assert [pod.name for pod in b.chooser(b.cluster(manifests)).pods] == ["web-r1-0"]


@pytest.mark.parametrize("seed", range(20))
def test_an_index_that_followed_changes_answers_like_a_new_one(seed):
    rng = random.Random(seed)
    state = b.cluster(random_case(seed, "any")[0])
    for _ in range(12):
        b.chooser(state).full_order()
        pod, node = rng.choice(list(state.pods.values())), rng.choice(list(state.nodes.values()))
        change = rng.choice([{"node_name": node.name}, {"terminating": True}, {"phase": "Failed"}])
        state.put(replace(pod, **change))
        state.put(replace(node, labels={**node.labels, b.ZONE: rng.choice("abc")}))
    tables = (state.nodes, state.workloads, state.pods)
    fresh = Cluster(item for table in tables for item in table.values())
    orders = [
        [victim.pod for victim in b.chooser(cluster).full_order().victims]
        for cluster in (state, fresh)
    ]
    assert orders[0] == orders[1]


def test_removing_everything_leaves_the_indexes_empty():
    state = b.cluster(random_case(3, "any")[0])
    for kind in ("Pod", "Node", "ReplicaSet", "Deployment"):
        for ref in state.refs(kind):
            state.remove(ref)
    assert not any(
        list(index) for name, index in vars(state).items() if name not in ("version", "is_whole")
    )


@pytest.mark.parametrize(
    ("read", "written"),
    [
        ("2026-01-02T03:04:05.9+01:00", "2026-01-02T02:04:05Z"),
        ("0999-01-02T03:04:05Z", "0999-01-02T03:04:05Z"),
        ("0001-01-01T00:00:00+01:00", "0001-01-01T00:00:00Z"),
        ("9999-12-31T23:04:05-01:00", "9999-12-31T23:59:59Z"),
        ("9999-12-31T23:59:59.999999Z", "9999-12-31T23:59:59Z"),
    ],
)
def test_any_time_that_is_read_can_be_written(read, written):
    assert format_time(parse_time(read)) == written
