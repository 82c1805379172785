"""Dumps and support bundles give the cluster that they hold, or an error that names the cause."""

import gzip
import io
import json
import tarfile

import pytest

from ebb.errors import InputError
from ebb.inputs.files import folders
from ebb.inputs.files.manifests import ManifestFiles
from ebb.inputs.files.sources import read_sources
from harness import builders as b
from harness.builders import load_cluster

ITEMS = b.flat(b.nodes("a1 b1"), b.workload("web", ["a1", "b1"]))
KINDS = ("Node", "Deployment", "ReplicaSet", "Pod")


def bare(kind):
    return [
        {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
        for item in ITEMS
        if item["kind"] == kind
    ]


def typed(kind, group="apps/v1"):
    version = "v1" if kind in ("Node", "Pod") else group
    return json.dumps({"kind": f"{kind}List", "apiVersion": version, "items": bare(kind)}, indent=4)


def linked(kind):
    link = f"/api/v1/namespaces/default/{kind.lower()}s"
    return json.dumps({"metadata": {"selfLink": link}, "items": bare(kind)}, indent=4)


def dump(log="ready\n", of="container main of pod default/web", form=typed, end=""):
    logs = f"\n==== START logs for {of} ====\n{log}==== END logs for {of} ====\n"
    return "".join(form(kind) + logs for kind in KINDS) + end


def assert_whole(path):
    cluster, want = load_cluster([str(path)]), b.cluster(ITEMS)
    assert cluster.nodes == want.nodes
    assert (cluster.pods.keys(), cluster.workloads.keys()) == (
        want.pods.keys(),
        want.workloads.keys(),
    )


DUMPS = {
    "a log without its last newline": dump("ready"),
    "an empty log": dump(""),
    "a log that is not UTF-8": dump("\udcff\x00\x1b[0m"),
    "a log that quotes markers": dump("==== START logs for x ====\n==== END logs for x ====\n{"),
    "CRLF": dump("ready").replace("\n", "\r\n"),
    "a closing line": dump(end="Cluster info dumped to standard output\n"),
    "a closing line and no logs": "\n".join([*map(typed, KINDS), "Cluster info dumped to ."]),
    "logs of whole pods": dump(of="default/web", end="Cluster info dumped to ."),
    "the extensions group": dump(form=lambda kind: typed(kind, "extensions/v1beta1")),
    "lists without a kind": dump(form=linked),
    "YAML": dump("ready", form=lambda kind: f"---\n{typed(kind)}"),
}


@pytest.mark.parametrize("text", DUMPS.values(), ids=DUMPS)
def test_a_dump_is_read_whole(tmp_path, text):
    (tmp_path / "dump").write_bytes(text.encode(errors="surrogateescape"))
    assert_whole(tmp_path / "dump")


def test_a_dump_that_ends_inside_a_log_is_refused(tmp_path):
    (tmp_path / "dump").write_text(dump().partition("==== END")[0])
    with pytest.raises(InputError, match=r"line \d+: this log has no end"):
        load_cluster([str(tmp_path / "dump")])


def bundle(form=typed):
    return {
        "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n",
        "app/settings.json": '// comments are allowed\n{"debug": true}',
        "app/templates/pod.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {{ include }",
        "host/manifests/etcd.json": json.dumps(b.pod("phantom")),
        "cluster-resources/nodes.json": form("Node"),
        "cluster-resources/groups.json": '[{"name": "apps"}]',
        "cluster-resources/pods/empty.json": "null",
        **{f"cluster-resources/{kind.lower()}s/default.json": form(kind) for kind in KINDS[1:]},
    }


def as_folder(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        link = tarfile.TarInfo("support/link.json")
        link.type, link.linkname = tarfile.SYMTYPE, "link.json"
        archive.addfile(link)
        for name, text in files.items():
            data = text if isinstance(text, bytes) else text.encode()
            member = tarfile.TarInfo(f"support/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def as_archive(tmp_path, files):
    (tmp_path / "bundle.tar.gz").write_bytes(gzip.compress(tar_of(files)))
    return tmp_path / "bundle.tar.gz"


saved_both_ways = pytest.mark.parametrize("save", [as_folder, as_archive])


@saved_both_ways
@pytest.mark.parametrize("form", [typed, lambda kind: json.dumps(bare(kind))], ids=["new", "old"])
def test_a_bundle_is_read_without_the_files_of_its_applications(tmp_path, save, form):
    assert_whole(save(tmp_path, bundle(form)))


@saved_both_ways
def test_any_folder_may_hold_files_of_other_things(tmp_path, save):
    others = {
        "a.json": "// no\n{}",
        "b.yaml": "a: [",
        "c.yaml": "kind: service",
        "d.json": "[" * 9999,
    }
    assert_whole(save(tmp_path, {"cluster.json": dump(), **others}))


@saved_both_ways
@pytest.mark.parametrize(
    "broken",
    [{"cluster-resources/pods/default.json": '[{"meta'}, {"more.json": typed("Pod")[:-9]}],
    ids=["by its place", "by its content"],
)
def test_a_broken_file_of_objects_is_never_skipped(tmp_path, save, broken):
    with pytest.raises(InputError, match=f"{next(iter(broken))}: the JSON is cut short"):
        load_cluster([str(save(tmp_path, bundle() | broken))])


@saved_both_ways
def test_pods_that_a_bundle_could_not_collect_are_warned_of(tmp_path, save):
    errors = {"cluster-resources/pods-errors.json": '{"shop": "forbidden"}'}
    files = ManifestFiles(read_sources([str(save(tmp_path, bundle() | errors))]))
    assert len(files.cluster().pods) == 2
    assert ["lacks some pods" in warning for warning in files.warnings] == [True]


def test_nothing_of_an_archive_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = as_archive(tmp_path, {"../cluster.json": dump()})
    assert_whole(path)
    assert list(tmp_path.iterdir()) == [path]


def padded_members():
    member = gzip.compress(b"{}" + b" " * (20 << 20))
    return gzip.compress(tar_of({f"{number}.json.gz": member for number in range(3)}))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        pytest.param(lambda: gzip.compress(tar_of(bundle()))[:-99], "broken gzip", id="cut gzip"),
        pytest.param(lambda: tar_of(bundle())[:1536], "cut short", id="cut between members"),
        pytest.param(lambda: tar_of(bundle())[:1030], "broken tar", id="cut inside a member"),
        pytest.param(lambda: tar_of({"a.log": ""}), "has no .json", id="no manifests"),
        pytest.param(padded_members, "inflates more than 500 times", id="gzip inside gzip"),
        pytest.param(lambda: tar_of(dict.fromkeys(range(30), "")), "limit of 20", id="many files"),
    ],
)
def test_a_broken_archive_is_refused(tmp_path, monkeypatch, content, says):
    monkeypatch.setattr(folders, "MAX_MEMBERS", 20)
    (tmp_path / "bundle").write_bytes(content())
    with pytest.raises(InputError, match=says):
        load_cluster([str(tmp_path / "bundle")])


def redacted(kind, version="example.com/v1", start=""):
    """An object that refers to a Pod, with a value that is not valid YAML."""
    lines = [
        f"apiVersion: {version}",
        f"kind: {kind}",
        "metadata:",
        "  name: one",
        "spec:",
        "  target:",
        "    apiVersion: v1",
        "    kind: Pod",
        "  address: ***HIDDEN***",
    ]
    return start + f"\n{' ' * len(start)}".join(lines) + "\n"


CUSTOM = "cluster-resources/custom-resources"
EVENTS = '{"kind":"EventList","apiVersion":"v1","items":[{"metadata":{},"regarding":{"kind":"Pod"'
UNUSED = {
    "a custom resource": {f"{CUSTOM}/widgets.example.com/a.yaml": redacted("Widget", start="- ")},
    "another group's nodes": {f"{CUSTOM}/nodes.example.com/a.yaml": redacted("Node", start="- ")},
    "the YAML twin of valid JSON": {
        f"{CUSTOM}/nodepools.karpenter.sh.json": "[]",
        f"{CUSTOM}/nodepools.karpenter.sh.yaml": redacted("NodePool", "karpenter.sh/v1", "- "),
    },
    "events": {"cluster-resources/events/default.json": EVENTS},
    "ConfigMaps": {"cluster-resources/configmaps/default.json": '{"items": [{"data": ***'},
    "at the bundle's top": {"widget.yaml": redacted("Widget")},
    "another group's Node": {"node.yaml": redacted("Node")},
    "a typed list on one line": {"events.json": EVENTS},
    "a List": {"a.yaml": "apiVersion: v1\nkind: List\nitems:\n" + redacted("Widget", start="- ")},
    "a document among good ones": {
        "cluster-resources/pods/default.json": "null",
        "all.yaml": redacted("Widget") + "---\n" + typed("Pod"),
    },
}


@saved_both_ways
@pytest.mark.parametrize("files", UNUSED.values(), ids=UNUSED)
def test_a_resource_that_ebb_does_not_read_may_be_broken(tmp_path, save, files):
    assert_whole(save(tmp_path, bundle() | files))


NEEDED = {
    "a custom resource": (f"{CUSTOM}/nodepools.karpenter.sh.yaml", "- a: ***HIDDEN***"),
    "the autoscaler's status": (
        "cluster-resources/configmaps/kube-system.json",
        '{"items": [{"metadata": {"name": "cluster-autoscaler-status"',
    ),
    "a later document": ("all.yaml", redacted("Widget") + "---\n" + redacted("Pod", "v1")),
    "a later item": ("a.yaml", redacted("Widget", start="- ") + redacted("Pod", "v1", "- ")),
    "a List that is cut short": ("a.yaml", "apiVersion: v1\nitems:\n" + redacted("X", start="- ")),
    "a kind that is out of line": ("a.yaml", "apiVersion: v1\n  kind: Pod\nmetadata: {}\n"),
}


@saved_both_ways
@pytest.mark.parametrize(("name", "text"), NEEDED.values(), ids=NEEDED)
def test_a_resource_that_ebb_reads_may_not_be_broken(tmp_path, save, name, text):
    with pytest.raises(InputError, match=f"{name}: "):
        load_cluster([str(save(tmp_path, bundle() | {name: text}))])
