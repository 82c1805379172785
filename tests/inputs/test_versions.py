"""Each of ebb's own formats takes its version as editors and templates write it."""

import json
from importlib.resources import files

import pytest

from ebb.errors import InputError
from ebb.inputs.files.config import load_config
from ebb.inputs.files.node_types import load_node_types
from ebb.inputs.files.scenario import load_scenario
from harness import builders as b

TYPES = "nodeTypes: [{name: small, price: 1, allocatable: {cpu: 2, memory: 8Gi}}]"
SCENARIO = files("ebb.inputs.files").joinpath("scenarios/daily.yaml").read_text()


def config(path, version):
    path.write_text(f"version: {version}\nleaseSeconds: 7")
    return load_config(path).settings.lease_seconds == 7


def node_types(path, version):
    path.write_text(f"version: {version}\n{TYPES}")
    return [each.name for each in load_node_types(path)] == ["small"]


def scenario(path, version):
    path.write_text(SCENARIO.replace("version: 1", f"version: {version}"))
    return load_scenario(str(path)).groups == load_scenario("daily").groups


def snapshot(path, version):
    notes = {"version": json.loads(version), "time": "2026-01-01T00:00:00Z", "whole": True}
    annotations = {f"kube-ebb.io/snapshot-{key}": value for key, value in notes.items()}
    path.write_text(
        json.dumps(b.as_list(b.node("a1")) | {"metadata": {"annotations": annotations}})
    )
    return b.load_cluster([str(path)]).is_whole


every_format = pytest.mark.parametrize("is_read", [config, node_types, scenario, snapshot])


@every_format
@pytest.mark.parametrize("version", ["1", '"1"', "1.0", '"1.0"'])
def test_version_one(tmp_path, is_read, version):
    assert is_read(tmp_path / "file.yaml", version)


@every_format
@pytest.mark.parametrize(("version", "says"), [('"2"', "needs a newer ebb"), ("1.5", "version")])
def test_any_other_version_is_refused(tmp_path, is_read, version, says):
    with pytest.raises(InputError, match=says):
        is_read(tmp_path / "file.yaml", version)
