"""A plan's one total, and what each fix adds to it."""

import json
import re

import pytest

from harness import builders as b
from harness.cases.blocked import DO_NOT_DISRUPT, annotated
from harness.cases.company import company, node_types

A_NODE = 140.16
TYPE = "node.kubernetes.io/instance-type"
SIZES = {"small": (1, 1), "medium": (4, 4), "large": (16, 16)}
SHARING_A_PDB = [
    b.nodes("n0 n1 n2 n3"),
    b.workload("anchor", "n0", nodeSelector={b.HOST: "n0"}),
    b.workload("web", "n1 n2 n3"),
    b.budget("web", "web", 1),
]


@pytest.fixture
def prices(tmp_path):
    types = [
        {"name": name, "price": price, "allocatable": {"cpu": cpus, "memory": "16Gi"}}
        for name, (cpus, price) in SIZES.items()
    ]
    (path := tmp_path / "types.json").write_text(json.dumps({"version": 1, "nodeTypes": types}))
    return "--node-types", path


def sized(name, size):
    return b.karpenter_node(name, labels={TYPE: size}, cpu=str(SIZES[size][0]))


def names(entries):
    return [each["node"] for each in entries]


def test_nodes_that_only_wait_for_a_pdb_are_in_the_total_and_are_no_blocker(ebb):
    result = ebb(SHARING_A_PDB, "plan", "-ojson")
    assert (len(result["remove"]), len(result["later"]), result["steps"]) == (1, 2, [])
    assert result["totalSaving"]["amount"] == pytest.approx(3 * A_NODE)
    assert result["saving"]["amount"] == pytest.approx(A_NODE)
    assert "budget-shared" not in [each["cause"] for each in result["blockers"]]
    assert ebb(SHARING_A_PDB, "plan").splitlines()[:4] == [
        "The 4 nodes cost an estimated 561 USD a month now.",
        "With no workload changed, you could save an estimated 420 USD a month, or 75%.",
        "  140  1 of 4 nodes can go, moving 1 pod",
        "  280  2 more can go in later rounds, moving 2 pods",
    ]


@pytest.mark.parametrize(
    ("flags", "count"), [("--max-nodes=2", 2), ("--node=n1,n2", 2), ("--min-per-zone=3", 1)]
)
def test_later_rounds_keep_to_the_options(ebb, flags, count):
    result = ebb(SHARING_A_PDB, "plan", flags, "-ojson")
    assert len(result["remove"] + result["later"]) == count


def test_later_rounds_do_not_give_a_job_its_retries_back(ebb):
    result = ebb([SHARING_A_PDB, b.job("n1 n2 n3", backoffLimit=2)], "plan", "-ojson")
    assert len(result["remove"] + result["later"]) == 2


def test_a_fix_that_only_lets_a_node_be_replaced_has_its_saving(ebb, prices):
    parts = [
        b.node_pool(),
        sized("n1", "large"),
        annotated(b.workload("web", "n1"), DO_NOT_DISRUPT),
    ]
    result = ebb(parts, "plan", *prices, "-ojson")
    [step] = result["steps"]
    assert (result["totalSaving"]["amount"], step["saving"]["amount"]) == (0, 15 * 730)
    assert (step["frees"], step["replaces"]) == ([], ["n1"])


def test_a_fix_adds_only_what_a_replacement_has_not_saved(ebb, prices):
    """Unfixed, n1 shrinks. Fixed, its pod can join the other, and then that node may shrink."""
    parts = [
        [b.node_pool(), sized("n1", "large"), sized("n2", "medium")],
        b.workload("web", "n1", cpu="400m", apart=[b.term("api")]),
        annotated(b.workload("api", "n2", cpu="400m"), DO_NOT_DISRUPT),
    ]
    result = ebb(parts, "plan", *prices, "-ojson")
    assert result["totalSaving"]["amount"] == 15 * 730
    added = sum(step["saving"]["amount"] for step in result["steps"])
    causes = ",".join(each["cause"] for step in result["steps"] for each in step["blockers"])
    fixed = ebb(parts, "plan", *prices, "--waive", causes, "-ojson")
    assert fixed["totalSaving"]["amount"] == 15 * 730 + added < 20 * 730


