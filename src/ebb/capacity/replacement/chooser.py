"""The best swap in a cluster, for the loop, `ebb consolidate`, `ebb plan` and the simulator."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from ebb.capacity.forecast.demand import Change
from ebb.capacity.payback import price_of_a_move, weight_of_moves
from ebb.capacity.replacement.check import Refusal, Replacement, add_nodes, play_through
from ebb.capacity.replacement.menu import Menu, Menus, Placeholder
from ebb.capacity.replacement.ordering import Ledger, place_of
from ebb.capacity.replacement.search import (
    Candidate,
    Surroundings,
    Swap,
    find_swaps,
    typical_pod,
    wasteful,
)
from ebb.capacity.room import Capacity
from ebb.model.node_usage import must_move
from ebb.model.objects import Node
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.moves.consolidation.options import Objective, PlanOptions
from ebb.moves.view import ClusterView, NodeStanding

LASTING_CYCLES = 3
"""A saving that nothing is expected to end counts for this long.

With longer, a percent or two would pay for merging full nodes, which then empty less well.
"""
# Each try reads the whole cluster, so a large one gets fewer.
_PODS_READ, _FEWEST_TRIES, _MAX_TRIES = 150_000, 3, 12
_NEEDS_NO_NODE = Reason(Code.NO_LONGER_PAYS, "its pods would all go to nodes that are there")
_STEADY = Change(np.zeros(0), 0)


@dataclass(frozen=True)
class Prospects:
    """What is expected of demand. By default, that it stays as it is."""

    lasts: Mapping[str, float] = field(default_factory=dict)
    """For a node that scale-downs should empty, the seconds until then."""
    swing: Mapping[Hashable, Change] = field(default_factory=dict)
    """For each pool, how soon its demand will change."""
    recurs: Mapping[Hashable, float] = field(default_factory=dict)
    """For a pool that is in its trough, the share of its time that it spends there."""
    going: Collection[str] = ()
    """The nodes that are expected to go without a replacement."""


class SwapChooser:
    """Answers for one view."""

    def __init__(
        self,
        view: ClusterView,
        options: PlanOptions,
        is_wanted: Callable[[Node], bool],
        prospects: Prospects | None = None,
    ) -> None:
        self._view = view
        self._options = options
        self._is_wanted = is_wanted
        self._prospects = prospects or Prospects()
        self._capacity = Capacity(view)
        self._menus = Menus(view)
        self._ledger = Ledger(view)
        self._longest = LASTING_CYCLES * view.settings.loops.cycle_seconds
        self.refusals: list[Refusal] = []

    @cached_property
    def swaps(self) -> list[Swap]:
        """Those that pay by their sums, the best first."""
        found: list[Swap] = []
        for menu, nodes in self._by_menu().items():
            around = self._surroundings(menu, ())
            worst = [each for each in wasteful(menu, nodes, around) if self._may_go(each.node)]
            if worst := worst[: self._options.max_nodes]:
                around = self._surroundings(menu, {each.node.name for each in worst})
                found += filter(self._is_allowed, find_swaps(menu, worst, around))
        return sorted(found, key=lambda swap: -swap.gain)

    def best(
        self, among: Sequence[Swap] | None = None, progress: Progress = no_progress
    ) -> Replacement | None:
        """The first in which every pod has a place. It notes why those before it have not."""
        planned = {name for swap in self.swaps for name in swap.nodes}
        tries = min(
            max(_PODS_READ // (len(self._view.cluster.pods) + 1), _FEWEST_TRIES), _MAX_TRIES
        )
        for swap in self._ladder(self.swaps if among is None else among, tries):
            kept_clear = frozenset({*self._prospects.going, *planned} - {*swap.nodes})
            played = self._play(swap, kept_clear, progress)
            if not isinstance(played, Refusal):
                return played
            self.refusals.append(played)
        return None

    def _ladder(self, swaps: Sequence[Swap], most: int) -> list[Swap]:
        """The best swap and its fallbacks, thinned evenly. The next search may try another zone."""
        nodes = self._view.cluster.nodes
        there = [
            each
            for each in swaps
            if place_of(nodes[each.nodes[0]]) == place_of(nodes[swaps[0].nodes[0]])
        ]
        if len(there) > most:
            return [
                there[index] for index in np.linspace(0, len(there) - 1, most).astype(int).tolist()
            ]
        return [*there, *(each for each in swaps if each not in there)][:most]

    def _play(
        self, swap: Swap, kept_clear: frozenset[str], progress: Progress
    ) -> Replacement | Refusal:
        """A new node that would get no pod is left out, and the rest is played again."""
        view, names = self._view, _unused_names(self._view)
        new_nodes = [each.offering.node(next(names)) for each in swap.add]
        after = view.cluster.frozen()
        add_nodes(after, new_nodes, self._menus.supply.daemons, like=swap.nodes[0])
        played = play_through(view.of(after), self._options, swap, new_nodes, kept_clear, progress)
        del after
        if isinstance(played, Refusal):
            return played
        takers = {move.to for move in played.moves}
        used = [each for each, node in zip(swap.add, new_nodes, strict=True) if node.name in takers]
        if len(used) == len(swap.add):
            return played
        if not used:
            return Refusal(swap.nodes[0], _NEEDS_NO_NODE)
        unbought = _price(swap.add) - _price(used)
        return self._play(
            swap._replace(add=used, saving=swap.saving + unbought), kept_clear, progress
        )

    def _by_menu(self) -> dict[Menu, list[Candidate]]:
        view, capacity, prospects = self._view, self._capacity, self._prospects
        cluster, catalog = view.cluster, view.catalog
        names = sorted(name for name in capacity.offers if capacity.loads[name][2])
        occupied = [cluster.nodes[name] for name in names]
        move_price = price_of_a_move(view, capacity, occupied)
        by_menu: dict[Menu, list[Candidate]] = {}
        for name, node in zip(names, occupied, strict=True):
            is_paused = self._options.will_drain and not self._ledger.may_order(node)
            if is_paused or name in prospects.going or not self._is_wanted(node):
                continue
            pods = list(filter(must_move, cluster.pods_by_node[name].values()))
            # Nobody knows how small a node would do for a pod that asks for no memory.
            if not all(pod.requests.get("memory") for pod in pods):
                continue
            candidate = Candidate(
                node,
                pods,
                capacity.loads[name],
                capacity.offers[name],
                catalog.price_of(node),
                catalog.is_estimate(node),
                min(prospects.lasts.get(name, self._longest), self._longest),
                move_price * weight_of_moves(view, pods),
            )
            menu = self._menus.of(node, pods, self._ledger.avoided_types(node))
            by_menu.setdefault(menu, []).append(candidate)
        return by_menu

    def _surroundings(self, menu: Menu, leaving: Collection[str]) -> Surroundings:
        view, capacity, example = self._view, self._capacity, menu.example
        key = capacity.keys[example.name]
        typical = typical_pod(capacity.pools[key.pool].requested)
        free = [
            capacity.offers[node.name] - capacity.loads[node.name]
            for node in (capacity.groups[key].nodes if leaving else ())
            if node.name not in leaving and node.name not in self._prospects.going
            if capacity.loads[node.name][2] and view.standing(node) is NodeStanding.STAYING
        ]
        spare_pods = sum(max(int((each / typical).min()), 0) for each in free)
        swing = self._prospects.swing.get(key.pool, _STEADY)
        in_troughs = self._prospects.recurs.get(key.pool, 0) * self._longest
        pods = max(capacity.pools[key.pool].requested[2], 1)
        return Surroundings(
            typical,
            spare_pods,
            lambda count: swing.seconds_until(count / pods).clip(in_troughs),
            view.autoscalers.removal_delay(example),
        )

    def _may_go(self, node: Node) -> bool:
        checks = self._view.checks
        if any(checks.node_blockers(node)) or self._view.why_short_lived(node):
            return False
        is_out_of_scope = self._options.will_drain and checks.drain_blockers(node)
        return not is_out_of_scope and not any(checks.blockers_on(node))

    def _is_allowed(self, swap: Swap) -> bool:
        if self._options.objective is Objective.NODES and len(swap.add) > len(swap.nodes):
            return False
        return len(swap.add) <= self._ledger.room or not self._options.will_drain


def may_pay(view: ClusterView) -> bool:
    """With one type at one price, a new node frees no more than a drain would."""
    catalog = view.catalog
    offered = {round(each.type.price, 6) for each in (*catalog.offerings, *catalog.guesses)}
    present = {round(catalog.price_of(node), 6) for node in view.cluster.nodes.values()}
    return bool(offered) and len(offered | present) > 1


def _price(add: list[Placeholder]) -> float:
    return sum(each.offering.type.price for each in add)


def _unused_names(view: ClusterView) -> Iterator[str]:
    names = map(new_node_name, count())
    return (name for name in names if name not in view.cluster.nodes)


def new_node_name(index: int) -> str:
    return f"new-node-{index + 1}"
