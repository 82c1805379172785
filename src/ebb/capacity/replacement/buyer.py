"""The loop's decisions about new nodes, without the I/O."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebb.autoscalers import karpenter
from ebb.autoscalers.rules import Consolidation
from ebb.capacity.forecast.demand import UNPROVEN_CYCLES
from ebb.capacity.forecast.outlook import outlook_of
from ebb.capacity.held import HeldFor, Rests
from ebb.capacity.pacer import Pacer
from ebb.capacity.ranking import Ranking
from ebb.capacity.replacement.check import Replacement
from ebb.capacity.replacement.chooser import Prospects, SwapChooser
from ebb.capacity.replacement.menu import Placeholder
from ebb.capacity.replacement.ordering import Ledger, place_of
from ebb.capacity.replacement.rise import Rises
from ebb.capacity.room import Capacity
from ebb.model.node_usage import must_move
from ebb.model.objects import Node
from ebb.model.ownership import workload_of
from ebb.model.progress import Progress, no_progress
from ebb.model.refs import Ref
from ebb.model.settings import LoopSettings
from ebb.moves.view import ClusterView

SWAPS_IN_A_PASS = 3
"""One for each zone, usually. They count as one run, so a cool-down does not part them."""
_IN_THE_TROUGH = 0.05


class Ahead(NamedTuple):
    """What to do about rises."""

    order: list[Placeholder]
    let_go: list[Ref]
    """Their placeholders should go, and their Jobs stay as a record."""
    fulfilled: list[Ref]


class Buyer:
    """Ask it after `Pacer.due`, which keeps the forecast current."""

    def __init__(self, loops: LoopSettings, pacer: Pacer) -> None:
        self._loops = loops
        self._pacer = pacer
        self._paying: HeldFor[Hashable] = HeldFor(loops.removable_seconds)
        self._resting = Rests(loops.interval_seconds)
        self._bought: dict[str, float] = {}
        self.next_due = math.inf

    def pause(self) -> None:
        self._paying.clear()

    def note_bought(self, nodes: Iterable[str], now: float) -> None:
        """A swap's new nodes are left alone for some hours, or their pods would move again."""
        self._bought |= dict.fromkeys(nodes, now + UNPROVEN_CYCLES * self._loops.cycle_seconds)

    def ahead(self, view: ClusterView) -> Ahead:
        limits, rises = self._pacer.limits(view), Rises(view, self._pacer.demand)

        def is_wanted(node: Node) -> bool:
            return not _is_repacked(view, node) and limits.is_in_scope(node)

        return Ahead(list(rises.to_order(is_wanted)), rises.to_let_go(), Ledger(view).fulfilled)

    def swap(
        self, view: ClusterView, drains: Sequence[str] = (), progress: Progress = no_progress
    ) -> Replacement | None:
        """The best swap in a place where one has paid for long enough.

        It must save more for each move than the `drains` that are due. Those would otherwise fill
        a node that is about to be replaced.
        """
        nodes, limits = view.cluster.nodes, self._pacer.limits(view)
        self._resting.forget_all_but(nodes)
        self._bought = {name: until for name, until in self._bought.items() if until > view.now}
        resting = {*self._resting.at(view.now), *self._bought}
        capacity = Capacity(view)
        # A rise fills the nodes that are there, so it is too early to tell which are wrong.
        settled = {pool for pool in capacity.pools if not self._pacer.demand.is_rising(pool)}

        def is_wanted(node: Node) -> bool:
            is_settled = capacity.keys[node.name].pool in settled
            is_ours = limits.selects(node) and not _is_repacked(view, node)
            return is_settled and is_ours and node.name not in resting

        options = replace(self._pacer.options, will_drain=True)
        chooser = SwapChooser(view, options, is_wanted, self._prospects(view, capacity, settled))
        places = [place_of(nodes[swap.nodes[0]]) for swap in chooser.swaps]
        held = self._paying.due(places, view.now)
        self.next_due = self._paying.next_due(view.now)
        due = [swap for swap, place in zip(chooser.swaps, places, strict=True) if place in held]

        def per_move(names: Sequence[str], saving: float) -> float:
            return saving / max(sum(float(capacity.loads[name][2]) for name in names), 1)

        prices = {name: view.catalog.price_of(nodes[name]) for name in drains if name in nodes}
        to_beat = max((per_move([name], price) for name, price in prices.items()), default=0)
        due = [swap for swap in due if per_move(swap.nodes, swap.saving) > to_beat]
        best = chooser.best(due, progress)
        for name, reason in dict(chooser.refusals).items():
            if not (best and name in best.swap.nodes):
                self._resting.start(name, reason, view.now)
        return best

    def _prospects(self, view: ClusterView, capacity: Capacity, pools: set[Hashable]) -> Prospects:
        demand, nodes = self._pacer.demand, view.cluster.nodes
        in_order: dict[Hashable, list[str]] = {pool: [] for pool in pools}
        asked = (nodes[name] for name in capacity.offers if capacity.keys[name].pool in pools)
        for node in Ranking(view, loop=self._pacer.limits(view)).in_order(asked):
            in_order[capacity.keys[node.name].pool].append(node.name)
        lasts: dict[str, float] = {}
        swing, recurs = {}, {}
        unproven = UNPROVEN_CYCLES * self._loops.cycle_seconds
        for pool, names in in_order.items():
            # Scale-downs empty the nodes in their order, so each waits for those before it.
            loads = np.array([capacity.loads[name] for name in names]).reshape(-1, 3)
            shares = (loads / capacity.pools[pool].requested.clip(1)).mean(axis=1)
            ahead = shares.cumsum() - shares / 2
            seconds, swing[pool] = demand.fall(pool).seconds_until(ahead), demand.swing(pool)
            scaled, surplus = _shares_under_hpas(view, names)
            # The pods that are left at the HPAs' minimums are the same in every trough.
            if surplus <= _IN_THE_TROUGH:
                recurs[pool] = demand.share_of_time_near(pool, _IN_THE_TROUGH)
            if not demand.has_seen_a_cycle(pool):
                seconds = np.where(ahead < surplus, seconds.clip(max=unproven), seconds)
                swing[pool] = swing[pool].at_least(scaled, after=unproven)
            lasts |= dict(zip(names, seconds.tolist(), strict=True))
        return Prospects(lasts, swing, recurs, self._pacer.kept_clear)


def _is_repacked(view: ClusterView, node: Node) -> bool:
    """Karpenter chooses that pool's nodes by its own prices, and the two would undo each other."""
    pool = karpenter.pool_of(view.cluster, node)
    return pool is not None and karpenter.mode_of(pool) is Consolidation.WHEN_POSSIBLE


def _shares_under_hpas(view: ClusterView, nodes: list[str]) -> tuple[float, float]:
    """Of the pods on these nodes: the share that HPAs scale, and the share that they may take."""
    cluster = view.cluster
    pods = (pod for name in nodes for pod in cluster.pods_by_node[name].values())
    counts = Counter(workload_of(cluster, pod) for pod in filter(must_move, pods))
    outlooks = [(outlook_of(cluster, ref), count) for ref, count in counts.items()]
    scaled = sum(count for outlook, count in outlooks if outlook.minimum is not None)
    surplus = sum(min(outlook.surplus, count) for outlook, count in outlooks)
    return scaled / max(counts.total(), 1), surplus / max(counts.total(), 1)
