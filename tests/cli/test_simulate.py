import json
import os
import pty
import subprocess

import pytest
import yaml

from ebb.cli.main import app
from ebb.errors import InputError
from harness import builders as b
from harness.cases.scenarios import SCENARIO, SMALL
from harness.commands import EBB, environment, run_ebb

BRIEF = "--step=2h", "--warm-up=0"
WEB = [b.nodes("n1 n2 n3"), b.workload("web", "n1 n1 n2 n2 n3"), b.workload("fixed", "n1 n2")]


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


def test_a_seed_gives_one_result_however_it_is_run(saved):
    command = "simulate", "--scenario", saved("s.yaml", SCENARIO), *BRIEF, "--policy=all", "-ojson"
    alone = run_ebb(*command, "--seeds=2", "--jobs=1", PYTHONHASHSEED=1)
    parallel = run_ebb(*command, "--seeds=2", "--jobs=2", PYTHONHASHSEED=2)
    assert (parallel.stdout, parallel.stderr) == (alone.stdout, "")
    result = json.loads(alone.stdout)
    hours = result["policies"][0]["nodeHours"]
    assert result["lowerBound"]["nodeHours"]["min"] <= hours["min"] < hours["mean"] < hours["max"]
    assert (len(result["policies"]), result["seeds"]) == (15, [0, 1])


def test_a_history_is_played_on_the_users_cluster(saved):
    history = "time;web\n31.01.2026 22:00;5,0\n31.01.2026 23:00;4,0\n01.02.2026 01:55;4,0\n"
    files = "-f", saved("c.json", b.as_list(WEB)), "--history", saved("h.csv", history)
    done = run_ebb("simulate", *files, "--policy=ebb", "--jobs=2", "--removal-delay=1h", "-oyaml")
    result = yaml.safe_load(done.stdout)
    hours = {policy["policy"]: policy["nodeHours"]["mean"] for policy in result["policies"]}
    assert (hours, result["durationSeconds"]) == ({"stock": 12, "ebb": 10}, 4 * 3600)
    assert result["verdict"]["gains"][0] == "17% fewer node-hours"


def test_it_says_when_ebb_would_gain_nothing(saved):
    full = b.as_list(b.nodes("n1 n2"), b.workload("web", "n1 n2", cpu="3"))
    done = run_ebb("simulate", "-f", saved("c.json", full), *BRIEF, "--jobs=1")
    assert done.stdout.startswith("The 2 nodes cost an estimated 280 USD a month now.\n")
    assert "the modelled bill is 280, which is the same within the model's error" in done.stdout
    assert "Prices are estimates by size" in done.stdout
    assert "ebb would gain nothing here." in done.stdout
    assert "may be missing: see the warnings" in " ".join(done.stdout.split())
    assert (done.returncode, "nothing scales" in done.stderr) == (0, True)


def test_by_default_it_sets_ebbs_best_against_today_in_money_a_month(saved):
    kind = {"name": "m", "price": 1, "allocatable": {"cpu": 4, "memory": "16Gi"}}
    types = saved("t.yaml", {"version": 1, "currency": "EUR", "nodeTypes": [kind]})
    # Too full for the autoscaler's threshold, though one node holds all the pods.
    loose = b.as_list(b.nodes("n1 n2 n3"), b.workload("web", "n1 n2 n3", cpu="1"))
    today = "--consolidate=when-underused", "--threshold=10%", "--step=2h", "--seeds=1", "--jobs=1"
    command = "simulate", "-f", saved("c.json", loose), "--node-types", types, *today
    result = json.loads(run_ebb(*command, "-ojson").stdout)
    stock, *_, best = result["policies"]
    assert (stock["consolidate"], stock["monthlyCost"]["amount"]) == ("when-underused", 3 * 730)
    assert (best["policy"], best["consolidate"]) == ("ebb-consolidate", "when-empty")
    saving = {"amount": 2 * 730, "currency": "EUR", "period": "month", "source": "node-types"}
    assert result["monthlySaving"] == saving
    assert result["currentMonthlyCost"] == saving | {"amount": 3 * 730}
    assert run_ebb(*command).stdout.splitlines()[:3] == [
        "The 3 nodes cost 2,190 EUR a month now.",
        "Without ebb, the modelled bill is 2,190 EUR a month.",
        "With ebb, the modelled bill is 730. That saves 1,460 EUR a month, or 67%.",
    ]


