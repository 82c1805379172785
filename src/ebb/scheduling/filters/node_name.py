"""A pod that is tied to one node."""

from collections.abc import Iterator

from ebb.model.reasons import Code
from ebb.scheduling.framework import Check, FilterContext, refusing


def checks(context: FilterContext) -> Iterator[Check]:
    table, name = context.layout.table, context.pod.only_node
    if name:
        others = table.positions != table.position.get(name, -1)
        yield refusing(Code.NODE_NAME, others, f"the pod is tied to node {name}")
