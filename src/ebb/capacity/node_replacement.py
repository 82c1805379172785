"""Where one new node, with the room that is left elsewhere, can stand in for dearer ones."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ebb.autoscalers.catalogue import Offering
from ebb.autoscalers.provisioning.template_nodes import (
    NodeSupply,
    TemplateNodes,
    with_enough_template_nodes,
)
from ebb.model.cluster import Cluster
from ebb.model.node_usage import usage_of
from ebb.model.objects import Node, Pod, size_of
from ebb.scheduling.layout import NodeState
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
    prices = {round(offering.type.price, 3) for offering in supply.catalog.offerings}
    return (
        bool(prices)
        and len(prices | {round(supply.catalog.price_of(node), 3) for node in nodes}) > 1
    )


def find_replacements(
    cluster: Cluster,
    now: float,
    candidates: Sequence[Node],
    supply: NodeSupply,
    takes_pods: Callable[[Node], bool] = lambda _: True,
    is_acceptable: Callable[[TemplateNodes], bool] = lambda _: True,
    keeps_redundancy: bool = True,
) -> list[NodeReplacement]:
    """No pod may pin the `candidates`, which stand best first. Each swap follows those before."""
    if not may_pay(supply, candidates):
        return []

    def work(spares: Mapping[Offering, int]) -> list[NodeReplacement]:
        template_nodes = TemplateNodes(cluster, now, supply, spares)
        template_nodes.targets &= [takes_pods(node) for node in template_nodes.layout.table.nodes]
        return _ReplacementSearch(template_nodes, candidates, is_acceptable, keeps_redundancy).all()

    return with_enough_template_nodes(dict.fromkeys(supply.catalog.offerings, 2), work)


class _ReplacementSearch:
    def __init__(
        self,
        template_nodes: TemplateNodes,
        candidates: Sequence[Node],
        is_acceptable: Callable[[TemplateNodes], bool],
        keeps_redundancy: bool,
    ) -> None:
        self._template_nodes = template_nodes
        self._is_acceptable = is_acceptable
        self._staying = StayingRules(template_nodes.layout, keeps_redundancy)
        self._staying.accept_as_it_is()
        self._moving_pods = {
            node.name: usage_of(template_nodes.layout.cluster, node).moving_pods
            for node in candidates
        }
        template_nodes.expect(pod for pods in self._moving_pods.values() for pod in pods)
        self._left = [
            node
            for node in candidates
            if not any(
                template_nodes.packer.filters(pod).unknowns for pod in self._moving_pods[node.name]
            )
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
                self._template_nodes.targets[self._template_nodes.opened()] = False
            # A node that has taken pods stays, so that no pod moves twice.
            settled = {*best.nodes, *(to for _, to in best.moves)}
            self._left = [node for node in self._left if node.name not in settled]
        return swaps

    def _least_left_over(self, nodes: list[Node], pods: list[Pod]) -> tuple[int, int, int]:
        """What the other nodes cannot take, however the pods are packed. It saves most trials."""
        layout, packer = self._template_nodes.layout, self._template_nodes.packer
        others = self._template_nodes.targets & layout.is_open
        others[[layout.table.position[node.name] for node in nodes]] = False
        both = [(pod.requests, packer.filters(pod).context.pod.shape.requests) for pod in pods]
        needs = {
            name: [min(held.get(name, 0), asked.get(name, 0)) for held, asked in both]
            for name in ("cpu", "memory")
        }
        for name, amounts in needs.items():
            if smallest := min(amounts, default=0):
                others &= layout.free(name) >= smallest
        cpu, memory = (
            sum(amounts) - sum(layout.free(name)[others].clip(0).tolist())
            for name, amounts in needs.items()
        )
        return cpu, memory, 0

    def _cheapest(self, nodes: list[Node]) -> NodeReplacement | None:
        """It leaves the layout as the swap does, but if there is none, changed all the same."""
        template_nodes, layout, packer = (
            self._template_nodes,
            self._template_nodes.layout,
            self._template_nodes.packer,
        )
        price = sum(map(template_nodes.supply.catalog.price_of, nodes))
        limit = price * (1 - _MIN_SAVING)
        if template_nodes.supply.catalog.offerings[0].type.price > limit:
            return None
        pods = packer.largest_first(pod for node in nodes for pod in self._moving_pods[node.name])
        least, supply = self._least_left_over(nodes, pods), template_nodes.supply
        affordable = [
            offering
            for offering in supply.catalog.offerings
            if offering.type.price <= limit and supply.holds(offering, least)
        ]
        if not affordable:
            return None
        for pod in pods:
            layout.remove_pod(pod)
        for node in nodes:
            layout.set_state(layout.table.position[node.name], NodeState.DRAINED)
        with layout.what_if():
            unplaced = packer.place_all(pods, template_nodes.targets)
            places = {pod.key: at for pod in pods if (at := layout.node_of(pod)) is not None}
        size, zones = size_of(unplaced), {node.zone for node in nodes}
        offerings = [each for each in affordable if unplaced and supply.holds(each, size)]
        offerings.sort(key=lambda offering: (offering.type.price, offering.zone not in zones))
        for offering in offerings[:_OFFERINGS_TRIED]:
            checkpoint = layout.checkpoint()
            new = template_nodes.open(offering)
            hints = {pod.key: places.get(pod.key, new) for pod in pods}
            rules = self._staying.touching(pod.shape for pod in pods)
            if (
                not packer.place_all(pods, template_nodes.targets, hints)
                and not any(rule.breach() for rule in rules)
                and self._is_acceptable(template_nodes)
            ):
                every = layout.table.nodes
                placed = [(pod, layout.node_of(pod) or 0) for pod in pods]
                moves = [(pod, None if to == new else every[to].name) for pod, to in placed]
                return NodeReplacement(
                    [node.name for node in nodes], offering, price - offering.type.price, moves
                )
            layout.roll_back(checkpoint)
        return None
