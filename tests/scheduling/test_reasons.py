"""The codes with which `ebb fit` refuses a node, or doubts it."""

import pytest

from harness import builders as b
from harness.commands import answer_for, codes_in

DISK = {"name": "data", "gcePersistentDisk": {"pdName": "data"}}


def beside_a_pod_on_n1(**spec):
    return [b.pod("first", "n1", spec=b.pod_spec(**spec)), b.workload("web", [], **spec)]


CASES = {
    "a node has all the pods that it allows": (
        [b.node("n1", room={"pods": "1"}), b.node("n2"), beside_a_pod_on_n1()],
        ["no too-many-pods", "fits"],
    ),
    "a claim for one pod is taken, on every node": (
        [
            b.nodes("n1 n2"),
            b.bound_claim("data", mode="ReadWriteOncePod"),
            beside_a_pod_on_n1(volumes=[b.mount("data")]),
        ],
        ["no volume-in-use", "no volume-in-use"],
    ),
    "an inline disk is taken, on its node": (
        [b.nodes("n1 n2"), beside_a_pod_on_n1(volumes=[DISK])],
        ["no volume-in-use", "fits"],
    ),
    "a RuntimeClass may add to a template": (
        [b.node("n1"), b.workload("web", [], runtimeClassName="gvisor")],
        ["unknown runtime-class"],
    ),
}


@pytest.mark.parametrize(("parts", "verdicts"), CASES.values(), ids=CASES)
def test_the_verdict_of_each_node_on_one_more_pod(parts, verdicts):
    nodes = answer_for(parts, "fit", "deploy/web")[1]["nodes"]
    assert [" ".join([node["verdict"], *codes_in(node["reasons"])]) for node in nodes] == verdicts
