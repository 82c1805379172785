"""`ebb status --since` against a watch that shares no code with ebb."""

import json
import time
from itertools import groupby

import pytest

from harness import builders as b
from harness.cases.swaps import TYPES, sized
from harness.commands import run_ebb
from harness.sandbox.bookkeeper import Bookkeeper, report, reported
from harness.sandbox.launcher import price_file
from harness.sandbox.live import Controller, act, eventually, path_of
from harness.sandbox.moves import evict, keep_evicting, settled

PRICES = {each.name: each.price for each in TYPES}


def observed_stretches(api):
    head = api.get("ConfigMap", "kube-ebb", "kube-system")["data"]["days"].partition("\n")[0]
    return json.loads(head)["covered"]


def test_the_report_agrees_with_an_independent_watch(api, tmp_path):
    api.load(
        [sized(name, "large") for name in ("a1", "a2", "a3")],
        b.workload("plain", "a2 a2", starts_in=2),
        b.workload("surges", "a1", starts_in=1),
        b.workload("stops", "a1 a2", starts_in=1, strategy=b.rolling(0, 1)),
        b.workload("held", "a3", starts_in=1, annotations=b.ENABLED),
    )
    flags = "--node-types", str(price_file(tmp_path))

    def has_recorded(ebb, pods):
        # Without this, it may stop before its watch has shown it the last change.
        return eventually(lambda: ebb.metric("ebb_disruptions_total") == pods, every=0.2)

    with Bookkeeper(api, PRICES) as books:
        # A dry run has no leader, so both write.
        with (
            Controller(api.kubeconfig, "standing", "--dry-run", *flags) as one,
            Controller(api.kubeconfig, "standing", "--dry-run", *flags) as other,
        ):
            eventually(lambda: other.metric("ebb_monthly_cost") == 9 * 730)
            began = time.time()
            books.act_as("other-eviction")
            assert evict(api, "plain-r1-0") == 201
            has_recorded(other, 1)
            one.process.kill()
            settled(api)
            api.load(sized("a4", "small"))
            eventually(lambda: other.metric("ebb_monthly_cost") == 10 * 730)
            stopped = time.time()
        dry_run = observed_stretches(api)
        assert dry_run[-1][0] < began < stopped < dry_run[-1][1]
        api.patch("Node", "a3", {"spec": {"unschedulable": True}})
        api.patch("Node", "a1", {"spec": {"unschedulable": True}})
        with (
            Controller(api.kubeconfig, "admission", "--evacuate", *flags) as ebb,
            # As in a rolling upgrade. What it sees is no baseline.
            Controller(api.kubeconfig, "standing", "--dry-run", *flags),
        ):
            books.act_as("evacuation")
            assert keep_evicting(api, "held-r1-0")[0] == 429
            settled(api)
            books.act_as("ebb-command")
            assert act(api, "drain", "a1")[0] == 0
            api.call("DELETE", path_of("Node", "a3"))
            api.scale("plain", 1)
            settled(api)
            has_recorded(ebb, books.pods.total())
            eventually(lambda: ebb.metric("ebb_node_changes_total", change="other") == 1)
        books.act_as(None)
    found, stretches = report(api, "--html", tmp_path / "page.html"), observed_stretches(api)

    assert [mode for mode, _ in groupby(day["dryRun"] for day in found["days"])] == [True, False]
    assert reported(found, "pods") == books.pods
    assert {cause for _, cause in books.pods} == {"other-eviction", "evacuation", "ebb-command"}
    assert reported(found, "secondsShort") == pytest.approx(books.short, abs=0.75)
    assert reported(found, "secondsShort")["surges", "ebb-command"] == 0
    assert books.short["plain", "other-eviction"] >= 2
    assert {key: found["nodes"][key] for key in ("added", "removed")} == books.nodes
    assert found["cost"][0]["amount"] == pytest.approx(books.cost(stretches), rel=0.01)
    before = 730 * books.cost(dry_run) / books.unit_hours(dry_run)
    comparison = found["unitCost"]
    assert comparison["before"]["monthlyUnitCost"]["amount"] == pytest.approx(before, rel=0.01)
    assert (comparison["saved"], comparison["whyNot"]["code"]) == (None, "too-short")
    said = run_ebb("status", "--html", tmp_path / "page.html", KUBECONFIG=api.kubeconfig).stdout
    assert said.startswith("The 3 nodes cost 5,110 USD a month now.\n")
    assert "Deployment/default/stops" in (tmp_path / "page.html").read_text()
