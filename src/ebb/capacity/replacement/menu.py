"""The nodes that could be ordered in place of others, and the placeholder that orders one."""

import math
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebb.autoscalers import karpenter
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.autoscalers.node_types import NodeType, Offering
from ebb.autoscalers.pool_templates import taints_when_new
from ebb.capacity.payback import is_stateful
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.room import Amounts, barring_taints, group_key
from ebb.model.markers import (
    ARCH,
    CAPACITY_TYPE,
    HOSTNAME,
    INSTANCE_TYPE,
    NODE_POOL,
    OS,
    POOL_LABELS,
    ZONE,
)
from ebb.model.node_kinds import is_spot
from ebb.model.node_usage import SIZED
from ebb.model.objects import Node, Pod
from ebb.model.spec.resources import Resources
from ebb.model.spec.selectors import ANY_NODE, NodeFilter, Requirement
from ebb.moves.view import ClusterView

# The search tries every mix of a few, so a long list is cut to the best value in each size.
_MAX_CHOICES = 18
# Karpenter passes no more than this many types on to the cloud.
_MAX_TYPES_NAMED = 60
_PLACE = NODE_POOL, ZONE, CAPACITY_TYPE


class Placeholder(NamedTuple):
    """A pod that only a node like the `offering` can take."""

    offering: Offering
    requirements: tuple[Requirement, ...]
    requests: Resources


def holder_of(node: Node) -> Placeholder:
    """It only keeps the node from being empty. No autoscaler launches a node for a hostname."""
    node_type = NodeType("", 0, node.allocatable, taints=taints_when_new(node))
    here = Requirement(HOSTNAME, "In", (node.labels.get(HOSTNAME, node.name),))
    return Placeholder(Offering(node_type, node.zone, node.labels), (here,), {})


class Menu:
    """For the nodes of one pool and zone whose pods accept the same offerings."""

    def __init__(
        self, view: ClusterView, supply: NodeSupply, example: Node, offerings: list[Offering]
    ) -> None:
        self._view = view
        self._supply = supply
        self._offerings = offerings
        self.example = example
        self.pool = karpenter.pool_of(view.cluster, example)

    @cached_property
    def choices(self) -> list[Offering]:
        unbeaten = self._supply.unbeaten(self._offerings)
        by_size: dict[int, list[Offering]] = {}
        for offering in unbeaten:
            size = round(math.log2(max(offering.type.allocatable["cpu"], 1) / 1000))
            by_size.setdefault(size, []).append(offering)
        if len(unbeaten) <= _MAX_CHOICES:
            return unbeaten
        # Within a size, take turns at the best price for cpu and for memory.
        turn: dict[Offering, int] = {}
        for alike in by_size.values():
            for resource in (0, 1):
                value = {o: o.type.price / max(self._supply.room[o][resource], 1) for o in alike}
                for place, offering in enumerate(sorted(alike, key=value.__getitem__)):
                    turn[offering] = min(turn.get(offering, place), place)
            middle = min(alike, key=lambda each: each.type.price**2 / self._area(each))
            turn[middle] = 0
        kept = set(sorted(unbeaten, key=turn.__getitem__)[:_MAX_CHOICES])
        return [offering for offering in unbeaten if offering in kept]

    @cached_property
    def rooms(self) -> Amounts:
        return np.array([self._supply.room[each] for each in self.choices], float).reshape(-1, 3)

    @cached_property
    def prices(self) -> Amounts:
        return np.array([each.type.price for each in self.choices])

    def within_limits(self, counts: Amounts) -> Amounts:
        """For each row of counts of the choices: whether the NodePool's limits leave room."""
        allowed = np.ones(len(counts), dtype=bool)
        left = karpenter.room_under_limits(self._view.cluster, self.pool) if self.pool else {}
        for resource, room in left.items():
            sizes = (each.type.allocatable for each in self.choices)
            taken = counts @ [karpenter.counted_against_limit(size, resource) for size in sizes]
            allowed &= taken <= max(room, 0)
        return allowed

    def placeholder(
        self, offering: Offering, size: Amounts, most_price: float, extras: Resources
    ) -> Placeholder:
        """It names every type that has room for `size`, and costs no more than `most_price`."""
        labels = offering.labels
        place = {key: labels[key] for key in _PLACE if key in labels} | _platform(self.example)
        if ZONE not in place and offering.zone:
            place |= {key: value for key, value in labels.items() if value == offering.zone}
        wanted = [Requirement(key, "In", (value,)) for key, value in place.items()]
        requests = {"cpu": max(int(size[0]), 1), "memory": int(size[1]), **extras}
        wanted += self._types(offering, place, size, most_price)
        return Placeholder(offering, tuple(wanted), requests)

    def _types(
        self, offering: Offering, place: dict[str, str], size: Amounts, most_price: float
    ) -> list[Requirement]:
        labels, catalog = offering.labels, self._view.catalog
        lets_karpenter_pick = not catalog.is_stated or (self.pool and self.pool.has_min_values)
        if NODE_POOL in labels and lets_karpenter_pick:
            # It picks the cheapest that fits. A node that is there already must not do instead.
            nodes = self._view.cluster.nodes.values()
            dear = (node for node in nodes if catalog.price_of(node) > most_price)
            same_place = (node for node in dear if place.items() <= node.labels.items())
            names = sorted({node.labels.get(INSTANCE_TYPE, "") for node in same_place} - {""})
            return [Requirement(INSTANCE_TYPE, "NotIn", tuple(names))] if names else []
        if INSTANCE_TYPE not in labels:
            return [Requirement(key, "In", (labels[key],)) for key in POOL_LABELS if key in labels]
        paying = (
            each.labels.get(INSTANCE_TYPE, "")
            for each in self._offerings
            if each.type.price <= most_price
            and each.labels.get(CAPACITY_TYPE) == labels.get(CAPACITY_TYPE)
            and self._supply.holds(each, size.tolist())
        )
        names = [name for name in dict.fromkeys([labels[INSTANCE_TYPE], *paying]) if name]
        return [Requirement(INSTANCE_TYPE, "In", tuple(names[:_MAX_TYPES_NAMED]))]

    def _area(self, offering: Offering) -> float:
        cpu, memory, _ = self._supply.room[offering]
        return max(cpu * memory, 1)


