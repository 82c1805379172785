"""Helm charts that have not been rendered. ebb reads only what `helm template` prints."""

import re
import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath

from ebb.model.reasons import listed

# Prometheus, Argo and Vault use the same braces, but none of these words.
_EXPRESSION = re.compile(
    rb"\{\{[^{}\n]*(\.(Values|Release|Chart|Capabilities|Files)\b|\b(include \"|toYaml ))"
)
_PARTS_OF_A_CHART = ("templates", "charts")


def charts_among(paths: Iterable[PurePosixPath]) -> dict[PurePosixPath, set[PurePosixPath]]:
    """The folder of each outermost chart, with the files in it that only Helm can read."""
    paths = list(paths)
    folders = {path.parent for path in paths if path.name == "Chart.yaml"}
    charts: dict[PurePosixPath, set[PurePosixPath]] = {}
    for path in paths:
        for folder in reversed(path.parents) if folders else ():
            if folder in folders and _belongs_to_chart(path.relative_to(folder)):
                charts.setdefault(folder, set()).add(path)
                break
    return charts


def _belongs_to_chart(path: PurePosixPath) -> bool:
    first = path.parts[0]
    return first in (*_PARTS_OF_A_CHART, "Chart.yaml") or first.startswith("values")


def chart_advice(charts: list[str]) -> str:
    what = f"{charts[0]} is a Helm chart, which ebb does not render"
    if len(charts) > 1:
        what = f"ebb does not render these {len(charts)} Helm charts: {listed(charts, 3)}"
    return f"{what}. {_render(shlex.quote(charts[0]))}"


def template_advice(data: bytes) -> str | None:
    """None unless the text has one of Helm's expressions."""
    found = _EXPRESSION.search(data)
    if found is None:
        return None
    line = data.count(b"\n", 0, found.start()) + 1
    return f"line {line}: this is a Helm template, which ebb does not render. {_render('CHART')}"


def _render(chart: str) -> str:
    return f"Run `helm template {chart} | ebb check -f -`"
