"""Topology spread: the scheduler enforces it when pods arrive, and nothing does when they leave."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason, counted
from ebb.scheduling.spread import SpreadGroup, spread_groups
from ebb.steering.framework import PREFERENCE_WEIGHT, Plugin, Rule, ScaleDown, Scorer
from ebb.steering.spreads.rollout import rolling_update_of
from ebb.steering.spreads.rollout_spread import EvenOldPods, KeepsReady, NextPlacements
from ebb.steering.spreads.spread_weights import stated_weights

# With many domains at the minimum, rescoring them all at each step would be quadratic. They are
# left stale only while lowering the minimum costs so much that the exact score cannot matter.
_FEW_DOMAINS = 32
_CLEARLY_BAD = 4


class Skew(Rule[str | None]):
    """The penalty is the sum over domains of max(0, count - min - maxSkew).

    So it objects only beyond maxSkew, and leaves the slack to the tiers below.
    """

    def __init__(self, spread: SpreadGroup, scale_down: ScaleDown, weight: int) -> None:
        self.spread = spread
        self._weight = weight
        self._counted = {shape for shape in scale_down.shapes if spread.selects(shape)}
        self._domain_of_node = spread.domain_of_node(scale_down.what_if.cluster)
        self._counts = spread.counts(scale_down.what_if)
        self._min_is_zero = spread.lacks_domains(len(self._counts))
        self._by_count: defaultdict[int, set[str]] = defaultdict(set)
        for domain, count in self._counts.items():
            self._by_count[count].add(domain)
        self._set_min(spread.least(self._counts.values()))

    def group(self, pod: Pod) -> str | None:
        return self._domain_of_node.get(pod.node_name) if pod.shape in self._counted else None

    def score(self, group: str | None) -> int:
        if group is None:
            return 0
        count = self._counts[group]
        if count == self._min:
            return -self._full * self._weight
        return self._weight if count > self._limit else 0

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        if group is None:
            return ()
        old = self._counts[group]
        new = self._counts[group] = old + by
        self._by_count[old].remove(group)
        if not self._by_count[old]:
            del self._by_count[old]
        self._by_count[new].add(group)
        if not self._min_is_zero and (new < self._min or self._min not in self._by_count):
            self._set_min(new)
            return self._counts
        if (old >= self._limit) != (new >= self._limit):
            self._full += by
            lowest = self._by_count.get(self._min, set())
            if self._min and (len(lowest) <= _FEW_DOMAINS or self._full <= _CLEARLY_BAD):
                return (group, *lowest)
        return (group,)

    def penalty(self) -> int:
        over = (len(them) * max(0, count - self._limit) for count, them in self._by_count.items())
        return self._weight * sum(over)

    def reason(self, group: str | None) -> Reason:
        key, skew = self.spread.topology_key, self.spread.max_skew
        code = Code.TOPOLOGY_SPREAD if self.spread.hard else Code.SOFT_TOPOLOGY_SPREAD
        if group is None:
            return Reason(code, f"it does not count towards the spread over {key}")
        have = f"{key}={group} has {counted(self._counts[group], 'matching pod')}"
        if self._counts[group] > self._limit:
            return Reason(code, f"{have}, over maxSkew {skew} (the fewest is {self._min})")
        return Reason(
            code, f"{have}; a domain with only {self._min} cannot spare one (maxSkew {skew})"
        )

    def breach(self) -> Reason:
        spread = self.spread
        fullest = max(self._counts, key=self._counts.__getitem__)
        emptiest = f"{min(self._by_count.get(self._min, ['']))} has {self._min}"
        if self._min_is_zero:
            emptiest = f"there are fewer domains than minDomains {spread.min_domains}"
        return Reason(
            Code.OVER_MAX_SKEW if spread.hard else Code.OVER_SOFT_MAX_SKEW,
            f"the spread of {spread.selector} over {spread.topology_key} ends over maxSkew "
            f"{spread.max_skew}: {fullest} has {self._counts[fullest]} and {emptiest}",
        )

    def _set_min(self, least: int) -> None:
        self._min = least
        self._limit = self.spread.limit(least)
        # Domains that gain a pod of excess if the minimum falls.
        self._full = sum(
            len(them) for count, them in self._by_count.items() if count >= self._limit
        )


def _spreads(scale_down: ScaleDown, hard: bool) -> Iterator[SpreadGroup]:
    """Each constraint that counts a candidate, whoever states it, and once only."""
    cluster = scale_down.what_if.cluster
    stating = cluster.shapes_with_spread[scale_down.replica_set.ref.namespace]
    seen = []
    for shape in stating:
        selectors = (rule.selector for rule in shape.spread if rule.hard == hard and rule.selector)
        if not any(
            selector.matches(ours.labels) for selector in selectors for ours in scale_down.shapes
        ):
            continue
        if not scale_down.what_if.any_remain(shape):
            continue
        for spread in spread_groups(shape):
            if spread.hard == hard and any(map(spread.selects, scale_down.shapes)):
                meaning = spread[:-1], spread.domain_of_node(cluster)
                if meaning not in seen:
                    seen.append(meaning)
                    yield spread


def _scorers(scale_down: ScaleDown, hard: bool, weight: int) -> Iterator[Scorer[Any]]:
    cluster = scale_down.what_if.cluster
    # Weights on the same key ask for an uneven spread, and so replace a soft, even one.
    uneven = () if hard else stated_weights(scale_down)[0]
    spreads = [spread for spread in _spreads(scale_down, hard) if spread.topology_key not in uneven]
    update = rolling_update_of(cluster, scale_down.replica_set) if spreads else None
    for spread in spreads:
        if update and spread.is_zonal(cluster):
            yield KeepsReady(spread, scale_down)
            if update.is_placed_by(spread, cluster):
                placements = NextPlacements(spread, scale_down, update)
                yield from (placements, EvenOldPods(placements))
                continue
        yield Skew(spread, scale_down, weight)


class HardSpread(Plugin):
    """Keeps DoNotSchedule constraints within maxSkew."""

    tier = 1.4

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[Any]]:
        return _scorers(scale_down, hard=True, weight=1)


class SoftSpread(Plugin):
    """Keeps ScheduleAnyway constraints within maxSkew."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[Any]]:
        return _scorers(scale_down, hard=False, weight=PREFERENCE_WEIGHT)
