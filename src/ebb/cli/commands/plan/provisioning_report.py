"""A plan's advice on provisioning: as data, and as tables for the terminal and the page."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ebb.model.markers import CAPACITY_TYPE
from ebb.autoscalers.node_types import Offering
from ebb.capacity.provisioning.advice import Advice, new_node_name
from ebb.cli.output.console import message_lines, reasons_data
from ebb.model.moves import MoveKind
from ebb.model.objects import Pod
from ebb.model.reasons import counted, listed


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
        "replace": [
            {
                "nodes": swap.nodes,
                "with": {"node": new_node_name(index), **_offering_data(swap.offering)},
                "saving": round(swap.saving, 6),
                "moves": [
                    {"pod": pod.key, "to": to or new_node_name(index), "how": _how(advice, pod)}
                    for pod, to in swap.moves
                ],
            }
            for index, swap in enumerate(advice.swaps, len(added))
        ],
        "prices": "stated" if advice.catalog.is_stated else "by-size",
    }


def _how(advice: Advice, pod: Pod) -> str:
    is_replaced_first = pod.key in advice.replaced_first
    return (MoveKind.REPLACE_FIRST if is_replaced_first else MoveKind.EVICT_FIRST).value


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
            ", ".join(swap.nodes),
            named(swap.offering),
            monthly(swap.saving).number,
            listed(sorted(f"{pod.key} to {to or 'the new node'}" for pod, to in swap.moves)),
        )
        for swap in advice.swaps
    ]
    price, saving = f"{currency}/month", f"Saves {currency}/month"
    tables = (
        AdviceTable("Nodes to provision", ("Provision", "Type", price, "For"), added),
        AdviceTable("Pods that no new node would help", ("No node for", "Why"), unplaced),
        AdviceTable("Replacements that pay", ("Replace", "With", saving, "Moves"), swaps),
    )
    return [table for table in tables if table.rows]


def summary(advice: Advice) -> str:
    added, swaps, parts = advice.provisioning, advice.swaps, []
    monthly = advice.catalog.pricing.monthly
    if added.nodes:
        kinds = Counter(new_node.offering.type.name for new_node in added.nodes)
        bought = ", ".join(f"{count} {name}" for name, count in kinds.items())
        pods = counted(sum(len(new_node.pods) for new_node in added.nodes), "waiting pod")
        parts.append(f"Provision {bought} for {pods}, at {monthly(added.price)}.")
    if swaps:
        saving = sum(swap.saving for swap in swaps)
        nodes = counted(sum(len(swap.nodes) for swap in swaps), "node")
        parts.append(f"Replacing {nodes} with cheaper ones saves {monthly(saving)}.")
    return " ".join(parts)


def named(offering: Offering) -> str:
    spot = " (spot)" if offering.labels.get(CAPACITY_TYPE) == "spot" else ""
    return offering.type.name + spot + (f" in {offering.zone}" if offering.zone else "")


def _names(pods: list[Pod]) -> str:
    return listed(sorted(pod.key for pod in pods))
