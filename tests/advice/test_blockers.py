"""What keeps the nodes, and what lifting it saves."""

import pytest
from typer.main import get_command

from ebb.advice.blockers.ranking import rank_blockers
from ebb.advice.blockers.trials import Trials
from ebb.advice.savings import first_round, savings_after
from ebb.cli.main import app
from ebb.errors import InputError
from ebb.moves.consolidation.options import PlanOptions
from harness import builders as b
from harness.cases.blocked import DO_NOT_DISRUPT, annotated, blocked_cluster
from harness.views import view

COMMANDS = get_command(app)
ROOMY = [b.node("n0", cpu="64"), b.workload("anchor", "n0", nodeSelector={b.HOST: "n0"})]


def pinned(name, places, **rules):
    return annotated(b.workload(name, places, **rules), DO_NOT_DISRUPT)


# Alone, `wide` frees n1. It shares n2 with `debug`, and `gpu` has the dearest node to itself.
MIXED = [
    ROOMY,
    b.nodes("n1 n2"),
    b.node("n3", cpu="16"),
    pinned("wide", "n1 n2"),
    b.pod("debug", "n2"),
    pinned("gpu", "n3"),
]


def removed(result):
    return [removal["node"] for removal in result["remove"]]


def steps(result):
    return [
        ([each["workload"].rpartition("/")[2] for each in step["blockers"]], step["frees"])
        for step in result["steps"]
    ]


def test_blockers_are_ranked_by_what_a_plan_saves_without_them(ebb):
    result = ebb(MIXED, "plan", "-ojson")
    assert steps(result) == [(["gpu"], ["n3"]), (["wide"], ["n1"]), (["debug"], ["n2"])]
    # 730 hours of 16 and of 4 cpus at 0.032, and of 16 GiB at 0.004.
    assert [step["saving"]["amount"] for step in result["steps"]] == [420.48, 140.16, 140.16]
    assert [each["alone"]["amount"] for each in result["blockers"][:3]] == [420.48, 140.16, 0]


def test_blockers_that_free_nothing_alone_are_one_step(ebb):
    parts = [ROOMY, b.node("n1"), pinned("one", "n1"), pinned("two", "n1")]
    assert steps(ebb(parts, "plan", "-ojson")) == [(["one", "two"], ["n1"])]


def test_a_blocker_is_worth_nothing_where_there_is_no_room(ebb):
    parts = [b.nodes("n1 n2 n3"), pinned("web", "n1 n2 n3", cpu="3")]
    assert ebb(parts, "plan", "-ojson")["steps"] == []
    assert "No fix that ebb can try frees them" in ebb(parts, "plan")


def test_a_node_that_goes_in_place_of_a_cheaper_one_saves_the_difference(ebb):
    parts = [b.node("n1"), b.node("n2", cpu="16"), pinned("web", "n2")]
    [step] = ebb(parts, "plan", "-ojson")["steps"]
    assert (step["frees"], step["insteadOf"], step["saving"]["amount"]) == (["n2"], ["n1"], 280.32)


def test_a_rule_behind_a_blocker_joins_its_step(ebb):
    parts = [b.nodes("n1 n2"), pinned("web", "n1 n2", apart=[b.term("web")])]
    [step] = ebb(parts, "plan", "-ojson")["steps"]
    assert [each["cause"] for each in step["blockers"]] == ["opted-out", "pod-anti-affinity"]
    assert len(removed(ebb(parts, "plan", "--waive=web", "-ojson"))) == 1


@pytest.mark.parametrize(
    ("words", "nodes"),
    [
        ("opted-out", "n1 n3"),
        ("unowned-pod", ""),
        ("wide,pod/debug", "n1 n2"),
        ("default/gpu", "n3"),
        ("deploy/gpu", "n3"),
        ("Deployment/default/gpu", "n3"),
    ],
)
def test_a_waiver_shows_the_what_if(ebb, words, nodes):
    result = ebb(MIXED, "plan", "--waive", words, "-ojson")
    assert removed(result) == result["waived"]["frees"] == nodes.split()
    assert result["warnings"][0]["code"] == "waived"


