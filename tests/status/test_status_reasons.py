"""The codes of the warnings of `ebb status`, and of what holds an ebbing node."""

import pytest

from ebb.controller.telemetry.record import Record, ReplicaRecord
from ebb.model.settings import Settings
from ebb.status.diagnosis import diagnose
from ebb.status.install import Install
from ebb.status.probe import ProbeAnswer
from harness import builders as b

LEADER = "host_1"


def record(**fields):
    return Record(replicas={LEADER: ReplicaRecord("1", "admission", (), heard=b.NOW, **fields)})


def status(parts=(), **changes):
    web = b.workload("web", "b1", annotations=b.ENABLED)
    healthy = {
        "deployment": None,
        "webhook": {"webhooks": []},
        "lease": {"spec": {}},
        "record": record(),
        "leader": LEADER,
        "answer": ProbeAnswer(LEADER, True, ()),
        "events": [],
        "cluster": b.cluster(b.nodes("a1 b1"), web, *parts),
    }
    return diagnose(Install("kube-system", **healthy | changes), b.NOW, Settings())


WARNINGS = {
    "healthy": ({}, []),
    "between leaders": ({"leader": None}, ["no-leader"]),
    "the pause switch is set": (
        {
            "parts": [b.namespace("kube-system", annotations={"kube-ebb.io/paused": "true"})],
            "pause_namespaces": {"kube-system"},
        },
        ["paused"],
    ),
    "another writer of costs has won": ({"record": record(yielded=2)}, ["yielded"]),
    "an older ebb that cannot be asked": (
        {"record": None, "answer": None, "why_not_probed": "it cannot be asked"},
        ["flags-unknown"],
    ),
    "an opt-in that is not true or false": (
        {"parts": b.workload("typo", "a1", annotations={"kube-ebb.io/enabled": "yes"})},
        ["opt-in-does-nothing"],
    ),
}


@pytest.mark.parametrize(("changes", "codes"), WARNINGS.values(), ids=WARNINGS)
def test_the_warnings(changes, codes):
    assert b.codes(status(**changes).warnings) == codes


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        pytest.param(b.job("a1"), "job-running", id="a Job"),
        pytest.param(b.stateful_set("a1"), "not-steered", id="a StatefulSet"),
    ],
)
def test_what_holds_an_ebbing_node(parts, code):
    [node] = status([b.ebbing_state("a1"), parts]).ebbing
    assert b.codes(node.holds) == [code]


@pytest.mark.parametrize(
    ("leader", "has_annotation", "warns"),
    [
        pytest.param(LEADER, True, False, id="a leader ends the move"),
        pytest.param(None, True, True, id="nobody ends the move"),
        pytest.param(LEADER, False, True, id="its annotation is lost"),
    ],
)
def test_a_detached_pod_is_named_if_nobody_will_end_its_move(leader, has_annotation, warns):
    top, replica_set, detached = b.detach(b.workload("api", "a1"), "api-r1-0")
    if not has_annotation:
        del detached["metadata"]["annotations"]
    warnings = status([top, replica_set, detached], leader=leader).warnings
    named = [name for each in warnings if each.code == "lent-pod" for name in each.objects]
    assert named == (["Pod/default/api-r1-0"] if warns else [])
