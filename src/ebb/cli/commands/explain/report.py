"""What `ebb explain` and `ebb scale` print."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, message_lines, reasons_data, table
from ebb.model.objects import Pod
from ebb.model.ownership import workload_ref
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
            "zones": _remaining(explanation, "zone", _zone(explanation)),
            "nodes": _remaining(explanation, "node", _node),
        },
    }
    emit(form, data, explanation.warnings, lambda: _for_people(explanation))


def _victims_data(victims: Sequence[Victim]) -> list[dict[str, Any]]:
    return [
        {"pod": pod.key, "node": pod.node_name or None, "reasons": reasons_data(reasons)}
        for pod, reasons in victims
    ]


def _node(pod: Pod) -> str | None:
    return pod.node_name or None


def _zone(explanation: Explanation) -> Callable[[Pod], str | None]:
    return lambda pod: explanation.zone_of_node[pod.node_name]


def _remaining(
    explanation: Explanation, noun: str, place: Callable[[Pod], str | None]
) -> list[dict[str, Any]]:
    now = Counter(map(place, explanation.pods))
    ebb = now - Counter(place(victim.pod) for victim in explanation.victims)
    stock = now - Counter(place(victim.pod) for victim in explanation.stock)
    return [
        {noun: name, "now": now[name], "ebb": ebb[name], "stock": stock[name]}
        for name in sorted(now, key=lambda name: name or "")
    ]


def _for_people(explanation: Explanation) -> Iterator[RenderableType]:
    pods, zone = counted(len(explanation.pods), "pod"), _zone(explanation)
    title = f"{workload_ref(explanation.replica_set)}: {pods} to {explanation.replicas}"
    yield Text(title, style="bold")
    if explanation.victims:
        rows = [
            (pod.name, pod.node_name or _NONE, zone(pod) or _NONE, message_lines(reasons))
            for pod, reasons in explanation.victims
        ]
        yield from ("", columns(("GOES", "NODE", "ZONE", "WHY"), rows))
    if any(explanation.zone_of_node.values()):
        yield from ("", _remaining_table("zone", _remaining(explanation, "zone", zone)))
    if explanation.pods:
        yield from ("", _remaining_table("node", _remaining(explanation, "node", _node)))


def _remaining_table(noun: str, rows: list[dict[str, Any]]) -> Table:
    counts = ("NOW", "LEFT BY EBB", "LEFT BY STOCK")
    result = table(noun.upper(), *counts, right=counts)
    for row in rows:
        style = "red" if noun == "zone" else "dim"
        cells = (
            Text(str(row[side]), "" if row[side] else style) for side in ("now", "ebb", "stock")
        )
        result.add_row(row[noun] or _NONE, *cells)
    return result
