"""What `ebb explain` and `ebb scale` print."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, message_lines, reasons_data, table
from ebb.model.objects import Pod
from ebb.model.ownership import workload_ref
from ebb.model.printable import printable
from ebb.model.reasons import counted
from ebb.steering.chooser import Victim
from ebb.steering.explanation import Explanation

_NONE = "<none>"


def print_explanation(form: str, explanation: Explanation) -> None:
    data = {
        "workload": str(workload_ref(explanation.replica_set)),
        "replicaSet": explanation.replica_set.ref.name,
        "pods": len(explanation.pods),
        "replicas": explanation.replicas,
        "victims": _victims_data(explanation.victims),
        "stock": _victims_data(explanation.stock),
        "remaining": {
            "zones": _remaining(explanation, "zone"),
            "nodes": _remaining(explanation, "node"),
        },
    }
    emit(form, data, explanation.warnings, lambda: _for_people(explanation))


def _victims_data(victims: Sequence[Victim]) -> list[dict[str, Any]]:
    return [
        {"pod": pod.key, "node": pod.node_name or None, "reasons": reasons_data(reasons)}
        for pod, reasons in victims
    ]


def _remaining(explanation: Explanation, noun: str) -> list[dict[str, Any]]:
    """The pods in each zone, or on each node."""

    def place(pod: Pod) -> str | None:
        return explanation.zone_of_node[pod.node_name] if noun == "zone" else pod.node_name or None

    now = Counter(map(place, explanation.pods))
    ebb = now - Counter(place(victim.pod) for victim in explanation.victims)
    stock = now - Counter(place(victim.pod) for victim in explanation.stock)
    return [
        {noun: name, "now": now[name], "ebb": ebb[name], "stock": stock[name]}
        for name in sorted(now, key=lambda name: name or "")
    ]


def _for_people(explanation: Explanation) -> Iterator[RenderableType]:
    pods, zones = counted(len(explanation.pods), "pod"), explanation.zone_of_node
    title = f"{workload_ref(explanation.replica_set)}: {pods} to {explanation.replicas}"
    yield Text(printable(title), style="bold")
    if explanation.victims:
        rows = []
        for pod, reasons in explanation.victims:
            zone = zones[pod.node_name] or _NONE
            rows.append((pod.name, pod.node_name or _NONE, zone, message_lines(reasons)))
        yield from ("", columns(("GOES", "NODE", "ZONE", "WHY"), rows))
    if any(zones.values()):
        yield from ("", _remaining_table(explanation, "zone"))
    if explanation.pods:
        yield from ("", _remaining_table(explanation, "node"))


def _remaining_table(explanation: Explanation, noun: str) -> Table:
    counts = ("NOW", "LEFT BY EBB", "LEFT BY STOCK")
    result = table(noun.upper(), *counts, right=counts)
    for row in _remaining(explanation, noun):
        style = "red" if noun == "zone" else "dim"
        cells = (
            Text(str(row[side]), "" if row[side] else style) for side in ("now", "ebb", "stock")
        )
        result.add_row(row[noun] or _NONE, *cells)
    return result
