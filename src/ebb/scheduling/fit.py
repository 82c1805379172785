"""Would the scheduler accept this pod on that node."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.scheduling.filters import (
    inter_pod_affinity,
    node_affinity,
    node_name,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)
from ebb.scheduling.framework import Check, FilterContext, Unknown
from ebb.scheduling.incoming_pod import IncomingPod
from ebb.scheduling.layout import Layout
from ebb.scheduling.node_table import ALL, Mask, Nodes
from ebb.scheduling.nominees import nominated_pods, nominee_check
from ebb.scheduling.platforms import driver_checks, platform_checks
from ebb.scheduling.profile import PROVIDER_SCHEDULERS, SchedulerProfile, Schedulers
from ebb.scheduling.scoring import scores

_FILTERS: tuple[Callable[[FilterContext], Iterable[Check | Unknown]], ...] = (
    node_name.checks,
    node_unschedulable.checks,
    taint_toleration.checks,
    node_affinity.checks,
    node_ports.checks,
    node_resources_fit.checks,
    volume_restrictions.checks,
    node_volume_limits.checks,
    volume_binding.checks,
    volume_zone.checks,
    pod_topology_spread.checks,
    inter_pod_affinity.checks,
)
_UNCONFIGURED = SchedulerProfile()


class Verdict(StrEnum):
    """Whether a pod fits on a node."""

    FITS = "fits"
    NO = "no"
    UNKNOWN = "unknown"


class NodeFit(NamedTuple):
    """The verdict for one node, with its reasons."""

    node: str
    verdict: Verdict
    reasons: tuple[Reason, ...]
    score: int | None
    """The scheduler picks the highest, and breaks ties at random."""


class PodFilters:
    """One kind of pod's checks. They stay true as pods move in the layout."""

    def __init__(
        self, layout: Layout, pod: IncomingPod, schedulers: Schedulers, nominees: Sequence[Pod] = ()
    ) -> None:
        schedulers = {**PROVIDER_SCHEDULERS, **schedulers}
        self.context = FilterContext(
            layout, pod, schedulers.get(pod.shape.scheduler, _UNCONFIGURED)
        )
        found = [outcome for checks in _FILTERS for outcome in checks(self.context)]
        self.checks = [check for check in found if isinstance(check, Check)]
        if nominees:
            self.checks.insert(0, nominee_check(self.context, self.checks, nominees))
        self.unknowns = [
            *_unknowns(pod, schedulers),
            *(unknown for unknown in found if isinstance(unknown, Unknown)),
        ]

    def rejects(self, nodes: Nodes = ALL) -> Mask:
        rejected = ~(self.context.layout.is_open[nodes] & self.admitted[nodes])
        for check in self.checks:
            if not check.is_fixed:
                rejected |= check.rejects(nodes)
        return rejected

    @cached_property
    def admitted(self) -> Mask:
        """The nodes that pass the fixed checks."""
        return self._passing(check for check in self.checks if check.is_fixed)

    @cached_property
    def platform_checks(self) -> list[Check]:
        """Where the scheduler would accept the pod, and its containers might not start."""
        return [*platform_checks(self.context), *driver_checks(self.context)]

    @cached_property
    def can_start(self) -> Mask:
        return self._passing(self.platform_checks)

    def _passing(self, checks: Iterable[Check]) -> Mask:
        passing = self.context.layout.table.every()
        for check in checks:
            passing[check.rejects(ALL)] = False
        return passing

    def preemption_hint(self, node: int) -> Reason | None:
        """For a node that rejects it. ebb never counts on preemption, which would evict others."""
        layout, shape = self.context.layout, self.context.pod.shape
        present = layout.pods_on[node].values()
        lower = [pod for pod in present if pod.shape.priority < shape.priority]
        if not lower or not shape.preempts:
            return None
        with layout.what_if(without=lower):
            if self.rejects(node):
                return None
        name = layout.table.nodes[node].name
        message = f"the scheduler could preempt pods of lower priority on {name} to place it"
        return Reason(Code.WOULD_PREEMPT, message, (f"Node/{name}",))


class Fit:
    """The `replaced` pods count as gone. Verdicts come at once, and reasons when asked for."""

    def __init__(
        self, layout: Layout, pod: IncomingPod, replaced: Sequence[Pod], schedulers: Schedulers
    ) -> None:
        self._layout = layout
        self._replaced = replaced
        nominees = [other for other in nominated_pods(layout) if other not in replaced]
        self._filters = filters = PodFilters(layout, pod, schedulers, nominees)
        with layout.what_if(without=self._replaced):
            self.rejected = filters.rejects()
        if any(unknown.may_relax for unknown in filters.unknowns):
            self.rejected[:] = False

    def nodes(self) -> list[NodeFit]:
        layout, filters = self._layout, self._filters
        unknowns = tuple(unknown.reason for unknown in filters.unknowns)
        with layout.what_if(without=self._replaced):
            reasons: list[list[Reason]] = [[] for _ in layout.table.nodes]
            for check in filters.checks:
                for node in np.flatnonzero(check.rejects(ALL) & self.rejected).tolist():
                    reasons[node].append(check.why(node))
            for node in np.flatnonzero(self.rejected).tolist():
                if reasons[node] and (hint := filters.preemption_hint(node)):
                    reasons[node].append(hint)
            totals = scores(filters.context, ~self.rejected).tolist()
        results = []
        for node, (name, said) in enumerate(zip(layout.table.position, reasons, strict=True)):
            if self.rejected[node]:
                why = tuple(dict.fromkeys(said))
                results.append(NodeFit(name, Verdict.NO, why, None))
            elif unknowns:
                results.append(NodeFit(name, Verdict.UNKNOWN, unknowns, None))
            else:
                cautions = (
                    check.why(node) for check in filters.platform_checks if check.rejects(node)
                )
                results.append(NodeFit(name, Verdict.FITS, tuple(cautions), totals[node]))
        return results


def _unknowns(pod: IncomingPod, schedulers: Schedulers) -> Iterable[Unknown]:
    name = pod.shape.scheduler
    if name not in schedulers:
        message = f"it is placed by the scheduler {name!r}. Describe that with --scheduler-config"
        yield Unknown(Reason(Code.OTHER_SCHEDULER, message), may_relax=True)
    elif cause := schedulers[name].unmodelled:
        message = f"ebb cannot follow the scheduler {name!r}: {cause}"
        yield Unknown(Reason(Code.OTHER_SCHEDULER, message), may_relax=True)
    for code, message, may_relax in pod.shape.unmodelled:
        yield Unknown(Reason(code, message), may_relax)
