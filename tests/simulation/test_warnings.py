"""What a simulation of the user's own cluster says that it cannot play."""

import pytest

from harness import builders as b
from harness.commands import answer_for, codes_in

WEB = [b.nodes("n1 n2"), b.workload("web", "n1 n2"), b.autoscaler("web", 2, 4)]
BRIEF = "--jobs=1", "--seeds=1", "--duration=2h", "--step=1h", "--warm-up=0"
CASES = {
    "an HPA whose target is missing": (
        b.autoscaler("gone", 1),
        ("not-simulated", ["Deployment/default/gone"]),
    ),
    "an HPA with no maximum": (
        [b.workload("api", "n1"), b.autoscaler("api", 1, None)],
        ("no-maximum", ["HorizontalPodAutoscaler/default/api"]),
    ),
    "a StatefulSet with no PDB": (b.stateful_set("n1"), ("stateful", ["StatefulSet/default/db"])),
    "a server with no probe": (b.service("web"), ("fails-requests", ["Deployment/default/web"])),
    "a pod that is larger than any node": (
        b.workload("huge", [b.at(None)], cpu="64"),
        ("unplaceable-pods", ["ReplicaSet/default/huge-r1"]),
    ),
}


@pytest.mark.parametrize(("parts", "warning"), CASES.values(), ids=CASES)
def test_a_warning_names_what_is_not_played(parts, warning):
    warnings = answer_for([WEB, parts], "simulate", *BRIEF)[1]["warnings"]
    assert warning in [(each["code"], each["objects"]) for each in warnings]


def test_an_ordinary_cluster_gets_none_of_these_warnings():
    codes = codes_in(answer_for(WEB, "simulate", *BRIEF)[1]["warnings"])
    assert {code for _, (code, _) in CASES.values()}.isdisjoint(codes)
