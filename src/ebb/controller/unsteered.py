"""Tells those who opted in a kind that ebb cannot steer."""

from ebb.controller.reporter import Reporter
from ebb.controller.scope import Scope
from ebb.model.markers import ENABLED
from ebb.model.objects import ClusterObject, Namespace, Workload
from ebb.model.ownership import NOT_STEERED, why_not_steered

# Nobody who opts in a whole namespace expects these to be steered.
_NEVER_SCALED_DOWN = ("Job", "CronJob", "DaemonSet")


def tell_unsteered(scope: Scope, reporter: Reporter, changed: ClusterObject | None) -> None:
    if isinstance(changed, Namespace):
        for workload in scope.cluster.workloads.values():
            if workload.ref.namespace == changed.name:
                tell_unsteered(scope, reporter, workload)
    elif isinstance(changed, Workload) and changed.ref.kind in NOT_STEERED:
        asked = ENABLED in changed.labels or ENABLED in changed.annotations
        if (asked or changed.ref.kind not in _NEVER_SCALED_DOWN) and scope.includes(changed):
            reporter.warn_once(changed, "NotSteered", why_not_steered(changed.ref.kind))
