"""How busy the pods are that a run could move, so that it moves the idle ones first."""

from collections.abc import Callable, Iterable

from ebb.actions.gathering import Gatherer
from ebb.inputs.files.config import Config
from ebb.kube.cache import Cache
from ebb.kube.tasks import all_of
from ebb.model.objects import Pod
from ebb.model.ownership import opt_in
from ebb.model.refs import Ref

# A drain plans again after each move, which can be many times a second.
_FRESH_SECONDS = 3


class BusyPods:
    """Asks for one run, and says each kind of problem once for each ReplicaSet."""

    def __init__(
        self, gatherer: Gatherer, cache: Cache, config: Config, say: Callable[[str], None]
    ) -> None:
        self._gatherer = gatherer
        self._cluster, self._clock = cache.cluster, cache.clock
        self._choosers = config.choosers
        self._say = say
        self._said: set[tuple[Ref, str]] = set()
        self._known: dict[str, tuple[float, int]] = {}

    async def on(self, nodes: Iterable[str]) -> dict[str, int]:
        by_node = self._cluster.pods_by_node
        return await self._among([pod for name in nodes for pod in by_node[name].values()])

    async def beside(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Among all the pods of their owners."""
        owners, by_owner = {pod.owner.ref for pod in pods if pod.owner}, self._cluster.pods_by_owner
        return await self._among([pod for ref in owners for pod in by_owner[ref].values()])

    async def _among(self, pods: list[Pod]) -> dict[str, int]:
        """As `RunState.busy`."""
        if not self._gatherer.is_needed:
            return {}
        since = self._clock.monotonic() - _FRESH_SECONDS
        self._known = {key: known for key, known in self._known.items() if known[0] > since}
        due: dict[Ref, list[Pod]] = {}
        for pod in pods:
            if pod.active and pod.owner and pod.key not in self._known:
                due.setdefault(pod.owner.ref, []).append(pod)
        await all_of(
            self._ask(*item) for item in due.items() if item[0].traits.honours_deletion_costs
        )
        # A pod that has nothing to say is not asked again before each move either.
        idle = self._clock.monotonic(), 0
        self._known = {pod.key: idle for pods in due.values() for pod in pods} | self._known
        return {key: busyness for key, (_, busyness) in self._known.items() if busyness}

    async def _ask(self, ref: Ref, pods: list[Pod]) -> None:
        if (replica_set := self._cluster.workloads.get(ref)) is None:
            return
        if opt_in(self._cluster, replica_set) is False:
            return
        facts = await self._gatherer.gather(self._cluster, replica_set, pods)
        for warning in facts.warnings:
            if (ref, warning.code) not in self._said:
                self._said.add((ref, warning.code))
                self._say(f"warning: {ref}: {warning.message}")
        if facts.by_plugin:
            now = self._clock.now()
            busyness = self._choosers.create(
                self._cluster, replica_set, now, facts=facts
            ).busyness()
            self._known |= {pod.key: (self._clock.monotonic(), busyness[pod.key]) for pod in pods}