def test_no_count_is_negative_where_one_dear_node_goes_in_place_of_two(ebb):
    parts = [b.nodes("n1 n2"), b.node("n3", cpu="32")]
    parts += b.workload("one", "n1", cpu="2"), b.workload("two", "n2", cpu="2")
    parts += annotated(b.workload("web", "n3 n3", cpu="2"), DO_NOT_DISRUPT)
    [step] = ebb(parts, "plan", "-ojson")["steps"]
    assert (step["frees"], step["insteadOf"]) == (["n3"], ["n1", "n2"])
    assert re.search(r"^1 +0 +\d", ebb(parts, "plan"), re.MULTILINE)


def test_each_node_is_counted_once_and_shows_its_type_pool_and_price(ebb, tmp_path):
    (path := tmp_path / "types.json").write_text(json.dumps(node_types()))
    result = ebb(company(41), "plan", "--node-types", path, "-ojson")
    removed = result["remove"] + result["later"]
    gone = [*names(removed), *(name for each in result["replace"] for name in each["nodes"])]
    assert all((result["later"], result["replace"], len(gone) == len(set(gone))))
    every = {each["node"]: each for each in result["remove"] + result["keep"]}
    listed = {each["name"]: each["price"] for each in node_types()["nodeTypes"]}
    for name, node in every.items():
        assert (node["price"], node["pool"]) == (listed[node["type"]], name.partition("-")[0])
    bought = sum(new["price"] for each in result["replace"] for new in each["add"])
    saved = sum(every[name]["price"] for name in gone) - bought
    assert result["totalSaving"]["amount"] == pytest.approx(730 * saved, abs=0.01)
    now = 730 * sum(node["price"] for node in every.values())
    assert result["currentMonthlyCost"]["amount"] == pytest.approx(now, abs=0.01)


def test_the_pages_of_plan_and_simulate_have_the_same_cost_and_map(ebb, tmp_path):
    (path := tmp_path / "types.json").write_text(json.dumps(node_types()))
    brief = "--jobs=1", "--seeds=1", "--warm-up=0", "--duration=1h", "--step=1h"
    pages = []
    for command in (["plan"], ["simulate", *brief]):
        ebb(company(20), *command, "--node-types", path, "--html", page := tmp_path / "page.html")
        marks = r'<p id="now">.*|<details class="tile.*|<span class="(?:name|about)">.*'
        pages.append(re.findall(marks, page.read_text().partition("<script")[0]))
    assert pages[0] == pages[1]
    assert len(pages[0]) == 1 + 3 * 20


def only(parts, keeps):
    return [part for part in parts if part["kind"] != "Pod" or keeps(part["metadata"]["namespace"])]


def exported(parts):
    for node in (part for part in parts if part["kind"] == "Node"):
        node["metadata"]["uid"] = node["metadata"]["name"]
    return parts


PARTIAL = {
    "only kube-system": only(company(12), lambda namespace: namespace == "kube-system"),
    "one namespace": exported(only(company(8), lambda namespace: namespace == "team-0")),
    "a namespace is missing": only(
        exported(b.flat(b.nodes("n1 n2"), [b.workload("web", "n1 n2", ns=each) for each in "abc"])),
        lambda namespace: namespace != "a",
    ),
}


@pytest.mark.parametrize("parts", PARTIAL.values(), ids=PARTIAL)
def test_a_part_of_a_cluster_gets_no_saving(ebb, tmp_path, parts):
    brief = "--jobs=1", "--seeds=1", "--warm-up=0", "--duration=1h", "--step=1h"
    for command, field in ((["plan"], "totalSaving"), (["simulate", *brief], "monthlySaving")):
        said = ebb(parts, *command, "--html", page := tmp_path / "page.html")
        for text in (said, page.read_text()):
            assert "the input is only a part of the cluster" in text
            assert not re.search("can go|could save|That saves", text)
        result = ebb(parts, *command, "-ojson")
        assert (result[field], result["warnings"][0]["code"]) == (None, "missing-input")


@pytest.mark.parametrize(("pdbs", "warns"), [([], True), (b.budget("web", "web", 1), False)])
def test_a_dry_drain_warns_as_a_plan_does_of_an_input_with_no_pdbs(ebb, pdbs, warns):
    parts = [b.nodes("n1 n2"), b.workload("web", "n1 n2"), pdbs]
    for command in (["plan"], ["drain", "n1", "--dry-run"]):
        assert ("the input has no disruption budgets" in ebb(parts, *command)) is warns


