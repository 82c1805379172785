import pytest

from ebb.advice.check.findings import check
from harness import builders as b
from harness.builders import at, nodes, spread, term, workload
from harness.views import view

NODES = nodes("a1 a2 a3 b1 c1")
BALANCED = "a1 a2 a3 b1 b1 b1 c1 c1 c1"


def findings(*parts, namespace=None):
    return check(view(NODES, *parts), namespace, b.chooser_factory())


def web(places="a1", **rules):
    return workload("web", places, **rules)


def hpa(minimum):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": minimum}
    return b.thing("autoscaling/v2", "HorizontalPodAutoscaler", "web", "default", spec=spec)


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        ([web("a1 b1 c1", spreads=[spread("web")])], ""),
        ([web("a1 a2", spreads=[spread("web")])], "error spread-broken"),
        ([web(["a1", at("a2", terminating=True)], spreads=[spread("web")])], ""),
        ([web("a1 a2", spreads=[spread("web", hard=False)])], "warning soft-spread-broken"),
        ([web(near=[term("db")]), workload("db", "a2")], "error affinity-broken"),
        ([web(near=[term("db", b.ZONE)]), workload("db", "a2")], ""),
        ([web(near=[term("web")])], ""),
        ([web("a1 a1", apart=[term("web")])], "error anti-affinity-broken"),
        ([web(nodeSelector={b.ZONE: "b"})], "error node-affinity-broken"),
        ([web("a1 a1", rather_apart=[(1, term("web"))])], "info preference-unmet"),
    ],
)
def test_what_is_broken_now(parts, want):
    assert " ".join(f"{finding.severity} {finding.code}" for finding in findings(parts)) == want


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ({"spreads": [spread("wbe")]}, "selects app=wbe, which matches no pod"),
        ({"spreads": [spread(None)]}, "has no labelSelector"),
        ({"spreads": [spread({})]}, "has an empty labelSelector"),
        ({"spreads": [spread("db")]}, "does not match its own pods"),
        ({"spreads": [spread("web", "zone", hard=False)]}, "a label that no node has"),
        ({"spreads": [spread("web")], "nodeSelector": {b.ZONE: "a"}}, "only one domain"),
        ({"apart": [term("wbe")]}, "anti-affinity selects app=wbe, which matches no pod"),
        ({"apart": [term("web", "host")]}, "a label that no node has"),
    ],
)
def test_rules_that_do_nothing(rules, says):
    [finding] = findings(web(**rules), workload("db", "a1"))
    assert (finding.code, says in finding.message) == ("rule-does-nothing", True)


def test_a_stock_scale_down_that_breaks_a_rule():
    even = web(BALANCED, spreads=[spread("web")])
    [halved], [to_minimum] = findings(even), findings(even, hpa(3))
    assert (halved.code, halved.preventable) == ("scale-down-breaks-rule", True)
    assert ("9 to 4 (half)" in halved.message, "9 to 3 (its HPA" in to_minimum.message) == (
        True,
        True,
    )
    assert findings(even, hpa(8)) == []


def test_a_scale_down_that_nobody_can_make_safe():
    [finding] = findings(web("a1 a2"), workload("front", "a1 a2", near=[term("web")]))
    assert (str(finding.workload), finding.preventable) == ("Deployment/default/web", False)


def test_a_pod_pins_a_node_only_if_the_node_could_otherwise_go():
    pinned = at("a1", annotations={"karpenter.sh/do-not-disrupt": "true"})
    [finding] = findings(web([pinned]))
    assert (finding.code, finding.objects) == ("pins-node", ("Node/a1", "Pod/default/web-r1-0"))
    assert findings(web([pinned], nodeSelector={b.HOST: "a1"})) == []
    assert findings(web([pinned]), namespace="other") == []


def test_a_manifest_without_pods_is_checked_for_idle_rules():
    sound = b.deployment("web", 3, spreads=[spread("web")], apart=[term("web")])
    [finding] = findings(sound, b.deployment("api", 3, spreads=[spread("aip")]))
    assert (finding.workload.name, finding.code) == ("api", "rule-does-nothing")


def test_a_workload_is_one_note_that_names_what_else_keeps_its_nodes():
    pinned = [at(node, annotations={b.SAFE: "false"}) for node in ("a1", "a1", "a2")]
    parts = web(pinned), b.pod("debug", "a2", ns="other")
    [finding] = findings(*parts, namespace="default")
    assert finding.message.startswith(
        "it keeps 2 nodes: no other pod blocks a1; "
        "a2 would still be kept by Pod/other/debug (unowned-pod)"
    )
    assert len(findings(*parts)) == 2
