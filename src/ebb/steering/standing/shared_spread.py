"""Standing orders that stay within a shared spread when two workloads shrink at once.

Neither order can know how far the other will be used. So both go round the domains, in opposite
directions: the fuller domains are then always one arc of the circle, which each shortens from its
own end. That holds while each has pods in every domain. No such orders exist for three workloads.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from ebb.model.objects import Pod
from ebb.model.ownership import workload_of, workload_ref
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import ScaleDown, Scorer
from ebb.steering.plugins.topology_spread import Skew


class RoundOfDomains(Scorer[str | None]):
    """The fullest domain goes first, and of equals the next in this workload's direction."""

    def __init__(self, skew: Skew, scale_down: ScaleDown, is_reversed: bool) -> None:
        self._skew = skew
        self._counts = counts = skew.spread.counts(scale_down.what_if)
        circle, most = sorted(counts), max(counts.values())
        # Starting where an arc of the fullest starts keeps the direction as the counts change.
        start = next(
            (at for at, name in enumerate(circle) if counts[name] == most > counts[circle[at - 1]]),
            0,
        )
        circle = circle[start:] + circle[:start]
        if is_reversed:
            circle.reverse()
        # A domain that began fuller has had its turn by the time it is level with the rest.
        self._turn = {
            name: turn for turn, name in enumerate(sorted(circle, key=counts.__getitem__))
        }

    def group(self, pod: Pod) -> str | None:
        return self._skew.group(pod)

    def score(self, group: str | None) -> int:
        return self._counts[group] * len(self._turn) - self._turn[group] if group else 0

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        if group:
            self._counts[group] += by
        return (group,)

    def reason(self, group: str | None) -> Reason:
        spread = self._skew.spread
        return Reason(
            Code.TOPOLOGY_SPREAD if spread.hard else Code.SOFT_TOPOLOGY_SPREAD,
            f"{spread.topology_key}={group} is next in turn: another workload shares the spread, "
            "and may shrink at the same moment",
        )


def shared_spread_scorers(
    scale_down: ScaleDown, scorers: Iterable[Scorer[Any]]
) -> Iterator[RoundOfDomains]:
    """For each shared spread that the profile's `scorers` keep within maxSkew."""
    what_if, own = scale_down.what_if, workload_ref(scale_down.replica_set)
    cluster = what_if.cluster
    for skew in (scorer for scorer in scorers if isinstance(scorer, Skew)):
        spread = skew.spread
        others = set(cluster.shapes_matching(spread.namespace, spread.selector))
        sharing = {own} | {
            workload_of(cluster, pod)
            for pod in what_if.pods_of(others.difference(scale_down.shapes))
            if pod.owner and pod.owner.ref.traits.honours_deletion_costs
        }
        if len(sharing) > 1 and spread.is_zonal(cluster):
            yield RoundOfDomains(skew, scale_down, sorted(sharing).index(own) % 2 == 1)
