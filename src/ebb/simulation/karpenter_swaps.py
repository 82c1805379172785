"""Karpenter's swaps: one new node, with the room that is left elsewhere, for dearer ones."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ebb.autoscalers.node_types import Offering
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.provisioning.template_nodes import (
    TemplateNodes,
    with_enough_template_nodes,
)
from ebb.model.node_usage import usage_of
from ebb.model.objects import Node, Pod, size_of
from ebb.moves.view import ClusterView
from ebb.scheduling.layout import NodeState
from ebb.scheduling.moving_pods import MovingPod, largest_first
from ebb.scheduling.placer import Placements
from ebb.scheduling.rules.staying import StayingRules

# Less than this is not worth the evictions.
_MIN_SAVING = 0.05
_MAX_TOGETHER, _OFFERINGS_TRIED = 4, 6


class NodeReplacement(NamedTuple):
    """Nodes that one cheaper node can replace."""

    nodes: list[str]
    offering: Offering
    saving: float
    """For an hour."""
    moves: list[tuple[Pod, str | None]]
    """To a node of the cluster, or with None to the new one."""


def may_pay(supply: NodeSupply, nodes: Sequence[Node]) -> bool:
    """With one type and one price, a swap frees no more than a removal would."""
    offered = {round(offering.type.price, 3) for offering in supply.offerings}
    present = {round(supply.catalog.price_of(node), 3) for node in nodes}
    return bool(offered) and len(offered | present) > 1


def find_replacements(
    view: ClusterView,
    candidates: Sequence[Node],
    supply: NodeSupply,
    takes_pods: Callable[[Node], bool] = lambda _: True,
) -> list[NodeReplacement]:
    """No pod may pin the `candidates`, which stand best first. Each swap follows those before."""
    if not may_pay(supply, candidates):
        return []
    on_nodes = (usage_of(view.cluster, node).moving_pods for node in candidates)
    supply = supply.for_pods([pod for pods in on_nodes for pod in pods])

    def work(counts: Mapping[Offering, int]) -> list[NodeReplacement]:
        template_nodes = TemplateNodes(view, supply, counts, takes_pods=takes_pods)
        return _ReplacementSearch(template_nodes, candidates).all()

    return with_enough_template_nodes(dict.fromkeys(supply.offerings, 2), work)


class _ReplacementSearch:
    def __init__(
        self,
        template_nodes: TemplateNodes,
        candidates: Sequence[Node],
    ) -> None:
        self._template_nodes = template_nodes
        self._staying = StayingRules(template_nodes.layout, keeps_redundancy=False)
        self._staying.accept_as_it_is()
        cluster = template_nodes.layout.cluster
        self._moving_pods: dict[str, list[MovingPod]] = {node.name: [] for node in candidates}
        pods = (pod for node in candidates for pod in usage_of(cluster, node).moving_pods)
        for moving in template_nodes.expect(pods):
            self._moving_pods[moving.pod.node_name].append(moving)
        self._left = [
            node
            for node in candidates
            if not any(moving.kind.filters.unknowns for moving in self._moving_pods[node.name])
        ]

    def all(self) -> list[NodeReplacement]:
        layout, swaps = self._template_nodes.layout, []
        while self._left:
            options = []
            for count in range(1, min(len(self._left), _MAX_TOGETHER) + 1):
                with layout.what_if():
                    options.append(self._cheapest(self._left[:count]))
            # Each node that goes is a disruption, so the saving is counted for each.
            best = max(
                filter(None, options), key=lambda swap: swap.saving / len(swap.nodes), default=None
            )
            if best is None:
                del self._left[0]
                continue
            if swap := self._cheapest(self._left[: len(best.nodes)]):
                swaps.append(swap)
                self._template_nodes.placer.targets[self._template_nodes.opened()] = False
            # A node that has taken pods stays, so that no pod moves twice.
            settled = {*best.nodes, *(to for _, to in best.moves)}
            self._left = [node for node in self._left if node.name not in settled]
        return swaps

    def _cheapest(self, nodes: list[Node]) -> NodeReplacement | None:
        """It leaves the layout as the swap does, but if there is none, changed all the same."""
        template_nodes = self._template_nodes
        layout, placer = template_nodes.layout, template_nodes.placer
        price = sum(map(template_nodes.supply.catalog.price_of, nodes))
        limit = price * (1 - _MIN_SAVING)
        if template_nodes.supply.offerings[0].type.price > limit:
            return None
        pods = largest_first(moving for node in nodes for moving in self._moving_pods[node.name])
        leaving = [layout.table.position[node.name] for node in nodes]
        supply, least = template_nodes.supply, (*placer.shortfall(pods, leaving).values(), 0)
        affordable = [
            offering
            for offering in supply.offerings
            if offering.type.price <= limit and supply.holds(offering, least)
        ]
        if not affordable:
            return None
        layout.remove_pods(moving.pod for moving in pods)
        for position in leaving:
            layout.set_state(position, NodeState.DRAINED)
        places: Placements = {}
        with layout.what_if():
            unplaced = [moving.pod for moving in placer.place_all(pods, places)]
        size, zones = size_of(unplaced), {node.zone for node in nodes}
        offerings = [each for each in affordable if unplaced and supply.holds(each, size)]
        offerings.sort(key=lambda offering: (offering.type.price, offering.zone not in zones))
        for offering in offerings[:_OFFERINGS_TRIED]:
            checkpoint = layout.checkpoint()
            new = template_nodes.open(offering)
            hints = {moving: places.get(moving, new) for moving in pods}
            rules = self._staying.touching(moving.pod.shape for moving in pods)
            placed: Placements = {}
            if not placer.place_all(pods, placed, hints) and not any(
                rule.breach() for rule in rules
            ):
                every = layout.table.nodes
                moves = [
                    (moving.pod, None if placed[moving] == new else every[placed[moving]].name)
                    for moving in pods
                ]
                return NodeReplacement(
                    [node.name for node in nodes], offering, price - offering.type.price, moves
                )
            layout.roll_back(checkpoint)
        return None
