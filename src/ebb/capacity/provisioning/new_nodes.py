"""The cheapest new nodes that ebb can find for pods that have no place.

Pods are packed, largest first, onto nodes of the type that is the best value for them all. Each
node then shrinks to the cheapest type that holds its pods. A few leading types are tried in turn.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ebb.autoscalers.node_types import Offering
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.provisioning.template_nodes import (
    NewNode,
    TemplateNodes,
    with_enough_template_nodes,
)
from ebb.model.objects import Node, Pod, size_of
from ebb.model.reasons import Code, Reason
from ebb.moves.view import ClusterView
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.moving_pods import MovingPod, largest_first
from ebb.scheduling.no_place import objections
from ebb.scheduling.placer import Placements

_TYPES_TRIED, _MAX_ROUNDS = 3, 4
_FEW_OFFERINGS = 60


class Provisioning(NamedTuple):
    """The new nodes for some pods, and the pods that none would help."""

    nodes: list[NewNode]
    unplaced: list[tuple[Pod, list[Reason]]]
    others: list[tuple[Pod, str]]
    """The pods that then fit on nodes that are there already."""

    @property
    def price(self) -> float:
        return sum(new_node.offering.type.price for new_node in self.nodes)


def provision(
    view: ClusterView,
    pods: Sequence[Pod],
    supply: NodeSupply,
    coming: Sequence[Node] = (),
    takes_pods: Callable[[Node], bool] = lambda _: True,
) -> Provisioning:
    """`pods` are Pending, or on nodes that are going. They use what room there is first."""
    if not pods:
        return Provisioning([], [], [])
    supply = supply.for_pods(pods)
    size, offerings = size_of(list(pods)), supply.offerings
    first_counts = dict.fromkeys(offerings, 2)
    if len(offerings) <= _FEW_OFFERINGS:
        for offering in offerings:
            half = math.ceil(_nodes_for(size, supply.room[offering]) / 2)
            first_counts[offering] += min(len(pods), half)

    def work(counts: Mapping[Offering, int]) -> Provisioning:
        return _provision(TemplateNodes(view, supply, counts, coming, takes_pods), pods)

    return with_enough_template_nodes(first_counts, work)


def _nodes_for(size: Sequence[int], room: Sequence[int]) -> float:
    return max(amount / max(each, 1) for amount, each in zip(size, room, strict=True))


def _provision(templates: TemplateNodes, waiting: Sequence[Pod]) -> Provisioning:
    supply, every = templates.supply, templates.expect(waiting)
    undecidable = [
        (moving.pod, [unknown.reason for unknown in unknowns])
        for moving in every
        if (unknowns := moving.kind.filters.unknowns)
    ]
    every.sort(key=lambda moving: moving.pod.key)
    pods = largest_first(moving for moving in every if not moving.kind.filters.unknowns)
    templates.layout.remove_pods(moving.pod for moving in pods)
    unplaced = templates.placer.place_all(pods)
    if not unplaced:
        return Provisioning([], undecidable, _on_old_nodes(templates, pods))

    size = size_of([moving.pod for moving in unplaced])
    by_value = sorted(
        supply.offerings,
        key=lambda offering: (
            round(offering.type.price * _nodes_for(size, supply.room[offering]), 9),
            -offering.type.price,
        ),
    )
    types = list(dict.fromkeys(id(offering.type) for offering in by_value))
    results = []
    for leader in range(min(len(types), _TYPES_TRIED) or 1):
        order = [*types[leader : leader + 1], *types[:leader], *types[leader + 1 :]]
        with templates.layout.what_if():
            rank = {node_type: index for index, node_type in enumerate(order)}
            results.append(_pack(templates, pods, unplaced, rank))
    best = min(results, key=lambda result: (len(result.unplaced), round(result.price, 9)))
    return best._replace(unplaced=best.unplaced + undecidable)


def _places(templates: TemplateNodes, pods: list[MovingPod]) -> Placements:
    places = ((moving, templates.layout.node_of(moving.pod)) for moving in pods)
    return {moving: node for moving, node in places if node is not None}


def _on_old_nodes(templates: TemplateNodes, pods: list[MovingPod]) -> list[tuple[Pod, str]]:
    return [
        (moving.pod, templates.layout.table.nodes[node].name)
        for moving, node in _places(templates, pods).items()
        if node not in templates.offering_of
    ]


def _pack(
    templates: TemplateNodes, pods: list[MovingPod], unplaced: list[MovingPod], rank: dict[int, int]
) -> Provisioning:
    for _ in range(_MAX_ROUNDS):
        before = templates.opened()
        _open_for(templates, unplaced, rank)
        for node in templates.opened():
            _shrink(templates, node)
        # The nodes come up together, and each is a spread domain from the start.
        places = _places(templates, pods)
        templates.layout.remove_pods(moving.pod for moving in pods)
        unplaced = templates.placer.place_all(pods, hints=places)
        if templates.opened() == before or not unplaced:
            break
    nodes = [
        NewNode(templates.offering_of[node], [moving.pod for moving in arrivals])
        for node in templates.opened()
        if (arrivals := templates.arrivals(node))
    ]
    kinds = dict.fromkeys(moving.kind for moving in unplaced)
    reasons = {kind: _why_no_new_node(templates, kind.filters) for kind in kinds}
    explained = [(moving.pod, reasons[moving.kind]) for moving in unplaced]
    return Provisioning(nodes, explained, _on_old_nodes(templates, pods))


def _open_for(templates: TemplateNodes, pods: list[MovingPod], rank: dict[int, int]) -> None:
    supply, refused = templates.supply, set()
    for moving in pods:
        if moving.kind in refused or not templates.placer.place_all([moving]):
            continue
        crowd, size = templates.nodes_by_zone(), size_of([moving.pod])
        roomy = [each for each in supply.offerings if supply.holds(each, size)]
        roomy.sort(key=lambda offering: (rank[id(offering.type)], crowd[offering.zone]))
        for offering in roomy:
            checkpoint = templates.layout.checkpoint()
            if templates.placer.place_on(moving, templates.open(offering)):
                break
            templates.layout.roll_back(checkpoint)
        else:
            refused.add(moving.kind)


def _shrink(templates: TemplateNodes, node: int) -> None:
    present, arrivals = templates.offering_of[node], templates.arrivals(node)
    if not arrivals:
        templates.close(node)
        return
    size = size_of([moving.pod for moving in arrivals])
    for offering in templates.supply.offerings:
        if offering.type.price >= present.type.price:
            break
        if offering.zone == present.zone and templates.supply.holds(offering, size):
            checkpoint = templates.layout.checkpoint()
            templates.close(node)
            smaller = templates.open(offering)
            if all(templates.placer.place_on(moving, smaller) for moving in arrivals):
                break
            templates.layout.roll_back(checkpoint)


def _why_no_new_node(templates: TemplateNodes, filters: PodFilters) -> list[Reason]:
    """The objections of the new node that has the fewest, and of such nodes the dearest."""
    found = []
    for offering in reversed(templates.supply.offerings):
        with templates.layout.what_if():
            found.append((offering, objections(filters, templates.open(offering))))
    if not found:
        return [Reason(Code.NO_NODE_TYPE, "there is no type of node to provision")]
    offering, reasons = min(found, key=lambda candidate: len(candidate[1]))
    where = f"on a new {offering.type.name}" + (f" in {offering.zone}" if offering.zone else "")
    return [reason._replace(message=f"{where}, {reason.message}") for reason in reasons] or [
        Reason(Code.NO_PACKING, "no set of new nodes was found with a place for it and the others")
    ]
