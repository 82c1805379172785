"""A plan's advice on provisioning: as data, and as tables for the terminal and the page."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ebb.autoscalers.node_types import Offering
from ebb.capacity.provisioning.advice import Advice
from ebb.capacity.replacement.check import Replacement
from ebb.capacity.replacement.chooser import new_node_name
from ebb.cli.output.console import message_lines, reasons_data
from ebb.model.markers import CAPACITY_TYPE
from ebb.model.money import PriceSource
from ebb.model.objects import Pod
from ebb.model.printable import printable
from ebb.model.reasons import counted, listed

_PRICES = {PriceSource.BY_SIZE: "by-size", PriceSource.METRICS: "metrics"}


class AdviceTable(NamedTuple):
    """One table of the advice."""

    title: str
    headers: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def advice_data(advice: Advice) -> dict[str, object]:
    added = advice.provisioning.nodes
    return {
        "provision": [
            {
                "node": new_node_name(index),
                **_offering_data(offering),
                "pods": sorted(pod.key for pod in pods),
            }
            for index, (offering, pods) in enumerate(added)
        ],
        "unplaced": [
            {"pod": pod.key, "reasons": reasons_data(reasons)}
            for pod, reasons in advice.provisioning.unplaced
        ],
        "replace": replacements_data(advice.swaps),
        "prices": _PRICES.get(advice.catalog.pricing.source, "stated"),
    }


def replacements_data(replacements: Sequence[Replacement]) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    for each in replacements:
        add = [
            {"node": node.name, **_offering_data(placeholder.offering)}
            for node, placeholder in zip(each.new_nodes, each.swap.add, strict=True)
        ]
        moves = [{"pod": move.pod.key, "to": move.to, "how": move.how.value} for move in each.moves]
        swap = {"nodes": each.swap.nodes, "with": add[0], "add": add}
        entries.append({**swap, "saving": round(each.swap.saving, 6), "moves": moves})
    return entries


def _offering_data(offering: Offering) -> dict[str, object]:
    kind = offering.type
    return {"type": kind.name, "zone": offering.zone, "price": round(kind.price, 6)}


def sections(advice: Advice) -> list[AdviceTable]:
    """A table with no rows is left out."""
    monthly, currency = advice.catalog.pricing.monthly, advice.catalog.pricing.currency
    added = [
        (new_node_name(index), named(offering), monthly(offering.type.price).number, _names(pods))
        for index, (offering, pods) in enumerate(advice.provisioning.nodes)
    ]
    stuck: dict[str, list[Pod]] = {}
    for pod, reasons in advice.provisioning.unplaced:
        stuck.setdefault(message_lines(reasons), []).append(pod)
    unplaced = [(listed([pod.key for pod in pods], 1), why) for why, pods in stuck.items()]
    swaps = [
        (
            ", ".join(each.swap.nodes),
            ", ".join(named(placeholder.offering) for placeholder in each.swap.add),
            monthly(each.swap.saving).number,
            printable(listed(sorted(f"{move.pod.key} to {move.to}" for move in each.moves))),
        )
        for each in advice.swaps
    ]
    price, saving = f"{currency}/month", f"Saves {currency}/month"
    tables = (
        AdviceTable("Nodes to provision", ("Provision", "Type", price, "For"), added),
        AdviceTable("Pods that no new node would help", ("No node for", "Why"), unplaced),
        AdviceTable("Replacements that pay", ("Replace", "With", saving, "Moves"), swaps),
    )
    return [table for table in tables if table.rows]


def summary(advice: Advice) -> str:
    """What the Pending pods need. That cost is in no saving."""
    added = advice.provisioning
    if not added.nodes:
        return ""
    kinds = Counter(new_node.offering.type.name for new_node in added.nodes)
    bought = ", ".join(f"{count} {name}" for name, count in kinds.items())
    pods = counted(sum(len(new_node.pods) for new_node in added.nodes), "waiting pod")
    return f"Provision {bought} for {pods}, at {advice.catalog.pricing.monthly(added.price)}."


def named(offering: Offering) -> str:
    spot = " (spot)" if offering.labels.get(CAPACITY_TYPE) == "spot" else ""
    return offering.type.name + spot + (f" in {offering.zone}" if offering.zone else "")


def _names(pods: list[Pod]) -> str:
    return printable(listed(sorted(pod.key for pod in pods)))
