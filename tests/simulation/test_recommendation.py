"""Which settings are tried, which is chosen, and how it is configured."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from ebb.autoscalers.rules import Consolidation
from ebb.cli.commands.simulate.recommendation_report import summary
from ebb.inputs.files.config import load_config
from ebb.model.settings import NodeAutoscaler
from ebb.simulation.recommendation.frontier import Frontier, Point
from ebb.simulation.recommendation.settings import autoscaler_settings, helm_values
from ebb.simulation.recommendation.trials import trials
from ebb.simulation.run import Figures, RunResult
from ebb.simulation.setup import Setup, Trial
from harness import builders as b
from harness.views import view

EMPTY, UNDERUSED, POSSIBLE = Consolidation
VALUES_ON = Path(__file__).parents[2] / "charts" / "ebb" / "values-on.yaml"
NOTHING = Figures(*[0] * len(Figures._fields))


def frontier(*rows):
    """An eviction weighs a tenth, where the cheapest costs 100."""
    pod_hours = 1000 * Setup().loops.payback_seconds / 3600
    points = []
    for policy, cost, evictions in rows:
        run = RunResult(NOTHING._replace(cost=cost, evictions=evictions), None, [], pod_hours)
        points.append(Point(Trial(policy, Setup()), [run]))
    return Frontier(points), points


@pytest.mark.parametrize(
    ("rows", "chosen"),
    [
        pytest.param([("stock", 100, 900), ("ebb", 103, 40), ("ebb", 112, 0)], 1, id="calm"),
        pytest.param([("stock", 100, 900), ("ebb", 103, 40), ("ebb", 104, 0)], 2, id="calmer"),
        pytest.param([("stock", 100, 90), ("ebb", 110, 40)], 0, id="too dear"),
        pytest.param([("stock", 101, 0), ("ebb", 100, 0)], 0, id="within the model's error"),
        pytest.param([("stock", 150, 0), ("stock", 100, 5), ("ebb", 100, 5)], 1, id="tuned stock"),
        pytest.param([("stock", 150, 0), ("ebb", 104, 0), ("ebb", 100, 0)], 2, id="the cheaper"),
    ],
)
def test_the_cheapest_is_chosen_once_evictions_have_their_price(rows, chosen):
    found, points = frontier(*rows)
    assert found.chosen is points[chosen]


def test_a_setting_is_beaten_only_by_one_that_is_no_worse_in_both():
    found, points = frontier(("a", 100, 9), ("b", 100, 9), ("c", 101, 9), ("d", 120, 0))
    assert list(map(found.is_beaten, points)) == [False, False, True, False]


@pytest.mark.parametrize(
    ("manager", "today", "modes"),
    [
        (NodeAutoscaler.KARPENTER, POSSIBLE, {EMPTY, POSSIBLE}),
        (NodeAutoscaler.AKS, UNDERUSED, {EMPTY, UNDERUSED}),
        (NodeAutoscaler.GKE, UNDERUSED, {UNDERUSED}),
        (NodeAutoscaler.UNKNOWN, EMPTY, {EMPTY, UNDERUSED, POSSIBLE}),
    ],
)
def test_only_what_the_autoscaler_can_be_set_to_is_tried(manager, today, modes):
    setup = Setup(today)
    found = trials(setup, manager)
    assert {trial.setup.consolidation for trial in found} == modes
    assert (found[0], found.count(found[0])) == (("stock", setup), 1)


def test_the_autoscaler_of_a_karpenter_cluster_is_not_its_fixed_group():
    cluster = b.cluster(b.nodes("n1 n2"), b.karpenter_node("k1"), b.node_pool())
    assert view(cluster).autoscalers.main() is NodeAutoscaler.KARPENTER


def test_the_helm_values_give_the_controller_each_trials_payback(tmp_path):
    ours = [
        trial
        for trial in trials(Setup(), NodeAutoscaler.KARPENTER)
        if trial[0] == "ebb-consolidate"
    ]
    assert len(ours) == 3
    for trial in ours:
        values, path = helm_values(trial), tmp_path / "config.yaml"
        path.write_text(json.dumps({"version": 1, **values.pop("config", {})}))
        assert load_config(path, trial.setup.schedulers).settings.loops == trial.setup.loops
        turned_on = "allWorkloads", "taintEbbingNodes", "evacuate", "land", "consolidate"
        assert values == dict.fromkeys(turned_on, True)
        assert values | {"dryRun": False} == yaml.safe_load(VALUES_ON.read_text())


@pytest.mark.parametrize(
    ("manager", "mode", "keys"),
    [
        (NodeAutoscaler.KARPENTER, EMPTY, ["nodePool"]),
        (NodeAutoscaler.AKS, EMPTY, ["aksProfile"]),
        (NodeAutoscaler.GKE, UNDERUSED, []),
        (NodeAutoscaler.UNKNOWN, EMPTY, ["nodePool", "clusterAutoscalerFlags"]),
        (NodeAutoscaler.UNKNOWN, UNDERUSED, ["clusterAutoscalerFlags"]),
    ],
)
def test_each_autoscaler_gets_its_own_settings(manager, mode, keys):
    assert list(autoscaler_settings(Setup(mode), manager)) == keys


@pytest.mark.parametrize("manager", [NodeAutoscaler.KARPENTER, NodeAutoscaler.GKE])
def test_a_long_removal_delay_needs_no_setting_of_ebbs(manager):
    values = helm_values(trials(Setup(removal_delay=2700), manager)[-1])
    assert values["consolidate"]
    assert "evictions" not in values.get("config", {})


@pytest.mark.parametrize(("cost", "is_explained"), [(110, True), (101, False), (90, False)])
def test_a_dearer_recommendation_says_why(cost, is_explained):
    found, _ = frontier(("stock", 100, 900), ("ebb", cost, 0))
    start = SimpleNamespace(setup=Setup(), autoscaler=NodeAutoscaler.UNKNOWN)
    said = summary(SimpleNamespace(start=start, why_partial=""), found)
    assert ("each priced as 3 hours of the average pod" in said) is is_explained