def test_a_waiver_that_lifts_nothing_says_so(ebb):
    result = ebb(MIXED, "plan", "--waive=system-pod", "-ojson")
    assert (removed(result), result["warnings"][0]["code"]) == ([], "option-does-nothing")


@pytest.mark.parametrize(
    ("word", "says"),
    [
        ("opted-ot", "Did you mean opted-out"),
        ("control-plane", "cannot be waived"),
        ("deploy/absent", "there is no workload"),
        ("gpu", "could be Deployment/default/gpu, Deployment/other/gpu"),
    ],
)
def test_a_bad_waiver(ebb, word, says):
    with pytest.raises(InputError, match=says):
        ebb([MIXED, b.workload("gpu", "n0", ns="other")], "plan", "--waive", word)


def test_only_plan_takes_a_waiver():
    commands = COMMANDS.commands.items()
    assert [name for name, each in commands if any("--waive" in p.opts for p in each.params)] == [
        "plan"
    ]


@pytest.mark.parametrize("max_trials", [0, 2])
def test_the_work_is_bounded_and_a_plan_confirms_the_further_steps(monkeypatch, max_trials):
    cluster, options = b.cluster(blocked_cluster(24)), PlanOptions()
    start = savings_after(first_round(view(cluster), options, effort=0))
    calls, replan = [], Trials.replan
    monkeypatch.setattr(Trials, "replan", lambda *given: calls.append(1) or replan(*given))
    ranking = rank_blockers(start, options, max_trials=max_trials)
    assert (len(calls), ranking.steps[-1].has_own_plan) == (max_trials, False)
    assert first_round(view(cluster), options, effort=0).plan == start.plan
    trials = Trials(start, options)
    trials.fixes = ranking.fixes
    proof = trials.replan({key for step in ranking.steps for key in step.keys})
    promised = start.hourly + sum(step.gain.saving for step in ranking.steps)
    assert proof.hourly >= promised - 1e-6


def test_the_default_output_fits_one_screen(ebb, monkeypatch):
    monkeypatch.setattr("ebb.advice.blockers.ranking._MAX_TRIALS", 0)
    long = "long-" * 12
    parts = [
        ROOMY,
        [b.node(f"n{index}{long * 3}") for index in range(1, 40)],
        [pinned(f"{long}{index}", f"n{index}{long * 3}", ns=long) for index in range(1, 30)],
        [b.workload(f"idle-{index}", "n0", spreads=[b.spread("typo")]) for index in range(30)],
        b.workload("huge", [b.at(None)], cpu="640"),
    ]
    for command in ("plan", "check"):
        lines = ebb(parts, command, "-A").splitlines()
        assert 20 < len(lines) <= 40
        assert max(map(len, lines)) <= 100
        wide = ebb(parts, command, "-A", "-owide")
        assert all(f"Deployment/{long}/{long}{index}" in wide for index in range(1, 30))


def test_the_report_leads_with_the_ranking(ebb, tmp_path):
    ebb(MIXED, "plan", "--html", tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text()
    marks = ["Fixing 3 blockers", "{name: gpu,", "{name: wide,", 'id="nodes"']
    assert sorted(marks, key=page.index) == marks


def test_a_node_that_is_already_going_is_not_said_to_stay(ebb):
    going = b.node("n2", taints=[b.taint("karpenter.sh/disrupted")])
    assert "a month) is going:" in ebb([ROOMY, going], "plan")
    said = ebb([b.nodes("n0 n1"), b.workload("web", "n0 n1", cpu="3"), going], "plan")
    assert "1 other node is already going" in said
    assert ("2 nodes stay" in said, "already-going" in said) == (True, False)
