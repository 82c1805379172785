"""Writes deploy/ebb.yaml from the chart's defaults: `make manifest`."""

from tests.support.tools import ROOT, render

HEAD = """\
# Rendered from charts/ebb by `make manifest`. No image is published: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-ebb
"""


def manifest():
    done = render("--no-hooks")
    done.check_returncode()
    return HEAD + done.stdout


if __name__ == "__main__":
    (ROOT / "deploy" / "ebb.yaml").write_text(manifest())
