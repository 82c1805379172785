"""The consolidation loop's decisions, without the I/O."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ebb.capacity.demand import Capacity
from ebb.capacity.forecast import Forecast
from ebb.capacity.held import HeldFor
from ebb.capacity.payback import paybacks
from ebb.capacity.ranking import Ranking
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.settings import LoopSettings
from ebb.moves.consolidation.batch import DrainBatch
from ebb.moves.consolidation.first_drainable import first_drainable
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.view import ClusterView

# In passes. A node that cannot be drained must not stand in the way of the next, and doubling the
# wait lets the loop get past any number of them.
_FIRST_WAIT, _LONGEST_WAIT = 4, 32


class _Refusal(NamedTuple):
    until: float
    passes: float
    reason: Reason


class Pacer:
    """Call `due` at each pass, and `batch` when it returns nodes."""

    def __init__(self, loops: LoopSettings) -> None:
        self._loops = loops
        self.options = PlanOptions(
            headroom=loops.headroom,
            min_per_pool=loops.min_per_pool,
            min_per_zone=loops.min_per_zone,
        )
        self._forecast = Forecast(loops.cycle_seconds)
        self._paying: HeldFor[str] = HeldFor(loops.removable_seconds)
        self._refused: dict[str, _Refusal] = {}
        self._spared: frozenset[str] = frozenset()
        self.next_due = math.inf
        self.reasons: dict[str, Reason] = {}
        """For each node that the cluster could spare: why it is to be drained, or is left."""

    def due(self, view: ClusterView) -> list[str]:
        """The nodes whose drain has paid for long enough, the best first."""
        cluster, now, ranking = view.cluster, view.now, Ranking(view)
        capacity = Capacity(view, lambda node: ranking.node_load(node, ()))
        self._forecast.observe(cluster, now, capacity.demand)
        pods = {each.node.name: each.pods for each in capacity.occupied}
        self._forecast.stalls.advance(now, pods)
        self._refused = {name: was for name, was in self._refused.items() if name in cluster.nodes}
        skipped = {name: was.reason for name, was in self._refused.items() if was.until > now}
        found = list(
            paybacks(cluster, now, capacity, self._forecast, ranking, self._loops, skipped)
        )
        self.reasons = skipped | {payback.node: payback.reason for payback in found}
        going = {payback.node: pods[payback.node] for payback in found if not payback.is_blocked}
        self._forecast.stalls.note_spare(going)
        self._spared = frozenset([*capacity.empty, *going])
        held = self._paying.due((payback.node for payback in found if payback.pays), now)
        self.next_due = self._paying.next_due(now)
        return [payback.node for payback in found if payback.node in held]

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
            view, self.options, idle_first, self._spared, most, keeps_preferences, progress
        )
        for name, _, reasons, *_ in batch.plan.keep:
            lasting = [reason for reason in reasons if reason.code != Code.COOLING_DOWN]
            self.reasons[name] = (lasting or reasons)[0]
            if lasting:
                before = self._refused.get(name)
                passes = min(2 * before.passes, _LONGEST_WAIT) if before else _FIRST_WAIT
                until = view.now + passes * self._loops.interval_seconds
                self._refused[name] = _Refusal(until, passes, lasting[0])
        return batch
