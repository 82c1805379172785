"""`make manifest`: writes the files that follow from the chart and from ebb's settings."""

import json

import msgspec

from ebb.model.settings import Settings
from harness.tools import CHART, ROOT, render

HEAD = (
    "# Rendered from charts/ebb by `make manifest`. Name your image in it: see docs/install.md.\n"
)
NAMESPACE = """\
apiVersion: v1
kind: Namespace
metadata:
  name: kube-ebb
"""
_WIDTH = 80


def manifest():
    done = render()
    done.check_returncode()
    return HEAD + NAMESPACE + done.stdout


def values_schema():
    """The schema as it is, with its definition of `config` made anew."""
    _, known = msgspec.json.schema_components([Settings], ref_template="{name}")

    def plain(part):
        if not isinstance(part, dict):
            return [plain(item) for item in part] if isinstance(part, list) else part
        if "$ref" in part:
            return plain(known[part["$ref"]])
        dropped = ("title", "description", "default", "required")
        part = {key: plain(value) for key, value in part.items() if key not in dropped}
        if part.get("type") == "number":  # --set makes a string of a fraction
            part |= {"type": ["number", "string"], "pattern": "^[0-9]*[.]?[0-9]+$"}
        return part | {"type": ["object", "null"]} if part.get("type") == "object" else part

    schema = json.loads((CHART / "values.schema.json").read_text())
    config = plain(known["Settings"])
    return _laid_out(schema | {"definitions": {"config": config}}) + "\n"


def _laid_out(value, indent=""):
    if len(line := json.dumps(value)) + len(indent) <= _WIDTH or not isinstance(value, dict):
        return line
    inner = indent + "  "
    rows = (f"{inner}{json.dumps(key)}: {_laid_out(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


if __name__ == "__main__":
    (CHART / "values.schema.json").write_text(values_schema())
    (ROOT / "deploy" / "ebb.yaml").write_text(manifest())
