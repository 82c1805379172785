import gzip
import json
from dataclasses import fields

import pytest
import yaml
from msgspec.structs import replace

from ebb.errors import InputError
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files import long_list, sources
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from harness import builders as b
from harness.builders import load_cluster
from harness.views import view

ITEMS = b.flat(
    b.namespace("default", {"team": "x"}),
    b.nodes("a1 b1"),
    b.workload("web", ["a1", b.at("b1", cost=-5)], spreads=[b.spread("web")]),
)
JSON = json.dumps(b.as_list(ITEMS), indent=4)
YAML = yaml.safe_dump_all(ITEMS)
OTHER_KINDS = [
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}, "data": {"spec": "1"}},
    {"apiVersion": "longhorn.io/v1", "kind": "Node", "metadata": {"name": "a1"}, "spec": []},
    {"apiVersion": "example.com/v1", "kind": "Shopping", "items": 3},
]


def typed_lists():
    lists = {}
    for item in ITEMS:
        head = {"kind": f"{item['kind']}List", "apiVersion": item["apiVersion"], "items": []}
        bare = {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
        lists.setdefault(item["kind"], head)["items"].append(bare)
    return [json.dumps(document, indent=4) for document in lists.values()]


LOGS = "\n==== START logs for container c ====\n{ oops\n==== END logs for container c ====\n"
FORMS = {
    "several documents": YAML,
    "a YAML List": yaml.safe_dump(b.as_list(ITEMS)),
    "a bare array": json.dumps(ITEMS),
    "concatenated JSON": "".join(json.dumps(item, indent=2) for item in ITEMS),
    "JSON lines": "\n".join(map(json.dumps, ITEMS)),
    "JSON between ---": "\n---\n".join(map(json.dumps, ITEMS)),
    "typed lists": "\n".join(typed_lists()),
    "lists in a List": json.dumps(b.as_list([json.loads(text) for text in typed_lists()])),
    "cluster-info dump on stdout": LOGS.join(typed_lists()),
    "cluster-info dump as YAML": f"{LOGS}---\n".join(typed_lists()).replace("{", "#\n{", 1),
    "comments and empty documents": f"# saved\n---\n---\n{YAML}\n---\n# the end\n",
    "an empty list too": JSON + '{"kind": "PodList", "apiVersion": "v1", "items": null}',
    "nulls": JSON.replace('"taints": []', '"taints": null'),
    "unquoted": YAML.replace("'True'", "True").replace("'-5'", "-5").replace("'4'", "4"),
    "unquoted times": YAML.replace(f"'{b.OLD}'", b.OLD),
    "other kinds": json.dumps(b.as_list(ITEMS[:2], OTHER_KINDS, ITEMS[2:])),
    "other kinds in YAML": yaml.safe_dump_all([*ITEMS, *OTHER_KINDS]),
    "unknown fields": JSON.replace('"phase"', '"future": {"a": [1]}, "phase"'),
    "everything twice": JSON + JSON,
    "CRLF": YAML.replace("\n", "\r\n"),
    "BOM": JSON.encode("utf-8-sig"),
    "UTF-16 JSON": JSON.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 YAML without a BOM": YAML.encode("utf-16-be"),
    "gzip": gzip.compress(JSON.encode(), mtime=0),
    "gzipped UTF-16": gzip.compress(YAML.encode("utf-16"), mtime=0),
}


def load(tmp_path, content):
    path = tmp_path / "dump.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_cluster([str(path)])


def stated(shape):
    """Without its memo, which any earlier test in this process may have filled."""
    return {field.name: getattr(shape, field.name) for field in fields(shape) if field.init}


def meaning(state):
    pods = {key: replace(pod, shape=stated(pod.shape)) for key, pod in state.pods.items()}
    return state.nodes, state.namespaces, state.workloads, pods


def test_a_clusters_meaning_follows_its_rules_and_not_what_was_computed_from_them():
    state = b.cluster(ITEMS)
    before = meaning(state)
    make_plan(view(state), PlanOptions(will_drain=True))
    assert state.pods["default/web-r1-0"].shape.memo
    assert meaning(state) == before
    looser = b.cluster(json.loads(JSON.replace('"maxSkew": 1', '"maxSkew": 2'))["items"])
    assert meaning(looser)[-1] != before[-1]


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_clean_files_cluster(tmp_path, content):
    state = load(tmp_path, content)
    assert meaning(state) == meaning(b.cluster(ITEMS))
    assert state.pods["default/web-r1-1"].annotations == {b.COST: "-5"}


def test_a_cluster_info_dump_folder(tmp_path):
    (tmp_path / "default" / "web-r1-0").mkdir(parents=True)
    (tmp_path / "default" / "web-r1-0" / "logs.txt").write_text("{ not json")
    (tmp_path / "values.yaml").write_text("replicas: 3\n")
    for index, text in enumerate(typed_lists()):
        (tmp_path / "default" / f"{index}.json").write_text(text)
    assert meaning(load_cluster([str(tmp_path)])) == meaning(b.cluster(ITEMS))


def test_anchors_and_merge_keys(tmp_path):
    text = """
    kind: List
    items:
    - {kind: Node, metadata: {name: a, labels: &common {tier: 1.10, gpu: no}}}
    - {kind: Node, metadata: {name: b, labels: {gpu: yes, <<: *common}}}
    """
    assert load(tmp_path, text).nodes["b"].labels == {"tier": "1.10", "gpu": "yes"}


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("a: [010, 1e3, 12:30, 0x1f, off, ~]", {"a": [10, 1000.0, "12:30", "0x1f", False, None]}),
        ("{name: 1.10, values: [no], 1: !Ref x}", {"name": "1.10", "values": ["no"], "1": "x"}),
        ("{a: &x 1, b: &x 2, c: *x}", {"a": 1, "b": 2, "c": 2}),
        ("{<<: {a: 1}, <<: {b: 2}}", {"a": 1, "b": 2}),
        ("items: [&x {a: 1}, {<<: *x, b: 2}]", {"items": [{"a": 1}, {"a": 1, "b": 2}]}),
    ],
    ids=["scalars", "text fields", "an anchor used twice", "two merges", "merged items"],
)
def test_yaml_values(text, want):
    assert list(yaml_documents(text.encode(), "file")) == [want]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)
