"""The report in a real browser, which can look up no host."""

import json
import re

import pytest
from selenium.webdriver.common.by import By

from harness import builders as b
from harness.browser import firefox
from harness.commands import run_ebb

pytestmark = pytest.mark.installs

MARKUP = "<b id=made>x</b>'\"&amp;" + "-long" * 20
CLUSTER = b.as_list(
    b.nodes("a1 a2 b1"),
    b.node(f"b{MARKUP}", MARKUP, annotations={"karpenter.sh/do-not-disrupt": "true"}),
    b.workload("web", "a1 a1 a1 b1", cpu="1", spreads=[b.spread("web")]),
    b.workload(MARKUP, [f"b{MARKUP}"], cpu="4"),
    b.workload("huge", [b.at(None)], cpu="64"),
    b.workload("zonal", [b.at(None)], cpu="3", nodeSelector={b.ZONE: MARKUP}),
    b.autoscaler("web", 1, 8),
    b.ebbing_state("a2"),
)


@pytest.fixture(scope="module")
def browser():
    with firefox() as driver:
        yield driver


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each command's page, and its JSON."""
    folder, made = tmp_path_factory.mktemp("reports"), {}
    brief = ["--step=2h", "--seeds=2", "--jobs=1", "--policy=ebb"]
    advised = ["--step=2h", "--jobs=1", "--warm-up=0"]
    commands = {"simulate": brief, "simulate --recommend": advised, "plan": [], "check": []}
    for command, flags in commands.items():
        page = folder / f"{len(made)}.html"
        done = run_ebb(
            *command.split(),
            "-f-",
            "-ojson",
            "--html",
            page,
            *flags,
            stdin=json.dumps(CLUSTER).encode(),
        )
        made[command] = page.as_uri(), json.loads(done.stdout)
    return made


def texts(within, selector):
    return [element.text for element in within.find_elements(By.CSS_SELECTOR, selector)]


@pytest.mark.parametrize("command", ["simulate", "simulate --recommend", "plan", "check"])
def test_names_stay_text_nothing_is_fetched_and_a_narrow_window_holds_it(browser, reports, command):
    browser.set_window_size(450, 800)
    browser.get(reports[command][0])
    assert f"b{MARKUP}" in texts(browser, ".tile .name")
    assert not texts(browser, "#made, [src], [href]:not([href^='data:'])")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_the_charts_and_the_table_show_the_result(browser, reports):
    page, result = reports["simulate"]
    browser.set_window_size(1300, 900)
    browser.get(page)

    def lines():
        charts = ("nodes", "skew", "gap")
        return [len(texts(browser, f"#chart-{chart} .trace path.js-line")) for chart in charts]

    assert lines() == [3, 2, 2]
    browser.find_element(By.CSS_SELECTOR, "input[value=ebb]").click()
    assert lines() == [2, 1, 1]
    shown = texts(browser, "[data-policy] [data-figure=node_hours] b")
    assert shown == [f"{policy['nodeHours']['mean']:,.0f}" for policy in result["policies"]]
    costs = [f"{policy['monthlyCost']['amount']:,.0f}" for policy in result["policies"]]
    assert texts(browser, "[data-policy] [data-figure=cost] b") == costs
    assert "USD a month" in texts(browser, "#saving")[0]


def test_the_frontier_has_a_point_and_a_row_for_each_setting(browser, reports):
    page, result = reports["simulate --recommend"]
    browser.get(page)
    count = len(result["frontier"])
    # The recommended one has a ring around it.
    assert len(texts(browser, "#chart-frontier .points path")) == count + 1
    assert len(texts(browser, "#frontier tbody tr")) == count
    labels = texts(browser, "#chart-frontier .annotation-text")
    rows = texts(browser, "#frontier tbody th")
    assert [label.partition(",")[0] for label in labels] == [
        re.split("[,\n]", row)[0] for row in rows
    ]
    assert texts(browser, "#verdict") == [result["recommendation"]["summary"]]
    assert "USD a month" in texts(browser, "#saving")[0]


def test_the_map_says_what_fills_a_node_and_why_it_stays(browser, reports):
    page, result = reports["plan"]
    browser.get(page)
    tiles = {texts(tile, ".name")[0]: tile for tile in browser.find_elements(By.CLASS_NAME, "tile")}
    removable = [name for name, tile in tiles.items() if "removable" in texts(tile, ".badge")]
    assert removable == [removal["node"] for removal in result["remove"]] != []
    assert texts(browser, ".advice td:first-child") == ["new-node-1", "default/huge-r1-0"]
    assert f"{len(removable)} of 4 nodes can go" in texts(browser, "#verdict li")[0]
    assert "ebbing" in texts(tiles["a2"], ".badge")
    assert texts(tiles[f"b{MARKUP}"], ".badge") == ["blocked"]
    assert "do-not-disrupt" in tiles[f"b{MARKUP}"].text
    tiles["a1"].find_element(By.TAG_NAME, "summary").click()
    assert texts(tiles["a1"], ".tenants li") == ["default/web: 3 pods, 75%"]
    bar, part = (
        tiles["a1"].find_element(By.CSS_SELECTOR, selector) for selector in (".bar", ".bar i")
    )
    assert part.rect["width"] / bar.rect["width"] == pytest.approx(0.75, abs=0.01)


def test_check_lists_its_findings(browser, reports):
    page, result = reports["check"]
    browser.get(page)
    assert (
        texts(browser, "#findings code")
        == [finding["code"] for finding in result["findings"]]
        != []
    )
