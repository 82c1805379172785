"""The plugin interface is what its page shows."""

import re
from operator import attrgetter

import pytest

from ebb import plugin
from ebb.model.whatif import WhatIf
from harness import builders as b
from harness.tools import ROOT

PAGE = (ROOT / "docs/reference/plugins.md").read_text()
ROWS = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", PAGE, re.MULTILINE))


class Tiered(plugin.Plugin):
    tier = 3


@pytest.fixture(scope="module")
def examples():
    cluster = b.cluster(b.node("a1"), b.workload("web", "a1"))
    [pod] = cluster.pods.values()
    scale_down = plugin.ScaleDown(cluster.owner_of(pod), [pod], WhatIf(cluster), b.NOW)
    return {
        "Gathering": plugin.Gathering(scale_down.replica_set, scale_down.workload, [pod], {}, None),
        "Node": cluster.nodes["a1"],
        "Plugin": Tiered,
        "Pod": pod,
        "Reason": plugin.Reason("a-code-of-its-own", "why"),
        "Rule": plugin.Rule,
        "ScaleDown": scale_down,
        "Scorer": plugin.Scorer,
    }


def test_the_page_shows_every_export():
    assert sorted(ROWS) == sorted(plugin.__all__)


@pytest.mark.parametrize("name", ROWS)
def test_every_name_on_the_page_exists(examples, name):
    shown = re.findall(r"`([\w.]+)[^`]*`", ROWS[name])
    assert len(attrgetter(*shown)(examples[name])) == len(shown)
