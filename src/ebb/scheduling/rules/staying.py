"""The required rules of the pods that stay. The scheduler ignores these, so a plan must not."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ebb.model.objects import PodShape
from ebb.model.reasons import Code, Reason
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import Mask, Nodes, Numbers
from ebb.scheduling.rules.placement import PlacementRule, near, within_skew
from ebb.scheduling.rules.redundancy import KeepsQuorum, KeepsZones, redundancy_rules
from ebb.scheduling.spread import SpreadGroup, SpreadOnLayout, hard_spreads

# More than any number of preferences.
_WEIGHT = 1_000_000


class StayingRule(NamedTuple):
    """A required rule that other pods' moves can break."""

    counts: frozenset[PodShape]
    """The shapes whose moves can break it."""
    breach: Callable[[], Reason | None]
    """Only if the layout is now worse than it was at first."""
    placement_rule_for: Callable[[PodShape], PlacementRule | None]
    """Steers a moving pod to where it keeps the rule."""
    accept: Callable[[], None]
    """Makes the present layout the one to compare with."""


class StayingRules:
    """Make it before any pod moves."""

    def __init__(self, layout: Layout, keeps_redundancy: bool = True) -> None:
        self.rules = [_spread(layout, group) for group in hard_spreads(layout.cluster)]
        dependents = [shape for shape in layout.cluster.shapes_with_pod_terms if shape.affinity]
        dependents.sort(key=lambda shape: min(layout.cluster.pods_by_shape[shape]))
        self.rules += [_partners(layout, shape) for shape in dependents]
        if keeps_redundancy:
            self.rules += map(_redundancy, redundancy_rules(layout))
        self._by_shape: defaultdict[PodShape, list[int]] = defaultdict(list)
        for index, rule in enumerate(self.rules):
            for shape in rule.counts:
                self._by_shape[shape].append(index)

    def accept_as_it_is(self) -> None:
        """What the pods that are moving anyway do to the rules is no plan's fault."""
        for rule in self.rules:
            rule.accept()

    def touching(self, shapes: Iterable[PodShape]) -> list[StayingRule]:
        indexes = {index for shape in shapes for index in self._by_shape.get(shape, ())}
        return [self.rules[index] for index in sorted(indexes)]


def _redundancy(kept: KeepsZones | KeepsQuorum) -> StayingRule:
    placement = PlacementRule(kept.rule, _WEIGHT, kept.unmet)
    return StayingRule(
        kept.shapes, lambda: kept.breach if kept.lost() else None, lambda _: placement, kept.accept
    )


def _spread(layout: Layout, group: SpreadGroup) -> StayingRule:
    spread = SpreadOnLayout(layout, group)

    before = 0

    def accept() -> None:
        nonlocal before
        before = spread.excess()

    def breach() -> Reason | None:
        if spread.excess() <= before:
            return None
        return Reason(
            Code.TOPOLOGY_SPREAD,
            f"the pods with {group.selector} that stay would be over maxSkew {group.max_skew} "
            f"across {group.topology_key}. Make room where the moving pods are counted now",
        )

    def placement_rule_for(shape: PodShape) -> PlacementRule | None:
        # The filter sees to a pod that states the constraint itself.
        stated = (
            (constraint.selector, constraint.topology_key, constraint.max_skew, constraint.hard)
            for constraint in shape.spread
        )
        if (group.selector, group.topology_key, group.max_skew, True) in stated:
            return None
        return within_skew(layout, shape, group)._replace(weight=_WEIGHT)

    return StayingRule(spread.counter.shapes, breach, placement_rule_for, accept)


def _partners(layout: Layout, dependent: PodShape) -> StayingRule:
    need = near(layout, dependent, dependent.affinity, _WEIGHT, "required")
    pods = (pod for pod in layout.cluster.pods_by_shape[dependent].values() if pod.active)
    places = {
        node: pod
        for pod in sorted(pods, key=lambda pod: pod.key)
        if (node := layout.node_of(pod)) is not None
    }
    served = np.array(sorted(places), dtype=np.int64)
    domains = [layout.domains(term.topology_key).of_node for term in dependent.affinity]

    def accept() -> None:
        nonlocal served
        served = served[~need.unmet(served, True)]

    def stranded() -> Numbers:
        return served[need.unmet(served, True) & layout.is_open[served]]

    def breach() -> Reason | None:
        if not len(nodes := stranded()):
            return None
        pod = places[int(nodes[0])]
        message = f"{pod.key} stays, and would lose {need.reason.message}. Make room beside it"
        return Reason(Code.STRANDS_POD, message, (str(pod.ref),))

    def helps_none(nodes: Nodes, _: bool) -> Mask:
        waiting = stranded()
        if not len(waiting):
            return layout.table.positions[nodes] < 0
        return ~reduce(or_, (np.isin(domain[nodes], domain[waiting]) for domain in domains))

    accept()
    partners = layout.rules.matching_all(dependent.affinity)
    return StayingRule(partners, breach, lambda _: need._replace(unmet=helps_none), accept)
