"""Charts and Kustomize overlays are left out with advice, and never misread."""

import io
import sys
import tarfile

import pytest
import yaml

from ebb.errors import InputError
from ebb.inputs.files.manifests import ManifestFiles
from ebb.inputs.files.sources import read_sources
from harness import builders as b
from harness.lint import pdb, web

TEMPLATE = """\
{{- if .Values.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "shop.name" . }}
{{- end }}
"""
CHART = {
    "shop/Chart.yaml": "apiVersion: v2\nname: shop\n",
    "shop/values.yaml": "enabled: true\n",
    "shop/templates/web.yaml": TEMPLATE,
    "shop/templates/pdb.yaml": pdb(),
    "shop/charts/db/Chart.yaml": "apiVersion: v2\nname: db\n",
    "shop/charts/db/templates/db.yaml": TEMPLATE,
}
OTHER = {"other.yaml": web(name="other")}
BASE = {
    "base/kustomization.yaml": {"resources": ["web.yaml", "pdb.yaml"]},
    "base/web.yaml": web(1),
    "base/pdb.yaml": pdb(minAvailable=1),
}
PATCH = b.thing("apps/v1", "Deployment", "web", spec={"replicas": 3})
JSON_PATCH = [{"op": "replace", "path": "/spec/replicas", "value": 3}]


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves the files, and gives the names of the objects at `path`, with the warnings."""
    monkeypatch.chdir(tmp_path)

    def run(files, path="."):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else yaml.safe_dump(content)
            (tmp_path / name).write_text(text)
        saved, names = ManifestFiles(read_sources([path])), set()
        saved.each(lambda found: names.add(found.parsed.metadata.name))
        return names, saved.warnings

    return run


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("shop", "helm template shop"),
        (".", "helm template shop"),
        ("shop/Chart.yaml", "helm template shop"),
        ("shop/templates", "helm template CHART"),
        ("shop/templates/web.yaml", "helm template CHART"),
    ],
)
def test_a_chart_has_to_be_rendered(read, path, command):
    with pytest.raises(InputError, match=f"Run `{command} "):
        read(CHART, path)


def test_a_packaged_chart_has_to_be_rendered(read):
    read(CHART | OTHER)
    with tarfile.open("shop-1.0.0.tgz", "w:gz") as archive:
        archive.add("shop")
    with pytest.raises(InputError, match=r"Run `helm template shop-1\.0\.0\.tgz "):
        read({}, "shop-1.0.0.tgz")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(TEMPLATE, id="not YAML"),
        pytest.param(yaml.safe_dump(web(name="{{ .Release.Name }}")), id="in a name"),
        pytest.param(yaml.safe_dump(web("{{ .Values.replicas }}")), id="in a number"),
    ],
)
def test_a_template_on_stdin_has_to_be_rendered(read, monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    with pytest.raises(InputError, match=r"standard input: line \d+: this is a Helm template"):
        read({}, "-")


def test_the_rest_of_a_repository_is_read_beside_a_chart(read):
    names, [warning] = read(CHART | OTHER)
    assert (names, "Run `helm template shop " in warning) == ({"other"}, True)


BRACES = {"summary": "{{ $labels.pod }} is down", "later": "{{ .Values.name }}"}
RULES = b.thing("v1", "ConfigMap", "rules", data=BRACES)


def test_braces_in_strings_are_text(read):
    text = yaml.safe_dump_all([RULES, web(annotations=BRACES)])
    assert read({"all.yaml": text}, "all.yaml") == ({"web"}, [])


def test_another_fault_is_not_blamed_on_helm(read):
    with pytest.raises(InputError, match=r"spec\.replicas"):
        read({"all.yaml": yaml.safe_dump_all([RULES, web("many")])}, "all.yaml")


def overlay(patch=PATCH, **fields):
    return {"prod/kustomization.yaml": {"resources": ["../base"], **fields}, "prod/p.yaml": patch}


OVERLAYS = {
    "patches": overlay(patches=[{"path": "p.yaml"}]),
    "patchesStrategicMerge": overlay(pdb(minAvailable=0), patchesStrategicMerge=["p.yaml"]),
    "patchesJson6902": overlay(JSON_PATCH, patchesJson6902=[{"path": "p.yaml"}]),
    "an inline patch": overlay("", patches=[{"patch": yaml.safe_dump(PATCH)}]),
    "replicas": overlay("", replicas=[{"name": "web", "count": 3}]),
    "a component": {
        **overlay("", components=["../ha"]),
        "ha/kustomization.yaml": {"kind": "Component", "patches": [{"path": "p.yaml"}]},
        "ha/p.yaml": PATCH,
    },
}


@pytest.mark.parametrize("files", OVERLAYS.values(), ids=OVERLAYS)
def test_an_overlay_is_left_out_with_its_base(read, files):
    for path in (".", "prod", "prod/kustomization.yaml"):
        with pytest.raises(InputError, match="Run `kubectl kustomize prod "):
            read(BASE | files, path)
    names, [warning] = read(OTHER)
    assert (names, "Run `kubectl kustomize prod " in warning) == ({"other"}, True)


@pytest.mark.parametrize(
    "fields", [{}, {"namespace": "shop"}, {"images": [{"name": "web", "newTag": "2"}]}], ids=str
)
def test_a_kustomization_that_changes_no_rule_is_read(read, fields):
    own = {"base/kustomization.yaml": BASE["base/kustomization.yaml"] | fields}
    assert read(BASE | own) == ({"web"}, [])


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"prod/p.yaml": PATCH}, id="a part of a Deployment"),
        pytest.param({"prod/p.yaml": JSON_PATCH}, id="a JSON patch"),
        pytest.param(OVERLAYS["patchesStrategicMerge"], id="a PDB that its overlay names"),
    ],
)
def test_a_patch_by_itself_is_refused(read, files):
    with pytest.raises(InputError, match=r"patch\. Run `kubectl kustomize"):
        read(files, "prod/p.yaml")


def test_a_stray_patch_does_not_replace_its_object(read):
    names, [warning] = read({"p.yaml": PATCH} | OTHER)
    assert (names, "looks like a Kustomize patch" in warning) == ({"other"}, True)
