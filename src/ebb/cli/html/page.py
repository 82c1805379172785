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
from ebb.advice.savings import savings_of
from ebb.cli.commands.plan import provisioning_report
from ebb.cli.commands.plan.blockers_report import PlanReport
from ebb.cli.commands.plan.totals import Totals
from ebb.cli.commands.simulate import figures, recommendation_report
from ebb.cli.commands.simulate.answer import Answer
from ebb.cli.commands.simulate.pools import pool_table
from ebb.cli.commands.simulate.settings_to_copy import next_steps, settings_to_copy
from ebb.cli.html.node_map import DAEMONS, Zones, node_map
from ebb.cli.output.console import say
from ebb.cli.output.progress import progress_bar
from ebb.errors import InputError
from ebb.model.reasons import Reason, counted
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.view import ClusterView
from ebb.simulation.comparison import Comparison
from ebb.simulation.policies.registry import POLICIES, STOCK
from ebb.simulation.recommendation.frontier import Frontier
from ebb.simulation.setup import Trial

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
    answer: Answer | None = None,
    report: PlanReport | None = None,
    findings: Sequence[Finding] | None = None,
) -> None:
    comparison, frontier = (answer.comparison, answer.frontier) if answer else (None, None)
    # Every page has the map that `ebb plan` gives, so that two pages cannot disagree.
    with progress_bar() as progress:
        savings = report.savings if report else savings_of(view, PlanOptions(), progress)
    totals = report.totals if report else Totals(savings)
    why_partial = answer.why_partial if answer else totals.why_partial
    zones = node_map(savings)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    names = ["charts.js", "frontier.js"] if frontier else ["charts.js"]
    scripts = _scripts(*names) if comparison and not why_partial else []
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
        totals=totals,
        why_partial=why_partial,
        answer=answer,
        pools=pool_table(answer) if answer else None,
        next_steps=next_steps(answer) if answer else "",
        settings=settings_to_copy(answer) if answer else {},
        comparison=comparison,
        charts=_charts(comparison) if comparison else None,
        frontier=frontier,
        points=_points(answer, frontier) if answer and frontier else None,
        recommendation=recommendation_report,
        figures=figures,
        policies=POLICIES,
        report=report,
        advice=provisioning_report.sections(savings.advice) if report else None,
        advised=provisioning_report.summary(savings.advice),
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


def _points(answer: Answer, frontier: Frontier) -> list[dict[str, object]]:
    return [
        {
            "label": (
                f"{recommendation_report.policy_text(point.trial)} "
                f"({recommendation_report.autoscaler_text(answer, point.trial)}): "
                f"{figures.EVICTIONS.text(point.mean)} evictions"
            ),
            "name": f"{number}. {_short_name(answer, point.trial)}",
            "cost": answer.comparison.monthly(point.mean.cost).amount,
            "evictions": point.mean.evictions,
            "isEbb": POLICIES[point.trial.policy].is_ebb,
            "isBeaten": frontier.is_beaten(point),
            "isChosen": point is frontier.chosen,
        }
        for number, point in enumerate(frontier.points, 1)
    ]


def _short_name(answer: Answer, trial: Trial) -> str:
    if trial.policy != STOCK:
        return recommendation_report.policy_text(trial)
    return f"{STOCK}, {recommendation_report.autoscaler_text(answer, trial)}"