def frozen_pool(*windows):
    budgets = [{"nodes": "0", "schedule": when, "duration": length} for when, length in windows]
    nodes = [b.karpenter_node(name) for name in ("n1", "n2", "n3")]
    return [b.node_pool(budgets=budgets), nodes, b.workload("web", "n1 n2 n3")]


@pytest.mark.parametrize(
    ("windows", "until"),
    [
        ([("0 8 * * mon-fri", "10h")], "2027-01-04T18:00"),
        ([("0 8 * * *", "10h"), ("0 17 * * *", "4h")], "2027-01-04T21:00"),
        ([("0 0 * * mon-fri", "24h")], "2027-01-09T00:00"),
    ],
)
def test_a_freeze_that_ends_by_itself_delays_the_saving_and_is_no_blocker(ebb, windows, until):
    monday, saturday = (
        ebb(frozen_pool(*windows), "plan", f"--now={now}", "-ojson")
        for now in ("2027-01-04T10:00:00Z", "2027-01-09T03:00:00Z")
    )
    assert (len(monday["remove"]), len(monday["later"]), monday["steps"]) == (0, 2, [])
    assert (len(saturday["remove"]), len(saturday["replace"])) == (2, 1)
    assert monday["totalSaving"] == saturday["totalSaving"]
    [said] = (each["message"] for each in monday["warnings"] if each["code"] == "pool-frozen")
    assert until in said


@pytest.mark.parametrize(
    "windows",
    [[("@daily", "24h")], [("0 8 * * *", "12h"), ("0 20 * * *", "12h")], [("* * * * *", "1h")]],
)
def test_schedules_that_leave_no_gap_are_a_blocker(ebb, windows):
    result = ebb(frozen_pool(*windows), "plan", "-ojson")
    [step] = result["steps"]
    assert (result["totalSaving"]["amount"], step["blockers"][0]["cause"]) == (0, "pool-frozen")


def test_a_plan_counts_no_move_of_what_has_opted_out_of_ebb(ebb, prices):
    namespace = b.namespace("default", {"kube-ebb.io/enabled": "false"})
    parts = [b.node_pool(), sized("n1", "large"), sized("n2", "large"), b.workload("web", "n1 n2")]
    assert ebb(parts, "plan", *prices, "-ojson")["totalSaving"]["amount"] > 0
    result = ebb([namespace, parts], "plan", *prices, "-ojson")
    assert (result["totalSaving"]["amount"], result["steps"]) == (0, [])
    assert [(each["cause"], each["cure"]) for each in result["blockers"]] == [("opted-out", None)]


def test_a_pdb_that_also_selects_a_job_is_a_step_with_its_saving(ebb):
    job, pod = b.job("n0", "migrate")
    pod["metadata"]["labels"] = {"app": "web"}
    parts = [SHARING_A_PDB[:3], b.budget("web", "web", maxUnavailable=1), job, pod]
    result = ebb(parts, "plan", "-ojson")
    [step] = result["steps"]
    assert [each["cause"] for each in step["blockers"]] == ["budget-sync-failed"]
    assert (result["totalSaving"]["amount"], step["frees"]) == (0, ["n1", "n2", "n3"])


def test_a_move_that_fails_requests_is_warned_of_in_a_later_round_too(ebb):
    parts = frozen_pool(("0 8 * * *", "10h"))[:2]
    parts += [b.workload("web", "n1 n2 n3"), b.service("web")]
    result = ebb(parts, "plan", "--now=2027-01-04T10:00:00Z", "-ojson")
    assert result["remove"] == []
    assert "fails-requests" in [each["code"] for each in result["warnings"]]


@pytest.mark.parametrize(("busy", "is_doubted"), [(6, True), (10, False)])
def test_many_empty_nodes_may_mean_that_namespaces_are_missing(ebb, busy, is_doubted):
    nodes = [f"n{index}" for index in range(12)]
    parts = [b.nodes(" ".join(nodes)), b.workload("web", nodes[:busy])]
    assert ("nodes run no workload's pod" in str(ebb(parts, "plan", "-ojson"))) == is_doubted
