"""The pod's nodeSelector and required node affinity, and any that its scheduler adds."""

from collections.abc import Iterator

from ebb.model.reasons import Code
from ebb.model.spec.selectors import ANY_NODE, NodeFilter
from ebb.scheduling.framework import Check, FilterContext, refusing


def checks(context: FilterContext) -> Iterator[Check]:
    stated = {
        "it": context.pod.shape.node_filter,
        "its scheduler": NodeFilter(terms=context.profile.added_terms),
    }
    for who, rule in stated.items():
        if rule != ANY_NODE:
            rejected = ~context.layout.table.matching(rule)
            yield refusing(Code.NODE_AFFINITY, rejected, f"{who} requires a node with {rule}")
