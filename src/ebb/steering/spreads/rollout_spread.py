"""A spread in mid-rollout. Every old pod will go, so what counts is where the new ones are placed.

The scheduler counts old and new pods together. It puts a new pod where an old one has just left,
and the old pods that stay longest keep new ones out of their domains.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import accumulate

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason, counted
from ebb.scheduling.spread import SpreadGroup
from ebb.steering.framework import PREFERENCE_WEIGHT, Rule, ScaleDown, Scorer
from ebb.steering.spreads.rollout import OngoingRollingUpdate

# These run from the least harm to the most. Each outweighs any preference, as all old pods will go.
_UNEVEN = 2 * PREFERENCE_WEIGHT
_OVER_FOR_A_STEP = 10**5
_ENDS_OVER = 10**6
_EMPTY_UNTIL_READY = 10**7
_EMPTY_FOR_A_STEP = 2 * 10**7
_ENDS_EMPTY = 10**8


class KeepsReady(Rule[str | None]):
    """No domain loses the workload's last Ready pod, of whichever revision."""

    def __init__(self, spread: SpreadGroup, scale_down: ScaleDown) -> None:
        self._key = spread.topology_key
        self._domain_of_node = domains = spread.domain_of_node(scale_down.what_if.cluster)
        self._ready = Counter(filter(None, map(self.group, scale_down.workload_pods)))
        # A standing order is read when a new pod turns Ready, so it must count on those that start.
        own = {pod.key for pod in scale_down.candidates}
        self._starting = {
            domains.get(pod.node_name)
            for pod in scale_down.workload_pods
            if not pod.ready and pod.key not in own
        }

    def group(self, pod: Pod) -> str | None:
        return self._domain_of_node.get(pod.node_name) if pod.ready else None

    def score(self, group: str | None) -> int:
        return -self._harm(group) if group and self._ready[group] == 1 else 0

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        if group:
            self._ready[group] += by
        return (group,)

    def penalty(self) -> int:
        return sum(self._harm(domain) for domain, count in self._ready.items() if not count)

    def reason(self, group: str | None) -> Reason:
        return Reason(
            Code.ROLLOUT_SPREAD, f"another choice would leave a {self._key} with no Ready pod"
        )

    def _harm(self, domain: str) -> int:
        return _EMPTY_UNTIL_READY if domain in self._starting else _EMPTY_FOR_A_STEP


