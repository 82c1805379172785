"""The consolidation loop's decisions, without the I/O."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from ebb.capacity.forecast.demand import DemandForecast
from ebb.capacity.forecast.departures import Departures
from ebb.capacity.forecast.scale_downs import ScaleDowns
from ebb.capacity.forecast.stalls import Stalls
from ebb.capacity.held import HeldFor, Rests
from ebb.capacity.loop_limits import LoopLimits
from ebb.capacity.payback import price_of_a_move, weigh_drain, weight_of_moves
from ebb.capacity.ranking import Ranking
from ebb.capacity.room import Amounts, Capacity
from ebb.model.node_usage import must_move
from ebb.model.objects import Node
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.settings import LoopSettings
from ebb.moves.consolidation.batch import DrainBatch
from ebb.moves.consolidation.first_drainable import first_drainable
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.view import ClusterView


class Pacer:
    """Call `due` at each pass, and `batch` when it returns nodes."""

    def __init__(self, loops: LoopSettings) -> None:
        self._loops = loops
        self.options = PlanOptions(
            headroom=loops.headroom,
            min_per_pool=loops.min_per_pool,
            min_per_zone=loops.min_per_zone,
        )
        self.demand = DemandForecast(loops.cycle_seconds)
        self._scale_downs = ScaleDowns(loops.cycle_seconds)
        self._stalls = Stalls()
        self._paying: HeldFor[str] = HeldFor(loops.removable_seconds)
        self._resting = Rests(loops.interval_seconds)
        self.kept_clear: frozenset[str] = frozenset()
        """The nodes that are about to go, which a drain must not move pods to."""
        self.next_due = math.inf
        self.reasons: dict[str, Reason] = {}
        """For each node that the cluster could spare: why it is to be drained, or is left."""

    def limits(self, view: ClusterView) -> LoopLimits:
        return LoopLimits(view, self._resting.at(view.now))

    def due(self, view: ClusterView, names_blockers: bool = True) -> list[str]:
        """The ebbing nodes whose drain has paid for long enough, in the order of their rank.

        Only the `reasons` depend on `names_blockers`, which takes a third of the time.
        """
        cluster, now = view.cluster, view.now
        self._resting.forget_all_but(cluster.nodes)
        loop = self.limits(view)
        ranking, capacity = Ranking(view, loop=loop), Capacity(view)
        pods = {name: int(load[2]) for name, load in capacity.loads.items()}
        demand = {key: pool.requested for key, pool in capacity.pools.items()}
        self.demand.observe(cluster.nodes, now, demand)
        self._scale_downs.observe(cluster, now)
        self._stalls.advance(now, pods)

        # The autoscaler is about to remove the empty nodes, so their room does not count.
        empty = {
            name
            for name in capacity.keys
            if not pods[name] and ranking.node_load(cluster.nodes[name], ())
        }
        for name in empty & capacity.offers.keys():
            capacity.set_aside(name)
        occupied = [cluster.nodes[name] for name in capacity.offers if name not in empty]
        drainable = capacity.offers.keys() - empty - cluster.ebbing.anchors.keys()
        ebbing = [
            node for node in ranking.ebbing() if node.name in drainable and not loop.leaves(node)
        ]
        blocked = {}
        if names_blockers:
            blocked = _blocked_spare_nodes(view, capacity, ranking, loop, ebbing)
        weighed = self._weigh(view, capacity, occupied, ebbing)

        self.reasons = loop.refused | blocked | weighed
        self._stalls.note_spare({name: pods[name] for name in weighed})
        self.kept_clear = frozenset([*empty, *weighed])
        paying = [name for name, reason in weighed.items() if reason.code == Code.DRAIN_PAYS]
        held = self._paying.due(paying, now)
        self.next_due = self._paying.next_due(now)
        return [name for name in paying if name in held]

    def _weigh(
        self, view: ClusterView, capacity: Capacity, occupied: list[Node], ebbing: list[Node]
    ) -> dict[str, Reason]:
        """Whether each drain pays, if the nodes before it go too."""
        zones = len({node.zone for node in occupied})
        departures = Departures(view, self._scale_downs, self._stalls, zones)
        move_price = price_of_a_move(view, capacity, occupied)
        reasons = {}
        for node in ebbing:
            name = node.name
            if not capacity.pool_of(name).holds(self._loops.headroom, capacity.offers[name]):
                continue
            capacity.set_aside(name)
            free = capacity.pool_of(name).free(self._loops.headroom)
            pods = list(filter(must_move, view.cluster.pods_by_node[name].values()))
            leaving, pool = departures.of(pods, node), capacity.keys[name].pool
            unneeded = self.demand.seconds_unneeded(pool, free, name, most=leaving[-1])
            weight = weight_of_moves(view, pods, self._scale_downs.pod_life) / max(len(pods), 1)
            per_move = weight * move_price / (view.catalog.price_of(node) or 1)
            reasons[name] = weigh_drain(leaving, unneeded, per_move)
        return reasons

    def pause(self) -> None:
        self._paying.clear()

    def batch(
        self,
        view: ClusterView,
        due: Sequence[str],
        keeps_preferences: bool = False,
        progress: Progress = no_progress,
    ) -> DrainBatch:
        cluster, most, busy = view.cluster, self._loops.max_nodes, view.run.busy
        idle_first = sorted(due, key=lambda name: any(map(busy.get, cluster.pods_by_node[name])))
        batch = first_drainable(
            view, self.options, idle_first, self.kept_clear, most, keeps_preferences, progress
        )
        for kept in batch.plan.keep:
            name, reasons = kept.node, kept.reasons
            lasting = [reason for reason in reasons if reason.code != Code.COOLING_DOWN]
            self.reasons[name] = (lasting or reasons)[0]
            if lasting:
                self._resting.start(name, lasting[0], view.now)
        return batch


def _blocked_spare_nodes(
    view: ClusterView, capacity: Capacity, ranking: Ranking, loop: LoopLimits, ebbing: list[Node]
) -> dict[str, Reason]:
    """What blocks each node that could be spared after the ebbing nodes that have fewer pods."""
    ebbing_names = {node.name for node in ebbing}
    taken: dict[Hashable, Amounts] = {}
    reasons = {}
    for name in sorted(capacity.keys, key=lambda name: capacity.loads[name][2]):
        node, pool = view.cluster.nodes[name], capacity.keys[name].pool
        without = taken.get(pool, 0) + capacity.offers.get(name, np.zeros(3))
        if name in ebbing_names:
            taken[pool] = without
        elif (
            capacity.loads[name][2]
            and capacity.pools[pool].free(view.settings.loops.headroom, without).min() >= 0
            and (node.cordoned or name in capacity.offers)
            and loop.selects(node)
            and (blocker := ranking.pod_blocker(node))
        ):
            reasons[name] = blocker
    return reasons