class Menus:
    """Gives each node its menu. Nodes that get the same one can be replaced together."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._menus: dict[Hashable, Menu] = {}
        self._in_group: dict[Hashable, list[Offering]] = {}
        self._accepted: dict[Hashable, Hashable] = {}

    @cached_property
    def supply(self) -> NodeSupply:
        return NodeSupply(self._view.catalog, DaemonPods(self._view.cluster))

    def of(self, node: Node, pods: Collection[Pod], avoided: Collection[str] = ()) -> Menu:
        """`avoided` names the types that an order has recently failed to get there."""
        pool, _, zone = group_key(self._view.cluster, node)
        group = pool, zone, node.labels.get(NODE_POOL)
        if group not in self._in_group:
            self._in_group[group] = [
                each for each in self._offered_like(node) if each.type.name not in avoided
            ]
        filters = frozenset(pod.shape.node_filter for pod in pods) - {ANY_NODE}
        extras = frozenset(extra_requests(pods))
        has_state = any(map(is_stateful, pods))
        needs = group, filters, extras, has_state, is_spot(node)
        if needs not in self._accepted:
            accepted = _accepted(self._in_group[group], filters, extras)
            accepted = [each for each in accepted if self._may_buy(each, node, has_state)]
            key = self._accepted[needs] = group, *accepted
            self._menus.setdefault(key, Menu(self._view, self.supply, node, accepted))
        return self._menus[self._accepted[needs]]

    def _may_buy(self, offering: Offering, node: Node, has_state: bool) -> bool:
        """On-demand pods move to spot only without state, and where spot is in use or listed."""
        if is_spot(node) or not is_spot(offering.node("")):
            return True
        is_used = node.labels.get(NODE_POOL) in self._pools_with_spot
        return not has_state and (is_used or not offering.type.is_estimate)

    @cached_property
    def _pools_with_spot(self) -> set[str]:
        spot = filter(is_spot, self._view.cluster.nodes.values())
        return {node.labels[NODE_POOL] for node in spot if NODE_POOL in node.labels}

    def _offered_like(self, node: Node) -> list[Offering]:
        """Under Cluster Autoscaler, any node group whose nodes bar the same pods will do."""
        cluster, catalog = self._view.cluster, self._view.catalog
        pool, barring = node.labels.get(NODE_POOL), barring_taints(cluster, node)
        platform = _platform(node)
        every = sorted([*catalog.offerings, *catalog.guesses], key=lambda each: each.type.price)
        return [
            each
            for each in every
            if (each.zone, each.labels.get(NODE_POOL)) == (node.zone, pool)
            and all(each.labels.get(key, value) == value for key, value in platform.items())
            and barring_taints(cluster, each.node("")) == barring
        ]


def _platform(node: Node) -> dict[str, str]:
    """A pod's image may be built for this one alone, whether or not the pod says so."""
    return {key: node.labels[key] for key in (OS, ARCH) if key in node.labels}


def extra_requests(pods: Collection[Pod]) -> dict[str, int]:
    """What they ask for beside cpu and memory, such as GPUs."""
    extras: dict[str, int] = {}
    for pod in pods:
        for name, amount in pod.requests.items():
            if amount and name not in SIZED:
                extras[name] = extras.get(name, 0) + amount
    return extras


def _accepted(
    offerings: Sequence[Offering], filters: Collection[NodeFilter], extras: Collection[str]
) -> list[Offering]:
    return [
        each
        for each in offerings
        if all(map(each.type.allocatable.get, extras))
        and all(wanted.matches("", each.labels) for wanted in filters)
    ]
