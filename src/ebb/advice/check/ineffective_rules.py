"""Rules that look as if they did something, and do not."""

from collections.abc import Iterator
from typing import NamedTuple

from ebb.model.location import Field
from ebb.model.objects import PodShape
from ebb.model.spec.rules import PodTerm, SpreadConstraint
from ebb.model.spec.selectors import NodeFilter
from ebb.scheduling.layout import Layout
from ebb.scheduling.spread import eligibility, spread_group

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class StatedRule(NamedTuple):
    """A spread or a pod affinity term, with its path in the pod's spec."""

    path: Field
    name: str
    rule: SpreadConstraint | PodTerm


def stated_rules(shape: PodShape) -> Iterator[StatedRule]:
    for index, constraint in enumerate(shape.spread):
        yield StatedRule(("topologySpreadConstraints", index), "spread", constraint)
    for name, key, required, preferred in (
        ("anti-affinity", "podAntiAffinity", shape.anti_affinity, shape.preferred_anti_affinity),
        ("affinity", "podAffinity", shape.affinity, shape.preferred_affinity),
    ):
        for index, term in enumerate(required):
            yield StatedRule(("affinity", key, _REQUIRED, index), name, term)
        for index, (_, term) in enumerate(preferred):
            path = ("affinity", key, _PREFERRED, index, "podAffinityTerm")
            yield StatedRule(path, f"preferred {name}", term)


def ineffective_rules(layout: Layout, shape: PodShape) -> Iterator[tuple[Field, str]]:
    """The field at fault, and why. The shape may be a template's, and there may be no nodes."""
    for path, name, rule in stated_rules(shape):
        if isinstance(rule, SpreadConstraint):
            name = f"spread over {rule.topology_key}"
            fault = _ineffective_spread(layout, shape, rule)
        else:
            # A required affinity that no pod meets has an effect: it is reported as broken.
            fault = None if name == "affinity" else _ineffective_term(layout, shape, rule)
        if fault:
            yield (*path, fault[0]), f"its {name} {fault[1]}"
    if not layout.table.nodes:
        return
    for index, (_, node_term) in enumerate(shape.preferred_nodes):
        if not layout.table.matching(NodeFilter(terms=(node_term,))).any():
            message = f"its preference for nodes with {node_term} matches no node"
            yield ("affinity", "nodeAffinity", _PREFERRED, index), message


def _no_node_has(layout: Layout, key: str) -> bool:
    return bool(layout.table.nodes) and not layout.table.label(key).values


def _ineffective_term(layout: Layout, shape: PodShape, term: PodTerm) -> tuple[str, str] | None:
    if term.selector is None:
        return "labelSelector", "has no labelSelector, and so matches no pod"
    if not (layout.rules.matching_all((term,)) or layout.cluster.term_matches(term, shape)):
        return "labelSelector", f"selects {term.selector}, which matches no pod"
    if _no_node_has(layout, term.topology_key):
        return "topologyKey", f"is over {term.topology_key}, a label that no node has"
    return None


def _ineffective_spread(
    layout: Layout, shape: PodShape, constraint: SpreadConstraint
) -> tuple[str, str] | None:
    group = spread_group(shape, constraint)
    if group is None:
        which = "no" if constraint.selector is None else "an empty"
        return "labelSelector", f"has {which} labelSelector, and so counts no pod"
    if _no_node_has(layout, group.topology_key):
        return "topologyKey", "uses a label that no node has"
    if not group.selects(shape):
        has_pods = layout.cluster.shapes_matching(group.namespace, group.selector)
        which = "does not match its own pods" if has_pods else "matches no pod"
        return "labelSelector", f"selects {group.selector}, which {which}"
    domains = layout.domains(group.topology_key, eligibility(shape, constraint))
    if domains.size == 1 and group.min_domains == 1:
        return "topologyKey", "has only one domain to spread across"
    return None
