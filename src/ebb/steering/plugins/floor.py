"""No workload is packed into one failure domain for the sake of a node."""

from collections import Counter
from collections.abc import Callable, Iterable

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import Plugin, Rule, ScaleDown

# Both floors together weigh less than a preference of weight 100, which the owner did ask for.
_WEIGHT = 40


class TwoDomains(Rule[str | None]):
    """Two or more survivors stay in at least two domains."""

    def __init__(self, noun: str, domain: Callable[[Pod], str | None], pods: list[Pod]) -> None:
        self._noun = noun
        self._domain = domain
        self.occupied = Counter(filter(None, map(domain, pods)))
        self._total = self.occupied.total()

    def group(self, pod: Pod) -> str | None:
        return self._domain(pod) or None

    def score(self, group: str | None) -> int:
        if group is None or len(self.occupied) > 2:
            return 0
        is_last_in_domain = self.occupied[group] == 1
        domains_after = len(self.occupied) - 1 if is_last_in_domain else len(self.occupied)
        return self.penalty() - _penalty(self._total - 1, domains_after)

    def shift(self, group: str | None, by: int) -> Iterable[str | None]:
        if group is None:
            return ()
        self._total += by
        self.occupied[group] += by
        if not self.occupied[group]:
            del self.occupied[group]
        return self.occupied if len(self.occupied) <= 3 else ()

    def penalty(self) -> int:
        return _penalty(self._total, len(self.occupied))

    def reason(self, group: str | None) -> Reason:
        return Reason(
            Code.FLOOR, f"another choice would leave all the survivors in one {self._noun}"
        )

    def breach(self) -> Reason:
        where = f"{self._noun} {next(iter(self.occupied))}"
        return Reason(Code(f"single-{self._noun}"), f"all {self._total} survivors are in {where}")


def _penalty(pods: int, domains: int) -> int:
    return _WEIGHT if pods >= 2 and domains == 1 else 0


class Floor(Plugin):
    """Keeps a workload's survivors in two zones, and on two nodes."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[TwoDomains]:
        nodes = scale_down.what_if.cluster.nodes

        def zone(pod: Pod) -> str | None:
            node = nodes.get(pod.node_name)
            return node.zone if node else None

        floors = (
            TwoDomains("zone", zone, scale_down.workload_pods),
            TwoDomains("node", lambda pod: pod.node_name, scale_down.workload_pods),
        )
        return [floor for floor in floors if len(floor.occupied) >= 2]
