"""A fix as YAML for a chart or repository."""

import sys
from collections.abc import Iterator, Mapping

import yaml

from ebb.advice.blockers.patches import Change, Fix
from ebb.inputs.decoding.resources import BY_KIND
from ebb.model.printable import printable

# A reader who edits a manifest by hand may not know what these mean in a patch.
_COMMENTS = {
    ": null": "remove this field",
    "$patch: delete": "remove this object",
    "topologySpreadConstraints:": "edit the entries with these keys in place",
}


def yaml_lines(fix: Fix) -> list[str]:
    """One document for each object. There are none if no manifest is to change."""
    lines = [line for change in fix.changes for line in ("---", *_document(change))]
    return lines[1:]


def _document(change: Change) -> Iterator[str]:
    kind, namespace, name = change.ref
    fields = dict(change.fields)
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    metadata |= fields.pop("metadata", {})
    if change.deployed_by:
        yield printable(f"# In {change.deployed_by}")
    head = {"apiVersion": BY_KIND[kind].api_version, "kind": kind, "metadata": metadata}
    # A plain name and namespace share one line, which leaves more of the screen for the change.
    yield from _dumped(head, is_compact="annotations" not in metadata)
    if fields:
        yield from _dumped(fields, is_compact=False)


def _dumped(document: Mapping[str, object], is_compact: bool) -> Iterator[str]:
    style = None if is_compact else False
    text = yaml.safe_dump(document, sort_keys=False, width=sys.maxsize, default_flow_style=style)
    for line in text.splitlines():
        comment = next((said for end, said in _COMMENTS.items() if line.endswith(end)), None)
        yield f"{line}  # {comment}" if comment else line
