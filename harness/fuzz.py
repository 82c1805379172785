"""Seeded mutations of good input, for the parsers that ebb wrote."""

import json
import random
from collections import Counter

from ebb.advice.lint.findings import lint
from ebb.controller.runtime.options import parse_listen, parse_webhook
from ebb.controller.webhook.review import allowed, parse_review
from ebb.errors import InputError
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files.manifests import ManifestFiles
from ebb.inputs.files.outline import read_outline
from ebb.inputs.files.sources import Source
from ebb.model.settings import parse_settings
from ebb.model.spec.quantity import parse_milli
from ebb.model.spec.selectors import parse_selector
from ebb.model.times import format_time, parse_duration, parse_time
from ebb.moves.consolidation.options import parse_share
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b

_BITS = [
    *"0179.-+eE_%:,=!()[]{}<>&*?|'\"#@/\\ \t\n\x00",
    *("²", "٣", "µs", "İ", "\ufeff", "\\ud800", "null", "true", ".nan", ".inf", "nan", "1e999"),
    *("9" * 30, "9" * 5000, "[" * 3000, "<<: ", "&a ", "*a", "!!binary ", "---\n", " in ", "0x"),
]
_CONFIG = """\
version: 1
settleSeconds: 0.1
nodes: {ranking: random, seed: 3, headroom: 0.2}
loops:
  nodeSelector: "pool in (a, b)"
  maxNodes: 2
profiles:
  pack: &base
    plugins:
      Floor: {enabled: false, tier: 2.5, weight: 3}
"""
_MANIFESTS = """\
# Source: web/templates/web.yaml
kind: List
items:
- kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    template:
      metadata: {labels: {app: web}}
      spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/zone}]}
- {kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 90%, selector: {}}}
"""
_SCALE = {"metadata": {"uid": "u"}, "spec": {"replicas": 3}}
_REQUEST = {
    "uid": "7",
    "operation": "UPDATE",
    "resource": {"group": "apps", "resource": "replicasets"},
    "dryRun": False,
    "object": _SCALE | {"spec": {"replicas": 1}},
    "oldObject": _SCALE,
}


def _config(text):
    return [
        b.chooser_factory(parse_settings(document, "f"))
        for document in yaml_documents(text.encode(), "f")
    ]


def _review(text):
    review = parse_review(text.encode().replace(b"@", b"\xff"))
    assert review is None or json.loads(allowed(review.uid))["response"]["allowed"]
    return review


def _manifests(text):
    sources = [Source("f", text.encode())]
    outline, namespace = read_outline(sources, None)
    cluster = ManifestFiles(sources, namespace=namespace).cluster()
    return lint(cluster, outline, DEFAULT_SCHEDULERS)


def _selector(text):
    return [parse_selector(text).matches({"a": "1", "b": text})]


def _time(text):
    seconds = parse_time(text)
    assert seconds is None or parse_time(format_time(seconds)) is not None
    return seconds


# The parser, how it may refuse besides with None, and good input.
PARSERS = {
    "quantity": (parse_milli, ValueError, ["500m", "1.5Gi", "2e3", "-.5n"]),
    "selector": (_selector, ValueError, ["a=1,b!=2", "a in (1, 2),!c", "a>0,b notin (x)"]),
    "duration": (parse_duration, (), ["1h30m", "1.5s", "250ms"]),
    "time": (_time, (), ["2026-01-02T03:04:05Z", "9999-12-31T23:04:05.123+01:00"]),
    "share": (lambda text: parse_share(text, "-"), InputError, ["50%", "0.25"]),
    "address": (lambda text: parse_listen(text, "-"), InputError, ["[::1]:80", ":8443"]),
    "url": (lambda text: parse_webhook(None, text, None, None), InputError, ["https://a.b:1/c"]),
    "service": (lambda text: parse_webhook(None, None, text, None), InputError, ["a/b:443"]),
    "config": (_config, InputError, [_CONFIG]),
    "manifests": (_manifests, InputError, [_MANIFESTS]),
    "review": (_review, (), [json.dumps({"request": _REQUEST})]),
}


def fuzz(name, count, seed=0):
    """How many inputs were read, and how many refused. Anything else is raised."""
    (parse, refusals, samples), rng, results = PARSERS[name], random.Random(seed), Counter()
    for _ in range(count):
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            start, other = rng.randint(0, len(text)), rng.randint(0, len(text))
            new = rng.choice(["", text[other : other + 12], *rng.sample(_BITS, 3)])
            text = text[:start] + new + text[start + rng.choice([0, 0, 1, 1, 4, 12]) :]
        try:
            results["refused" if parse(text) is None else "read"] += 1
        except refusals:
            results["refused"] += 1
        except Exception as error:
            error.add_note(f"on {text[:300]!r}")
            raise
    return results
