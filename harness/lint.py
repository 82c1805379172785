"""Manifests as a person writes them, and what lint finds in them."""

import json

from ebb.advice.lint.findings import lint
from ebb.inputs.files.manifests import ManifestFiles
from ebb.inputs.files.outline import read_outline
from ebb.inputs.files.sources import Source
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b


def web(replicas=3, name="web", **rules):
    manifest = b.deployment(name, replicas, **rules)
    del manifest["metadata"]["uid"]
    return manifest


def kind(name, manifest, api_version="apps/v1"):
    return manifest | {"kind": name, "apiVersion": api_version}


def pdb(labels="web", name="web", **spec):
    return b.budget(name, labels, **(spec or {"maxUnavailable": 1}))


def findings(manifests, cluster=()):
    sources = [
        Source(name, json.dumps(b.as_list(list(parts)), indent=1).encode())
        for name, parts in (("cluster", cluster), ("chart", manifests))
    ]
    outline, _ = read_outline(sources, None)
    return lint(ManifestFiles(sources).cluster(), outline, DEFAULT_SCHEDULERS)


def said(*arguments):
    return ", ".join(f"{finding.severity} {finding.code}" for finding in findings(*arguments))
