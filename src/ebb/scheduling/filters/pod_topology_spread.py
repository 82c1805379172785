"""DoNotSchedule constraints: count(domain) + self - min must stay within maxSkew."""

from collections.abc import Iterator

from ebb.model.reasons import Code, Reason, counted
from ebb.model.spec.rules import SpreadConstraint
from ebb.scheduling.framework import Check, FilterContext, refusing
from ebb.scheduling.layout import Layout
from ebb.scheduling.spread import (
    SpreadGroup,
    SpreadOnLayout,
    spread_group,
    with_default_spread,
)


def checks(context: FilterContext) -> Iterator[Check]:
    layout, shape = context.layout, with_default_spread(context, hard=True)
    for constraint in shape.spread:
        if constraint.hard:
            yield _has_key(layout, constraint)
            if group := spread_group(shape, constraint):
                yield _within_skew(layout, group, group.selects(shape))


def _has_key(layout: Layout, constraint: SpreadConstraint) -> Check:
    message = f"it spreads over {constraint.topology_key}, a label that the node lacks"
    lacks_key = layout.table.label(constraint.topology_key).codes < 0
    return refusing(Code.TOPOLOGY_SPREAD, lacks_key, message)


def _within_skew(layout: Layout, group: SpreadGroup, counts_itself: bool) -> Check:
    spread = SpreadOnLayout(layout, group)
    counter, domains = spread.counter, spread.counter.domains

    def why(node: int) -> Reason:
        if group.lacks_domains(domains.size):
            against = f"there are fewer domains than minDomains {group.min_domains}"
        else:
            emptiest = domains.names[(counter.counts + domains.padding).argmin()]
            against = f"{emptiest} has {spread.least()}"
        name = domains.names[domains.of_node[node]]
        pods = counted(int(counter.at(node)), "matching pod")
        message = (
            f"{group.topology_key}={name} has {pods} and {against}; maxSkew is {group.max_skew}"
        )
        return Reason(Code.TOPOLOGY_SPREAD, message)

    return Check(Code.TOPOLOGY_SPREAD, lambda nodes: spread.is_over(nodes, counts_itself), why)
