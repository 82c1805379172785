"""Standing mode sees no scale-down coming, so it gathers the plugins' facts at an interval."""

import asyncio
import logging
from collections.abc import Callable

from ebb.controller.runtime.context import ControllerContext
from ebb.kube.tasks import for_each
from ebb.model.refs import Ref
from ebb.steering.facts import NO_FACTS, Facts

log = logging.getLogger(__name__)

_WORKLOADS_AT_ONCE = 4


class StandingFacts:
    """The latest facts about each steered ReplicaSet. A pod that hangs delays no order."""

    def __init__(self, context: ControllerContext, changed: Callable[[Ref], None]) -> None:
        self._context = context
        self._cluster = context.cache.cluster
        self._changed = changed
        self._facts: dict[Ref, Facts] = {}

    def of(self, ref: Ref) -> Facts:
        return self._facts.get(ref, NO_FACTS)

    async def run(self) -> None:
        context = self._context
        try:
            while context.gatherer.is_needed:
                refs = [
                    ref for ref in self._cluster.pods_by_owner if ref.traits.honours_deletion_costs
                ]
                self._facts = {ref: self._facts[ref] for ref in refs if ref in self._facts}
                await for_each(refs, self._refresh, _WORKLOADS_AT_ONCE)
                await asyncio.sleep(context.options.config.settings.gather_interval_seconds)
        finally:
            self._facts.clear()

    async def _refresh(self, ref: Ref) -> None:
        context = self._context
        replica_set, facts = self._cluster.workloads.get(ref), NO_FACTS
        # In a stale cache, a pod's address may belong to another pod by now.
        if not (replica_set and context.cache.current):
            return
        try:
            if context.steers(replica_set):
                facts = await context.gatherer.gather(self._cluster, replica_set)
            if facts != self.of(ref):
                self._facts[ref] = facts
                self._changed(ref)
        except Exception:  # one workload's trouble must not stop the others
            log.exception("cannot gather facts", extra={"replica_set": str(ref)})
        await asyncio.sleep(0)
