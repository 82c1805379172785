"""What `ebb demo` draws."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from rich.console import RenderableType
from rich.text import Text

from ebb.cli.output.console import table
from ebb.model.cluster import Cluster
from ebb.model.objects import Pod
from ebb.model.refs import Ref
from ebb.model.whatif import WhatIf
from ebb.sandbox.demo import TARGETS, DemoClusters
from ebb.sandbox.demo_eviction import START_SECONDS, EvictionOutcome
from ebb.scheduling.spread import spread_groups
from ebb.steering.replica_sets import replica_set_for

_HEADERS = ("BEFORE", "STOCK KUBERNETES", "WITH EBB")
_COLOURS = dict(zip(TARGETS, ("cyan", "magenta", "yellow"), strict=True))


def draw_comparison(comparison: DemoClusters) -> Iterator[RenderableType]:
    before = comparison.before
    zones = sorted({node.zone or "" for node in before.nodes.values()})
    steps = (f"{ref.name} {len(_pods(before, ref))} to {count}" for ref, count in TARGETS.items())
    yield Text(f"Scaled down: {', '.join(steps)}.", style="bold")
    yield "Each has a hard zone spread with maxSkew 1. A letter is a pod.\n"

    drawing = table("", *_HEADERS)
    drawing.padding = (0, 2)

    def row(label: str, cell: Callable[[Cluster], Text]) -> None:
        drawing.add_row(label, *map(cell, comparison))

    for name, node in sorted(before.nodes.items()):
        row(f"zone {node.zone}  node {name}", partial(_node_cell, node=name))
    drawing.add_row("")
    for ref in TARGETS:
        row(f"{ref.name} in {'/'.join(zones)}", partial(_spread_cell, ref=ref))
    row(
        "empty nodes",
        lambda cluster: Text(str(sum(not _node_pods(cluster, name) for name in cluster.nodes))),
    )
    yield drawing


def draw_evictions(outcomes: list[EvictionOutcome]) -> Iterator[RenderableType]:
    """There are outcomes only if the demo ran on a real control plane."""
    if not outcomes:
        return
    yield Text(
        "\nThen a node is cordoned, and a single replica on it is asked to leave.", style="bold"
    )
    yield f"Its budget says minAvailable: 1, and it takes {START_SECONDS} s to turn Ready.\n"
    drawing = table("", _HEADERS[1], f"{_HEADERS[2]} --evacuate")
    drawing.padding = (0, 2)
    drawing.add_row("its eviction", *map(_eviction_cell, outcomes))
    drawing.add_row("fewest Ready pods", *(str(outcome.fewest_ready) for outcome in outcomes))
    yield drawing


def _eviction_cell(outcome: EvictionOutcome) -> Text:
    if outcome.is_evicted:
        return Text(f"admitted after {outcome.seconds:.0f} s", "green")
    return Text(f"still refused after {outcome.seconds:.0f} s", "bold red")


def _pods(cluster: Cluster, ref: Ref) -> list[Pod]:
    return cluster.active_pods(replica_set_for(cluster, ref))


def _node_pods(cluster: Cluster, node: str) -> Counter[Ref]:
    return Counter(ref for ref in TARGETS for pod in _pods(cluster, ref) if pod.node_name == node)


def _node_cell(cluster: Cluster, node: str) -> Text:
    letters = [(ref.name[0] * n, _COLOURS[ref]) for ref, n in _node_pods(cluster, node).items()]
    return Text.assemble(*letters) if letters else Text("-", "dim")


def _spread_cell(cluster: Cluster, ref: Ref) -> Text:
    spread = spread_groups(_pods(cluster, ref)[0].shape)[0]
    counts = [count for _, count in sorted(spread.counts(WhatIf(cluster)).items())]
    if not spread.is_broken(counts):
        verdict = "ok", "green"
    else:
        verdict = "over maxSkew" if all(counts) else "zone empty", "bold red"
    return Text.assemble("/".join(map(str, counts)), "  ", verdict)