def test_a_report_never_overwrites_an_input(saved):
    path = str(saved("c.json", b.as_list(WEB)))
    with pytest.raises(InputError, match="is not a report"):
        app(["plan", "-f", path, "--html", path], standalone_mode=False)


def test_a_duration_beyond_the_history_is_warned_of(saved):
    history = saved("h.csv", "time,web\n2026-01-31 22:00,5\n2026-01-31 23:00,4\n")
    files = "-f", saved("c.json", b.as_list(WEB)), "--history", history
    done = run_ebb("simulate", *files, "--policy=ebb", "--duration=3h", "--jobs=1", "-ojson")
    assert json.loads(done.stdout)["verdict"]["doubts"] == ["history-too-short"]


def test_a_terminal_gets_a_progress_bar_and_the_workers_end_with_the_command():
    ours, theirs = pty.openpty()
    command = [*EBB, "simulate", "--scenario=daily", "--duration=90d", "--jobs=2"]
    env = environment(TERM="xterm")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        try:
            drawn = b""
            while b"Simulating" not in drawn:
                drawn += os.read(ours, 4096)
        finally:
            process.kill()
        # The workers hold the pipe too, so it ends only when they have.
        assert process.communicate(timeout=60)[0] == b""
    os.close(ours)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scenario=dayly", "Did you mean daily?"),
        ("--scenario=daily --policy=ebb-tant", "Did you mean ebb-taint?"),
        ("--scenario=daily --duration=3", "--duration takes a span such as"),
        ("--scenario=daily --history=h.csv", "takes no -f, --history"),
        ("--scenario=daily --prometheus-tenant=a", "go with --prometheus URL"),
        ("--scenario=daily --threshold=40%", "goes with --consolidate when-underused"),
        ("--scenario=daily --step=2d", "--step is longer"),
        ("--scenario=daily --html=nowhere/r.html", "there is no folder nowhere"),
    ],
)
def test_bad_usage(flags, message):
    with pytest.raises(InputError, match=message):
        app(["simulate", *flags.split()], standalone_mode=False)


def test_plan_says_what_to_provision_and_to_replace(saved):
    pods = [b.workload("web", "a1", nodeSelector={b.ZONE: "a"}, cpu="1")]
    pods += [b.workload("new", [b.at(None)], nodeSelector={b.ZONE: "b"}, cpu="2")]
    pods += [b.workload("huge", [b.at(None)], cpu="64")]
    types = saved("t.yaml", {"version": 1, "nodeTypes": [{**SMALL, "zones": ["a", "b"]}]})
    command = "plan", "-f", saved("c.json", b.as_list(b.nodes("a1"), pods)), "--node-types", types
    result = json.loads(run_ebb(*command, "-ojson").stdout)
    assert result["provision"] == [
        {"node": "new-node-1", "type": "small", "zone": "b", "price": 0.05}
        | {"pods": ["default/new-r1-0"]}
    ]
    [swap] = result["replace"]
    assert (swap["nodes"], swap["with"]["zone"], swap["saving"]) == (["a1"], "a", 0.05)
    assert swap["moves"] == [
        {"pod": "default/web-r1-0", "to": "new-node-2", "how": "replace-first"}
    ]
    assert [entry["pod"] for entry in result["unplaced"]] == ["default/huge-r1-0"]
    assert "Provision 1 small for 1 waiting pod" in run_ebb(*command).stdout
