"""The nodes that scale-downs leave alone, so that all others can be emptied."""

import pytest

from ebb.capacity.ebbing import next_ebbing
from ebb.inputs.decoding.node_state import ebbing_text
from ebb.model.node_state import EbbingSet
from ebb.model.settings import NodeSettings, Strategy
from harness import builders as b
from harness.views import view

KEEP = {"karpenter.sh/do-not-disrupt": "true"}


def scaled(name, places, least=1, **rules):
    return [b.workload(name, places, **rules), b.autoscaler(name, least)]


def ebbing(*parts, **settings):
    return next_ebbing(view(*parts, node_settings=NodeSettings(**settings)))


# n1 has the fewest pods, but it alone can keep both workloads.
MIXED = [b.nodes("n1 n2 n3"), scaled("web", "n1 n2 n2 n2"), scaled("api", "n1 n3 n3 n3")]


@pytest.mark.parametrize(
    ("parts", "anchors"),
    [
        pytest.param(MIXED, "n1", id="one node that holds both minimums"),
        pytest.param([MIXED, b.node("n1", unschedulable=True)], "n2 n3", id="never a cordoned one"),
        pytest.param([MIXED, b.node("n1", annotations=KEEP)], "", id="a pinned node serves"),
        pytest.param([MIXED, b.workload("fixed", "n2 n2 n3")], "n2 n3", id="static pods stay"),
        pytest.param(
            [b.nodes("a1 a2 b1 b2"), scaled("web", "a1 a1 a2 b1", 2, spreads=[b.spread("web")])],
            "a1 b1",
            id="a spread keeps pods in each zone",
        ),
        pytest.param([b.nodes("n1 n2"), b.workload("web", "n1 n2")], "", id="none without an HPA"),
    ],
)
def test_anchors(parts, anchors):
    assert " ".join(sorted(ebbing(parts).anchors)) == anchors


def test_all_other_nodes_ebb_and_another_strategy_has_no_anchors():
    assert list(ebbing(MIXED).nodes) == ["n2", "n3"]
    by_count = ebbing(MIXED, ranking=Strategy.FEWEST_PODS)
    assert (list(by_count.nodes), by_count.anchors) == (["n1", "n2"], {})


def test_a_scale_down_leaves_the_published_anchors():
    published = EbbingSet(anchors={"n1": 2, "n3": 1}, anchored=b.NOW)
    state = {**b.ebbing_state(), "data": {"ebbing": ebbing_text(published)}}
    assert b.cluster(state).ebbing == published
    parts = [b.nodes("n1 n2 n3"), scaled("web", "n1 n2 n2 n2 n3 n3")]
    assert b.nodes_of(b.choose(parts, 5).victims) == "n1"
    assert b.nodes_of(b.choose([parts, state], 2).victims) == "n2 n2 n2 n3"


@pytest.mark.parametrize(("age", "anchor"), [(60, "n3"), (3600, "n1")])
def test_they_are_chosen_again_only_when_old_and_never_at_rest(age, anchor):
    cluster = b.cluster(MIXED)
    cluster.put(EbbingSet(anchors={"n3": 1}, anchored=b.NOW - age))
    cluster.put(after := next_ebbing(view(cluster)))
    assert list(after.anchors) == [anchor]
    assert next_ebbing(view(cluster, now=b.NOW + 10**6)) == after
