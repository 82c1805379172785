"""Tells those whose opt-in has no effect."""

import logging

from ebb.controller.telemetry.reporter import Reporter
from ebb.model.cluster import Cluster
from ebb.model.load_source import parse_load_source
from ebb.model.markers import ENABLED, LOAD
from ebb.model.objects import ClusterObject, Namespace, Workload
from ebb.model.reasons import Reason
from ebb.model.workload_kinds import why_not_steered
from ebb.moves.scope import Scope

log = logging.getLogger(__name__)


def warn_of_ineffective_opt_in(
    cluster: Cluster,
    scope: Scope,
    reporter: Reporter,
    changed: ClusterObject | None,
    has_loops: bool,
) -> None:
    if not isinstance(changed, Namespace | Workload):
        return
    said = [place[ENABLED] for place in (changed.labels, changed.annotations) if ENABLED in place]
    typos = [
        f'{ENABLED} must be "true" or "false", not {value!r}'
        for value in said
        if value.lower() not in ("true", "false")
    ]
    if isinstance(changed, Namespace):
        for typo in typos:
            log.warning(typo, extra={"namespace": changed.name})
        for workload in cluster.workloads.values():
            if workload.ref.namespace == changed.name:
                warn_of_ineffective_opt_in(cluster, scope, reporter, workload, has_loops)
        return
    for typo in typos:
        reporter.warn_once(changed, "BadOptIn", typo)
    # A ReplicaSet has only a copy of its owner's annotation.
    if LOAD in changed.annotations and not changed.owner and scope.steers(cluster, changed):
        source = parse_load_source(changed.annotations[LOAD])
        reporter.note_problems(changed, [source] if isinstance(source, Reason) else [])
    traits = changed.ref.traits
    # An opt-in on the workload itself lets the loops move its pods, so it has an effect.
    if said and has_loops and not traits.runs_on_every_node:
        return
    # Nobody who opts in a whole namespace expects its Jobs and DaemonSets to be steered.
    if traits.why_not_steered and (said or traits.has_replicas) and scope.steers(cluster, changed):
        reporter.warn_once(changed, "NotSteered", why_not_steered(changed.ref.kind))
