"""The cheapest new nodes that ebb can find for pods that have no place.

Pods are packed, largest first, onto nodes of the type that is the best value for them all. Each
node then shrinks to the cheapest type that holds its pods. A few leading types are tried in turn.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ebb.autoscalers.catalogue import Offering
from ebb.autoscalers.provisioning.template_nodes import (
    NewNode,
    NodeSupply,
    TemplateNodes,
    with_enough_template_nodes,
)
from ebb.model.cluster import Cluster
from ebb.model.objects import Node, Pod, size_of
from ebb.model.reasons import Code, Reason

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
    cluster: Cluster,
    now: float,
    pods: Sequence[Pod],
    supply: NodeSupply,
    coming: Sequence[Node] = (),
    takes_pods: Callable[[Node], bool] = lambda _: True,
) -> Provisioning:
    """`pods` are Pending, or on nodes that are going. They use what room there is first."""
    if not pods:
        return Provisioning([], [], [])
    size, offerings = size_of(list(pods)), supply.catalog.offerings
    is_few = len(offerings) <= _FEW_OFFERINGS
    spares = {
        offering: 2
        + is_few * min(len(pods), math.ceil(_nodes_for(size, supply.room[offering]) / 2))
        for offering in offerings
    }

    def work(counts: Mapping[Offering, int]) -> Provisioning:
        template_nodes = TemplateNodes(cluster, now, supply, counts, coming)
        template_nodes.targets &= np.fromiter(
            map(takes_pods, template_nodes.layout.table.nodes), bool
        )
        return _provision(template_nodes, pods)

    return with_enough_template_nodes(spares, work)


def _nodes_for(size: Sequence[int], room: Sequence[int]) -> float:
    return max(amount / max(each, 1) for amount, each in zip(size, room, strict=True))


def _provision(template_nodes: TemplateNodes, pods: Sequence[Pod]) -> Provisioning:
    packer, supply = template_nodes.packer, template_nodes.supply
    template_nodes.expect(pods)
    undecidable = [
        (pod, [unknown.reason for unknown in unknowns])
        for pod in pods
        if (unknowns := packer.filters(pod).unknowns)
    ]
    pods = packer.largest_first(pod for pod in pods if not packer.filters(pod).unknowns)
    for pod in pods:
        template_nodes.layout.remove_pod(pod)
    unplaced = packer.place_all(pods, template_nodes.targets)
    size = size_of(unplaced)
    by_value = sorted(
        supply.catalog.offerings,
        key=lambda offering: (
            round(offering.type.price * _nodes_for(size, supply.room[offering]), 9),
            -offering.type.price,
        ),
    )
    types = list({id(offering.type): offering.type for offering in by_value}.values())
    results = []
    for leader in range(min(len(types), _TYPES_TRIED) or 1) if unplaced else ():
        order = [*types[leader : leader + 1], *types[:leader], *types[leader + 1 :]]
        with template_nodes.layout.what_if():
            results.append(
                _pack(
                    template_nodes,
                    pods,
                    unplaced,
                    {id(node_type): n for n, node_type in enumerate(order)},
                )
            )
    results = results or [Provisioning([], [], _on_old_nodes(template_nodes, pods))]
    best = min(results, key=lambda result: (len(result.unplaced), round(result.price, 9)))
    return best._replace(unplaced=best.unplaced + undecidable)


def _on_old_nodes(template_nodes: TemplateNodes, pods: list[Pod]) -> list[tuple[Pod, str]]:
    places = ((pod, template_nodes.layout.node_of(pod)) for pod in pods)
    old = (
        (pod, at) for pod, at in places if at is not None and at not in template_nodes.offering_of
    )
    return [(pod, template_nodes.layout.table.nodes[at].name) for pod, at in old]


def _pack(
    template_nodes: TemplateNodes, pods: list[Pod], unplaced: list[Pod], rank: dict[int, int]
) -> Provisioning:
    layout = template_nodes.layout
    for _ in range(_MAX_ROUNDS):
        before = template_nodes.opened()
        _open_for(template_nodes, unplaced, rank)
        for node in template_nodes.opened():
            _shrink(template_nodes, node)
        # The nodes come up together, and each is a spread domain from the start.
        places = {pod.key: at for pod in pods if (at := layout.node_of(pod)) is not None}
        for pod in pods:
            layout.remove_pod(pod)
        unplaced = template_nodes.packer.place_all(pods, template_nodes.targets, places)
        if template_nodes.opened() == before or not unplaced:
            break
    nodes = [
        NewNode(template_nodes.offering_of[position], template_nodes.arrivals(position))
        for position in template_nodes.opened()
    ]
    why = {template_nodes.packer.filters(pod): pod for pod in unplaced}
    reasons = {filters: _objections(template_nodes, pod) for filters, pod in why.items()}
    explained = [(pod, reasons[template_nodes.packer.filters(pod)]) for pod in unplaced]
    return Provisioning(
        [new_node for new_node in nodes if new_node.pods],
        explained,
        _on_old_nodes(template_nodes, pods),
    )


def _open_for(template_nodes: TemplateNodes, pods: list[Pod], rank: dict[int, int]) -> None:
    refused = set()
    for pod in pods:
        filters = template_nodes.packer.filters(pod)
        if filters in refused or template_nodes.packer.place(pod, template_nodes.targets):
            continue
        crowd, size = template_nodes.nodes_by_zone(), size_of([pod])
        roomy = (
            offering
            for offering in template_nodes.supply.catalog.offerings
            if template_nodes.supply.holds(offering, size)
        )
        for offering in sorted(
            roomy, key=lambda offering: (rank[id(offering.type)], crowd[offering.zone])
        ):
            checkpoint = template_nodes.layout.checkpoint()
            if template_nodes.packer.place_on(pod, template_nodes.open(offering)):
                break
            template_nodes.layout.roll_back(checkpoint)
        else:
            refused.add(filters)


def _shrink(template_nodes: TemplateNodes, node: int) -> None:
    present, arrivals = template_nodes.offering_of[node], template_nodes.arrivals(node)
    if not arrivals:
        return template_nodes.close(node)
    size = size_of(arrivals)
    for offering in template_nodes.supply.catalog.offerings:
        if offering.type.price >= present.type.price:
            break
        if offering.zone == present.zone and template_nodes.supply.holds(offering, size):
            checkpoint = template_nodes.layout.checkpoint()
            template_nodes.close(node)
            smaller = template_nodes.open(offering)
            if all(template_nodes.packer.place_on(pod, smaller) for pod in arrivals):
                break
            template_nodes.layout.roll_back(checkpoint)
    return None


def _objections(template_nodes: TemplateNodes, pod: Pod) -> list[Reason]:
    """Those of the new node that has the fewest, and of such nodes the dearest."""
    found = []
    for offering in reversed(template_nodes.supply.catalog.offerings):
        with template_nodes.layout.what_if():
            filters, node = template_nodes.packer.filters(pod), template_nodes.open(offering)
            platform = (check.why(node) for check in filters.platform_checks if check.rejects(node))
            found.append((offering, (*filters.objections(node), *platform)))
    if not found:
        return [Reason(Code.NO_NODE_TYPE, "there is no type of node to provision")]
    offering, reasons = min(found, key=lambda candidate: len(candidate[1]))
    where = f"on a new {offering.type.name}" + (f" in {offering.zone}" if offering.zone else "")
    return [reason._replace(message=f"{where}, {reason.message}") for reason in reasons] or [
        Reason(Code.NO_PACKING, "no set of new nodes was found with a place for it and the others")
    ]
