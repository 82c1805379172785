import json

import pytest
import yaml

from ebb.inputs.decoding.resources import BY_KIND
from ebb.inputs.decoding.snapshot import Header, as_json
from ebb.inputs.files.manifests import ManifestFiles, cluster_from
from ebb.inputs.files.sources import Source
from harness import builders as b
from harness.cases.random_fit import random_fit_case
from harness.cases.random_plan import random_plan_case


def objects(data):
    state = cluster_from([Source("test", data)])
    return {ref: state.get(ref) for kind in BY_KIND for ref in state.refs(kind)}


@pytest.mark.parametrize("seed", range(15))
def test_yaml_and_a_snapshot_give_the_same_model_as_json(seed):
    manifests = b.flat(*random_fit_case(seed, 10), random_plan_case(seed, 6))
    manifests.append(
        b.pod("new", spec=b.pod_spec(spreads=[b.spread("x", slack=1)], teleport="secret"))
    )
    as_listed = json.dumps(b.as_list(manifests)).encode()
    items = ManifestFiles([Source("test", as_listed)]).snapshot_items()
    snapshot = b"".join(as_json(Header(b.NOW, is_whole=False), items))
    assert (
        objects(snapshot) == objects(as_listed) == objects(yaml.safe_dump_all(manifests).encode())
    )
    assert b"secret" not in snapshot
