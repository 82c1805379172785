"""Notices scale-downs that the API server never asked about.

The webhook fails open, so a wrong address or a firewall would otherwise show nowhere.
"""

from ebb.controller.runtime.context import ControllerContext
from ebb.controller.webhook.review import Decrease
from ebb.model.deletion_cost import has_foreign_cost
from ebb.model.objects import ClusterObject, Workload
from ebb.model.refs import Ref

_REMEMBERED_SECONDS, _MOST = 60, 10_000


class UnreviewedScaleDowns:
    """Compares the decreases that the watch shows with those that were reviewed."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._asked: dict[tuple[Ref, int], float] = {}

    def start(self) -> None:
        """Call it once the webhook is registered."""
        self._context.cache.listeners.append(self._note_change)

    def note_review(self, decrease: Decrease) -> None:
        now, asked = self._context.clock.monotonic(), self._asked
        asked.pop((decrease.ref, decrease.replicas), None)
        asked[decrease.ref, decrease.replicas] = now
        while asked[oldest := next(iter(asked))] < now - _REMEMBERED_SECONDS or len(asked) > _MOST:
            del asked[oldest]

    def _note_change(self, old: ClusterObject | None, new: ClusterObject | None) -> None:
        if not (isinstance(old, Workload) and isinstance(new, Workload) and old.uid == new.uid):
            return
        if not new.ref.traits.honours_deletion_costs or new.replicas >= old.replicas:
            return
        was_asked = self._asked.pop((new.ref, new.replicas), None) is not None
        if not was_asked and self._context.steers(new) and not self._may_be_reviewed_elsewhere(new):
            self._context.metrics.unreviewed.inc()
            self._context.reporter.warn_once(
                new,
                "WebhookNotCalled",
                "A scale-down went through without a call to ebb, and was not steered. Check that "
                "the API server can reach the webhook's address.",
            )

    def _may_be_reviewed_elsewhere(self, replica_set: Workload) -> bool:
        """Another replica's review shows only in its marks, and some reviews leave none."""
        context, cluster = self._context, self._context.cache.cluster
        if not (context.options.webhook and context.options.webhook.is_shared):
            return False
        pods = cluster.active_pods(replica_set)
        return (
            context.options.dry_run
            or context.conflicts.has_yielded(replica_set)
            or not 0 < replica_set.replicas < len(pods)
            or any(pod.key in cluster.victims or has_foreign_cost(pod) for pod in pods)
        )
