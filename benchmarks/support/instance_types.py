"""Real instance types, from a CSV file of EC2's sizes and on-demand prices.

It has the columns name, category, generation, arch, vcpu, alloc_cpu, alloc_memory, pods and
usd_hour.
"""

import csv
import json

from ebb.autoscalers.node_types import NodeType
from ebb.inputs.files.versioned import amount

_TYPICAL = {f"{category}{kind}" for category in "cmr" for kind in ("6a", "6i", "7i")}


def typical(path, zones=()):
    """Nine families, up to 32 cpus."""
    return [_node_type(row, zones) for row in _rows(path) if row["name"].split(".")[0] in _TYPICAL]


def wide(path, zones=()):
    """Every c, m and r type from the fifth generation."""
    rows = (row for row in _rows(path) if row["category"] in ("c", "m", "r"))
    return [_node_type(row, zones) for row in rows if int(row["generation"]) >= 5]


def write_price_file(types, path):
    """A plain list, as a user would write it."""
    listed = [
        {"name": each.name, "price": each.price, "allocatable": quantities(each.allocatable)}
        for each in types
    ]
    path.write_text(json.dumps({"version": 1, "nodeTypes": listed}))
    return path


def quantities(room):
    return {"cpu": f"{room['cpu']}m", "memory": str(room["memory"]), "pods": str(room["pods"])}


def _rows(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return [row for row in rows if row["arch"] == "amd64" and 2 <= int(row["vcpu"]) <= 32]


def _node_type(row, zones):
    stated = {"cpu": row["alloc_cpu"], "memory": row["alloc_memory"], "pods": row["pods"]}
    room = {resource: amount(resource, size, row["name"]) for resource, size in stated.items()}
    return NodeType(row["name"], float(row["usd_hour"]), room, tuple(zones))
