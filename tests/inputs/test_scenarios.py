"""Mistakes in a file of node types, and in a scenario."""

import json

import pytest

from ebb.errors import InputError
from ebb.inputs.files.node_types import load_node_types
from ebb.inputs.files.scenario import load_scenario
from harness.cases.scenarios import SCENARIO, SIZES, SMALL


def saved(folder, content):
    (path := folder / "stated.yaml").write_text(json.dumps(content))
    return path


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ([{**SMALL, "prise": 1}], "unknown key 'prise'.*Did you mean price"),
        ([{**SMALL, "price": 0}], r"> 0.0 in nodeTypes\[0\].price"),
        ([{**SMALL, "allocatable": {"cpu": 2}}], "small: allocatable needs memory"),
        ([{**SMALL, "allocatable": {"cpu": 2, "memory": 8}}], "Add a unit"),
        ([SMALL, SMALL], "stands twice"),
    ],
)
def test_bad_node_types(tmp_path, types, message):
    with pytest.raises(InputError, match=message):
        load_node_types(saved(tmp_path, {"version": 1, "nodeTypes": types}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "needs a newer ebb"),
        ({"daemons": [{"cpu": 2, "memory": 0}]}, "a size that no node type holds"),
        ({"workloads": [{"name": "w", "peak": [9, 2], "sizes": SIZES}]}, "9 is more than 2"),
    ],
)
def test_bad_scenarios(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_scenario(str(saved(tmp_path, SCENARIO | change)))
