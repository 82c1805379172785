"""Rules as they hold for a pod at rest: is it met where the pod is, and would it be elsewhere.

The filters ask whether a pod may arrive. This asks the same of preferences, and of pods that stay.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from ebb.model.objects import PodShape
from ebb.model.reasons import Code, Reason
from ebb.model.spec.rules import PodTerm
from ebb.model.spec.selectors import ANY_NODE, NodeFilter
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask, Nodes
from ebb.scheduling.rule_index import IndexedTerm
from ebb.scheduling.spread import SpreadGroup, SpreadOnLayout, spread_groups

_FULL_WEIGHT = 100


class PlacementRule(NamedTuple):
    """A spread or affinity rule, as a test of nodes."""

    reason: Reason
    """Its message names the rule, as a noun."""
    weight: int
    unmet: Callable[[Nodes, bool], Mask]
    """The flag says whether the pod is on each of those nodes now, and so among their counts."""


def preferences(layout: Layout, shape: PodShape, only_own: bool = False) -> Iterator[PlacementRule]:
    """The pod's own, and those of other pods that would rather not have it near."""
    for weight, node_term in shape.preferred_nodes:
        yield on_nodes(layout, NodeFilter(terms=(node_term,)), weight, "preferred")
    for weight, term in shape.preferred_affinity:
        yield near(layout, shape, (term,), weight, "preferred")
    for weight, term in shape.preferred_anti_affinity:
        yield apart(layout, shape, term, layout.rules.matching_all((term,)), weight, "preferred")
    for term, weight, carriers in layout.rules.preferred_anti_affinity.selecting(shape):
        if shape not in carriers and not only_own:
            yield apart(layout, shape, term, carriers, weight, "preferred", "another pod's")
    yield from (
        within_skew(layout, shape, group) for group in spread_groups(shape) if not group.hard
    )


def requirements(layout: Layout, shape: PodShape) -> Iterator[PlacementRule]:
    if shape.node_filter != ANY_NODE:
        yield on_nodes(layout, shape.node_filter, _FULL_WEIGHT, "required")
    if shape.affinity:
        yield near(layout, shape, shape.affinity, _FULL_WEIGHT, "required")
    for term in shape.anti_affinity:
        yield apart(
            layout, shape, term, layout.rules.matching_all((term,)), _FULL_WEIGHT, "required"
        )
    yield from (within_skew(layout, shape, group) for group in spread_groups(shape) if group.hard)


def _code(force: str, rule: Code) -> Code:
    return rule if force == "required" else Code(f"preferred-{rule}")


def on_nodes(layout: Layout, rule: NodeFilter, weight: int, force: str) -> PlacementRule:
    matching = layout.table.matching(rule)
    reason = Reason(_code(force, Code.NODE_AFFINITY), f"its {force} affinity for nodes with {rule}")
    return PlacementRule(reason, weight, lambda nodes, _: ~matching[nodes])


def near(
    layout: Layout, shape: PodShape, terms: tuple[PodTerm, ...], weight: int, force: str
) -> PlacementRule:
    partners = layout.rules.matching_all(terms)
    keys = list(dict.fromkeys(term.topology_key for term in terms))
    counters = [
        layout.counter(partners, layout.domains(key), skips_terminating=True) for key in keys
    ]

    def unmet(nodes: Nodes, is_there: bool) -> Mask:
        itself = is_there and shape in partners
        # The only pod of a group that wants its own kind lacks nothing but a label.
        is_alone = shape in partners and all(counter.total <= itself for counter in counters)
        lacks = (
            counter.domains.of_node[nodes] < 0 if is_alone else counter.at(nodes) <= itself
            for counter in counters
        )
        return reduce(or_, lacks)

    wanted = " and ".join(dict.fromkeys(str(term.selector or "nothing") for term in terms))
    message = f"its {force} affinity for a pod with {wanted} in the same {' and '.join(keys)}"
    return PlacementRule(Reason(_code(force, Code.POD_AFFINITY), message), weight, unmet)


def staying_near(layout: Layout, preference: IndexedTerm, source: int) -> PlacementRule | None:
    """Not to leave a domain as the last partner of pods that prefer to have one there."""
    term, weight, carriers = preference
    domains = layout.domains(term.topology_key)
    followers = layout.counter(carriers, domains, skips_terminating=True)
    partners = layout.counter(layout.rules.matching_all((term,)), domains, skips_terminating=True)

    def unmet(nodes: Nodes, _: bool) -> Mask:
        leaves: Mask = domains.of_node[nodes] != domains.of_node[source]
        return leaves & bool(followers.at(source) and not partners.at(source))

    pods = f"a pod with {term.selector} in the same {term.topology_key}"
    reason = Reason(Code.PREFERRED_POD_AFFINITY, f"another pod's preferred affinity for {pods}")
    return PlacementRule(reason, weight, unmet) if followers.at(source) else None


def apart(
    layout: Layout,
    shape: PodShape,
    term: PodTerm,
    others: Iterable[PodShape],
    weight: int,
    force: str,
    whose: str = "its",
) -> PlacementRule:
    counter = layout.counter(others, layout.domains(term.topology_key), skips_terminating=True)
    pods = f"pods with {term.selector} in the same {term.topology_key}"
    message = f"{whose} {force} anti-affinity to {pods}"
    reason = Reason(_code(force, Code.POD_ANTI_AFFINITY), message)
    is_counted = shape in counter.shapes
    return PlacementRule(
        reason, weight, lambda nodes, is_there: counter.at(nodes) > (is_there and is_counted)
    )


def within_skew(layout: Layout, shape: PodShape, group: SpreadGroup) -> PlacementRule:
    spread, is_counted = SpreadOnLayout(layout, group), group.selects(shape)

    def unmet(nodes: Nodes, is_there: bool) -> Mask:
        return spread.is_over(nodes, is_counted and not is_there)

    code, kind = (
        (Code.TOPOLOGY_SPREAD, "hard") if group.hard else (Code.SOFT_TOPOLOGY_SPREAD, "soft")
    )
    over = f"{group.topology_key} (maxSkew {group.max_skew})"
    message = f"the {kind} spread of {group.selector} over {over}"
    return PlacementRule(Reason(code, message), _FULL_WEIGHT, unmet)
