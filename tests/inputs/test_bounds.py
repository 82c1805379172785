"""Every file that ebb opens is refused alike when it nests or expands without bound."""

import pytest

from ebb.errors import InputError
from ebb.inputs.files.config import load_config
from ebb.inputs.files.history.load import load_history
from ebb.inputs.files.node_types import load_node_types
from ebb.inputs.files.scenario import load_scenario
from ebb.inputs.files.scheduler_config import load_schedulers
from ebb.kube.kubeconfig import find_connection
from harness.builders import load_cluster

YAML_READERS = {
    "manifests": lambda path: load_cluster([str(path)]),
    "kubeconfig": find_connection,
    "config": load_config,
    "scenario": lambda path: load_scenario(str(path)),
    "node types": load_node_types,
    "scheduler config": load_schedulers,
}
READERS = YAML_READERS | {"history": load_history}


def chain(length, link):
    links = (f"a{n}: &a{n} {link.replace('*', f'*a{n - 1}')}\n" for n in range(1, length))
    return "kind: KubeSchedulerConfiguration\na0: &a0 {x: y}\n" + "".join(links)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize("opening", ["[", '{"data":'])
def test_deep_json(tmp_path, read, opening):
    (tmp_path / "file").write_text(opening * 100_000)
    with pytest.raises(InputError, match="nested too deeply"):
        read(tmp_path / "file")


@pytest.mark.parametrize("read", YAML_READERS.values(), ids=YAML_READERS)
@pytest.mark.parametrize(
    ("text", "says"),
    [
        pytest.param("- " * 100_000, "nested too deeply", id="deep"),
        pytest.param(chain(1200, "[*]"), "line 101: .*nested too deeply", id="deep by aliases"),
        pytest.param(chain(40, "[*, *, *]"), "aliases expand", id="aliases"),
        pytest.param(chain(40, "{<<: [*, *, *]}"), "aliases expand", id="merges"),
    ],
)
def test_unbounded_yaml(tmp_path, read, text, says):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=says):
        read(tmp_path / "file")


def test_a_password_that_looks_like_an_alias_is_not_repeated(tmp_path):
    (tmp_path / "file").write_text("users:\n- user: {password: *hunter2}\n")
    with pytest.raises(InputError, match="is not a kubeconfig: line 2") as caught:
        find_connection(tmp_path / "file")
    assert "hunter2" not in str(caught.value)