BROKEN = {
    "cut short": (JSON[:-40], "the JSON is cut short"),
    "cut in a string": (JSON[: JSON.index('"items"') + 3], "the JSON is cut short"),
    "a broken second document": ('{"kind": "List"}\n{"kind" "List"}', "line 2: JSON is malformed"),
    "a stray character": (JSON.replace('"items"', "@items"), "line 4: JSON is malformed"),
    "bad YAML": ("kind: Pod\n  name: [", "line 2: not valid YAML"),
    "a wrong type": (
        JSON.replace('"maxSkew": 1', '"maxSkew": "one"'),
        "/default/web",
    ),
    "a wrong time": (
        JSON.replace(b.OLD, "yesterday"),
        "Pod/default/web-r1-0: metadata.creationTimestamp: invalid RFC3339",
    ),
    "a wrong rule": (
        json.dumps(b.pod("p", spec=b.pod_spec(spreads=[b.spread("x", skew=0)]))),
        "Pod/default/p: spec.topologySpreadConstraints[0].maxSkew: expected `int` >= 1",
    ),
    "no name": ("kind: Node\nmetadata: {}", "Node/(no name): metadata: object missing required"),
    "no kind": ('{"metadata": {"name": "x"}}', "it has no kind"),
    "a misspelt kind": ("kind: NODE", "no kind 'NODE'. Did you mean Node"),
    "a kubectl table": ("NAME   READY\nweb-1  1/1\n", "is not a Kubernetes object: 'NAME"),
    "a lost separator": (YAML.replace("---\n", ""), "is a --- line missing?"),
    "binary": (bytes(range(1, 256)), "not a YAML or JSON text"),
    "broken gzip": (FORMS["gzip"][:-30], "broken gzip data"),
    "deep JSON": ("[" * 100_000, "nested too deeply"),
    "deep YAML": ("a: " + "[" * 150 + "]" * 150, "nested too deeply: more than 100 levels"),
    "alias expansion": (LAUGHS, "aliases expand to more than 1,000,000 values"),
    "an alias of itself": ("a: &a [*a]", "has no finished anchor"),
    "gzip expansion": (gzip.compress(b" " * (80 << 20), mtime=0), "inflates more than 500 times"),
}


@pytest.mark.parametrize(("content", "says"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_is_named_with_its_fault(tmp_path, content, says):
    with pytest.raises(InputError) as caught:
        load(tmp_path, content)
    assert str(caught.value).startswith(str(tmp_path / "dump.txt"))
    assert says in str(caught.value)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(5 << 30)
    with pytest.raises(InputError, match="larger than the limit of 4 GiB"):
        load_cluster([str(tmp_path / "huge.json")])


def test_pods_of_one_template_share_one_shape():
    first, second = b.cluster(ITEMS).pods.values()
    assert first.shape is second.shape


KUBECTL = json.dumps(b.as_list(ITEMS, OTHER_KINDS, ITEMS[-2:] * 4), indent=4, sort_keys=True)


@pytest.mark.parametrize(
    "content",
    [KUBECTL, KUBECTL.replace("\n", "\r\n"), f"{KUBECTL}\n{KUBECTL}", "\n".join(typed_lists())],
    ids=["one List", "CRLF", "two Lists", "typed lists"],
)
def test_a_long_list_is_read_in_runs_to_the_same_cluster(tmp_path, monkeypatch, content):
    for module, name in ((long_list, "LONG"), (sources, "LONG"), (long_list, "_RUN")):
        monkeypatch.setattr(module, name, 100)
    assert len(list(long_list.as_long_list(KUBECTL.encode()).runs())) > 10
    assert meaning(load(tmp_path, content)) == meaning(b.cluster(ITEMS))
    with pytest.raises(InputError, match=r"line \d\d+: JSON is malformed"):
        load(tmp_path, content.replace('"phase"', "@phase"))
