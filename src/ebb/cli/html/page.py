"""One HTML file that needs no network. Names from the cluster are escaped, and reach no script."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from ebb import __version__
from ebb.advice.check.findings import Finding
from ebb.capacity.provisioning.advice import Advice
from ebb.cli.commands.plan import provisioning_report
from ebb.cli.commands.plan.blockers_report import PlanReport
from ebb.cli.commands.simulate import figures, recommendation_report
from ebb.cli.html.node_map import DAEMONS, Zones, node_map
from ebb.cli.output.console import say
from ebb.cli.output.progress import progress_bar
from ebb.errors import InputError
from ebb.model.reasons import Reason, counted
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from ebb.moves.view import ClusterView
from ebb.simulation.comparison import Comparison
from ebb.simulation.policies.registry import POLICIES, STOCK
from ebb.simulation.recommendation.frontier import Frontier

_COLOURED_WORKLOADS = 10
_POLICY_COLOURS = {
    STOCK: "#1f2933",
    "zone-counter": "#d98e04",
    "rank-fewest-pods": "#c0508f",
    "descheduler": "#d1491c",
    "ebb-standing": "#7cbf6b",
    "ebb-standing-taint": "#1b7f4d",
    "ebb": "#56b4e9",
    "ebb-taint": "#0b62c4",
    "ebb-consolidate": "#4b2bd1",
    "ebb-shelter": "#00a3a3",
}
_OTHER_COLOURS = ("#7b52ab", "#8c6239", "#b5a300", "#e88ab5", "#9a9af0")


def write_page(
    path: Path,
    command: str,
    view: ClusterView,
    warnings: Sequence[Reason],
    *,
    comparison: Comparison | None = None,
    frontier: Frontier | None = None,
    report: PlanReport | None = None,
    advice: Advice | None = None,
    findings: Sequence[Finding] | None = None,
) -> None:
    with progress_bar() as progress:
        zones = node_map(view, report.plan if report else make_plan(view, PlanOptions(), progress))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    names = ["charts.js", "frontier.js"] if frontier else ["charts.js"]
    scripts = _scripts(*names) if comparison else []
    tiles = [tile for zone in zones.values() for tile in zone]
    text = environment.get_template("page.html").render(
        command=command,
        version=__version__,
        warnings=warnings,
        scripts=scripts,
        allowed_scripts=" ".join(map(_digest, scripts)) or "'none'",
        zones=zones,
        statuses=Counter(tile.status.value for tile in tiles),
        ebbing=Counter(tile.ebbing for tile in tiles if tile.ebbing),
        paints=_paints(zones),
        comparison=comparison,
        charts=_charts(comparison) if comparison else None,
        frontier=frontier,
        points=_points(frontier, comparison) if frontier and comparison else None,
        recommendation=recommendation_report,
        figures=figures,
        policies=POLICIES,
        report=report,
        advice=provisioning_report.sections(advice) if advice else None,
        advised=provisioning_report.summary(advice) if advice else None,
        findings=findings,
    )
    try:
        path.write_text(text, encoding="utf-8", errors="xmlcharrefreplace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    say(f"Wrote {path}")


def _scripts(*names: str) -> list[str]:
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    ours = [files(__package__).joinpath("assets", name).read_text("utf-8") for name in names]
    # A browser normalises the line ends of a script before it hashes it.
    return [script.replace("\r\n", "\n") for script in (get_plotlyjs(), *ours)]


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _paints(zones: Zones) -> dict[str, str]:
    """The CSS class of each workload that has a colour of its own."""
    shares: dict[str, float] = {}
    for tenant in (tenant for tiles in zones.values() for tile in tiles for tenant in tile.tenants):
        shares[tenant.workload] = shares.get(tenant.workload, 0) + tenant.share
    daemons = {DAEMONS: "daemons"} if shares.pop(DAEMONS, None) is not None else {}
    largest = sorted(shares, key=lambda name: (-shares[name], name))[:_COLOURED_WORKLOADS]
    return daemons | {name: f"w{index}" for index, name in enumerate(largest)}


def _charts(comparison: Comparison) -> dict[str, object]:
    def mean(policy: str, name: str) -> list[float]:
        runs = [getattr(run.series, name) for run in comparison.outcomes[policy]]
        return list(np.mean(runs, axis=0).round(3).tolist())

    others = (policy for policy in POLICIES if policy not in _POLICY_COLOURS)
    colours = _POLICY_COLOURS | dict(zip(others, _OTHER_COLOURS, strict=True))
    return {
        "hours": mean(STOCK, "hours"),
        "warmUp": comparison.setup.warm_up / 3600,
        "bound": mean(STOCK, "bound"),
        "policies": {
            policy: {
                "colour": colours[policy],
                "isBold": policy == STOCK or POLICIES[policy].is_ebb,
                "nodes": mean(policy, "nodes"),
                "skew": mean(policy, "over_skew_share"),
                "gap": mean(policy, "zone_gap"),
            }
            for policy in comparison.outcomes
        },
    }


def _points(frontier: Frontier, comparison: Comparison) -> list[dict[str, object]]:
    return [
        {
            "label": (
                f"{recommendation_report.policy_text(point.trial)} "
                f"({recommendation_report.autoscaler_text(point.trial)}): "
                f"{figures.EVICTIONS.text(point.mean)} evictions"
            ),
            "cost": comparison.monthly(point.mean.cost).amount,
            "evictions": point.mean.evictions,
            "isEbb": POLICIES[point.trial.policy].is_ebb,
            "isBeaten": frontier.is_beaten(point),
            "isChosen": point is frontier.chosen,
        }
        for point in frontier.points
    ]