class NextPlacements(Rule[str | None]):
    """Makes room for the next new pods only in domains from which the rollout can end even."""

    def __init__(
        self, spread: SpreadGroup, scale_down: ScaleDown, update: OngoingRollingUpdate
    ) -> None:
        what_if = scale_down.what_if
        self.spread = spread
        self._update = update
        self._domain_of_node = spread.domain_of_node(what_if.cluster)
        old_pods = what_if.remaining(
            pod for workload in update.old for pod in what_if.cluster.active_pods(workload)
        )
        self._counted = set(filter(spread.selects, {pod.shape for pod in old_pods}))
        self._old_replicas = len(old_pods)
        self._bound = sum(bool(pod.node_name) for pod in what_if.remaining(update.new_pods))
        self.old = Counter(filter(None, map(self.group, old_pods)))
        self.staying = {
            domain: count - self.old[domain] for domain, count in spread.counts(what_if).items()
        }
        """The new revision's pods, and those of other workloads that share the spread."""
        self._penalty: int | None = None

    def group(self, pod: Pod) -> str | None:
        return self._domain_of_node.get(pod.node_name) if pod.shape in self._counted else None

    def score(self, group: str | None) -> int:
        before = self.penalty()
        self.shift(group, -1)
        after = self.penalty()
        self.shift(group, +1)
        self._penalty = before
        return before - after

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        self._old_replicas += by
        if group:
            self.old[group] += by
        self._penalty = None
        return (None, *self.staying)

    def penalty(self) -> int:
        if self._penalty is None:
            totals, staying, least = self._outlook()
            has_pods_for_all = sum(staying) + self._later() >= len(staying)
            self._penalty = _OVER_FOR_A_STEP * self._excess(totals, min(totals))
            self._penalty += _ENDS_OVER * self._excess(staying, least)
            # A domain would end empty, although there are enough pods to put one in each.
            if has_pods_for_all and least == 0 and self._excess(staying, 0) > 0:
                self._penalty += _ENDS_EMPTY
        return self._penalty

    def reason(self, group: str | None) -> Reason:
        key = self.spread.topology_key
        return Reason(Code.ROLLOUT_SPREAD, f"it keeps the rollout's next pods even over {key}")

    def breach(self) -> Reason:
        spread = self.spread
        return Reason(
            Code.OVER_MAX_SKEW if spread.hard else Code.OVER_SOFT_MAX_SKEW,
            f"the rollout may take the spread of {spread.selector} over {spread.topology_key} "
            f"beyond maxSkew {spread.max_skew}. Add matchLabelKeys: [pod-template-hash] to it",
        )

    def _next(self) -> int:
        return max(0, self._update.new_replicas(self._old_replicas) - self._bound)

    def _later(self) -> int:
        return max(0, self._update.replicas - self._bound - self._next())

    def _outlook(self) -> tuple[list[int], list[int], int]:
        """All pods and the staying ones after the next placements; the best minimum at the end."""
        old = [self.old[domain] for domain in self.staying]
        before = [count + more for count, more in zip(old, self.staying.values(), strict=True)]
        totals = _placed_at_worst(before, old, self._next(), self.spread.max_skew)
        staying = [total - count for total, count in zip(totals, old, strict=True)]
        return totals, staying, _best_minimum(staying, self._later())

    def _excess(self, counts: Iterable[int], least: int) -> int:
        limit = self.spread.limit(least)
        return sum(count - limit for count in counts if count > limit)


class EvenOldPods(Scorer[str | None]):
    """The scheduler keeps the total even, so the new pods are even if the old ones are."""

    def __init__(self, placements: NextPlacements) -> None:
        self._placements = placements
        counts = sorted(placements.staying.values())
        self._rank = {domain: counts.index(count) for domain, count in placements.staying.items()}

    def group(self, pod: Pod) -> str | None:
        return self._placements.group(pod)

    def score(self, group: str | None) -> int:
        if group is None:
            return 0
        return _UNEVEN * (self._placements.old[group] * len(self._rank) - self._rank[group])

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        return (group,)

    def reason(self, group: str | None) -> Reason:
        placements, domain = self._placements, group or ""
        return Reason(
            Code.ROLLOUT_SPREAD,
            f"{placements.spread.topology_key}={domain} has "
            f"{counted(placements.old[domain], 'old pod')}, and "
            f"{placements.staying.get(domain, 0)} that will outlast the rollout",
        )


def _best_minimum(counts: Collection[int], pods: int) -> int:
    """The smallest count after `pods` more pods have gone to the emptiest domains."""
    sums = accumulate(sorted(counts))
    return min((total + pods) // domains for domains, total in enumerate(sums, 1))


def _placed_at_worst(totals: list[int], old: list[int], pods: int, max_skew: int) -> list[int]:
    """Assumes that the scheduler takes the allowed domain that has the most staying pods."""
    sure = _best_minimum(totals, pods) - max_skew + 1
    placed = [max(total, sure) for total in totals]
    while left := pods - sum(placed) + sum(totals):
        least = min(placed)
        allowed = (index for index, total in enumerate(placed) if total < least + max_skew)
        chosen = max(allowed, key=lambda index: placed[index] - old[index])
        # A pod in the emptiest domain may open a fuller one again.
        room = 1 if placed[chosen] == least else least + max_skew - placed[chosen]
        placed[chosen] += min(left, room)
    return placed
