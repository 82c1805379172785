"""Whose order a change to one workload can alter."""

from ebb.steering.related_workloads import related_shapes
from harness import builders as b


def test_only_workloads_that_share_a_rule_are_related():
    state = b.cluster(
        b.workload("web", "n1", labels={"tier": "x"}),
        b.workload("blog", "n1", labels={"tier": "x"}, spreads=[b.spread({"tier": "x"})]),
        b.workload("far", "n1", ns="other", near=[b.term("web", namespaces=["default"])]),
        b.workload("stranger", "n1", spreads=[b.spread("stranger")]),
    )
    related = related_shapes(state, state.pods["default/web-r1-0"].shape)
    assert {shape.labels["app"] for shape in related} == {"web", "blog", "far"}
