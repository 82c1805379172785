import json

from harness import builders as b
from harness.commands import run_ebb

SCENARIO = {
    "version": 1,
    "zones": ["a"],
    "nodePool": "general",
    "nodeTypes": [{"name": "small", "price": 1, "allocatable": {"cpu": 4, "memory": "16Gi"}}],
    "workloads": [
        {"name": "web", "count": 3, "peak": [20, 30], "sizes": [{"cpu": "500m", "memory": "1Gi"}]},
        {
            "name": "tool",
            "count": 8,
            "pattern": "static",
            "peak": [1, 1],
            "sizes": [{"cpu": "100m", "memory": "64Mi"}],
        },
    ],
}
BRIEF = "simulate", "--recommend", "--step=30m", "--warm-up=0", "--jobs=1"


def test_it_recommends_ebb_and_says_how_to_set_it_up(tmp_path):
    (path := tmp_path / "s.yaml").write_text(json.dumps(SCENARIO))
    result = json.loads(run_ebb(*BRIEF, "--scenario", path, "-ojson").stdout)
    advice = result["recommendation"]
    assert (advice["policy"][:4], advice["consolidate"]) == ("ebb-", "when-empty")
    assert advice["helmValues"]["taintEbbingNodes"] is True
    disruption = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "10m"}
    assert advice["autoscaler"] == {"nodePool": {"spec": {"disruption": disruption}}}
    [chosen] = (point for point in result["frontier"] if point["recommended"])
    assert chosen["evictions"]["mean"] < result["policies"][0]["evictions"]["mean"]
    saved = result["policies"][0]["monthlyCost"]["amount"] - chosen["monthlyCost"]["amount"]
    assert result["monthlySaving"]["source"] == "scenario"
    assert abs(result["monthlySaving"]["amount"] - saved) < 0.02


def test_it_says_so_where_ebb_saves_nothing():
    full = b.as_list(b.nodes("n1 n2"), b.workload("web", "n1 n2", cpu="3"))
    said = run_ebb(*BRIEF, "--duration=2h", "-f-", stdin=json.dumps(full).encode()).stdout
    assert "ebb saves nothing here" in said
    assert "\n# " not in said


def test_it_takes_no_policy():
    refused = run_ebb(*BRIEF, "--scenario=daily", "--policy=ebb")
    assert (refused.returncode, "takes no --policy" in refused.stderr) == (2, True)
