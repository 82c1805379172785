"""Tells those whose opt-in has no effect."""

import logging

from ebb.controller.runtime.context import ControllerContext
from ebb.model.load_source import parse_load_source
from ebb.model.markers import ENABLED, LOAD
from ebb.model.objects import ClusterObject, Namespace, Workload
from ebb.model.reasons import Reason
from ebb.model.workload_kinds import why_not_steered

log = logging.getLogger(__name__)


def watch_opt_ins(context: ControllerContext) -> None:
    # A namespace's turn covers its workloads.
    for namespace in context.cache.cluster.namespaces.values():
        _warn(context, namespace)
    context.cache.listeners.append(lambda _, new: _warn(context, new))


def _warn(context: ControllerContext, changed: ClusterObject | None) -> None:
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
        for workload in context.cache.cluster.workloads.values():
            if workload.ref.namespace == changed.name:
                _warn(context, workload)
        return
    for typo in typos:
        context.reporter.warn_once(changed, "BadOptIn", typo)
    # A ReplicaSet has only a copy of its owner's annotation.
    if LOAD in changed.annotations and not changed.owner and context.steers(changed):
        source = parse_load_source(changed.annotations[LOAD])
        context.reporter.note_problems(changed, [source] if isinstance(source, Reason) else [])
    traits = changed.ref.traits
    # An opt-in on the workload itself lets the loops move its pods, so it has an effect.
    if said and context.options.evicts and not traits.runs_on_every_node:
        return
    # Nobody who opts in a whole namespace expects its Jobs and DaemonSets to be steered.
    if traits.why_not_steered and (said or traits.has_replicas) and context.steers(changed):
        context.reporter.warn_once(changed, "NotSteered", why_not_steered(changed.ref.kind))
