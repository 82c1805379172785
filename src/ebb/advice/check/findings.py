"""What is broken now, what a stock scale-down would break, and what does nothing."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ebb.advice.blockers.grouping import Blocker, Key, grouped
from ebb.advice.check.ineffective_rules import ineffective_rules
from ebb.capacity.forecast.outlook import outlook_of
from ebb.model.cluster import Cluster
from ebb.model.load_source import parse_load_source
from ebb.model.location import Location
from ebb.model.markers import LOAD
from ebb.model.money import Money
from ebb.model.objects import Pod, PodShape
from ebb.model.ownership import opt_in, workload_of
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.refs import Ref
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.view import ClusterView
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.rules.placement import PlacementRule, preferences, requirements
from ebb.steering.chooser import Victim
from ebb.steering.factory import ChooserFactory

# ebb's two-domain floor gives these codes. No user stated that rule, so it makes no finding.
_UNSTATED = (Code.SINGLE_ZONE, Code.SINGLE_NODE)


class Severity(StrEnum):
    """How much a finding matters."""

    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        """The most severe has the lowest rank."""
        return list(Severity).index(self)


class Cost(NamedTuple):
    """What `ebb plan` says that lifting a blocker saves."""

    saving: Money
    """That of its whole step, after the earlier steps. Without a step, it is `alone`."""
    alone: Money | None
    step: int | None = None
    others: int = 0
    """How many other blockers share the step."""


class Finding(NamedTuple):
    """One thing that `ebb check` reports."""

    code: str
    severity: Severity
    workload: Ref
    message: str
    objects: tuple[str, ...] = ()
    preventable: bool | None = None
    location: Location | None = None
    cause: str = ""
    """Only a finding about a blocker has one."""
    cost: Cost | None = None


_BROKEN_NOW: dict[str, tuple[str, Severity]] = {
    Code.TOPOLOGY_SPREAD: ("spread-broken", Severity.ERROR),
    Code.POD_AFFINITY: ("affinity-broken", Severity.ERROR),
    Code.POD_ANTI_AFFINITY: ("anti-affinity-broken", Severity.ERROR),
    Code.NODE_AFFINITY: ("node-affinity-broken", Severity.ERROR),
    Code.SOFT_TOPOLOGY_SPREAD: ("soft-spread-broken", Severity.WARNING),
}
_PREFERENCE_UNMET = "preference-unmet", Severity.INFO
_AT_RISK, _INEFFECTIVE, PINS_NODE = "scale-down-breaks-rule", "rule-does-nothing", "pins-node"
CODES = (
    *(code for code, _ in _BROKEN_NOW.values()),
    _PREFERENCE_UNMET[0],
    _AT_RISK,
    _INEFFECTIVE,
    PINS_NODE,
    Code.BAD_LOAD.value,
)


def check(
    view: ClusterView,
    namespace: str | None,
    choosers: ChooserFactory,
    progress: Progress = no_progress,
) -> list[Finding]:
    """Checks one namespace's workloads, or all. The most severe findings come first."""
    cluster = view.cluster
    layout = Layout(cluster)
    pods_of: dict[Ref, dict[PodShape, list[Pod]]] = {}
    for key in sorted(cluster.pods):
        pod = cluster.pods[key]
        if pod.active and namespace in (None, pod.namespace):
            pods_of.setdefault(workload_of(cluster, pod), {}).setdefault(pod.shape, []).append(pod)
    findings: list[Finding] = []
    for done, (ref, pods) in enumerate(pods_of.items()):
        progress("Checking workloads", done, len(pods_of))
        findings += _broken_now(layout, ref, pods)
        findings += _at_risk(cluster, view.now, choosers, ref, outlook_of(cluster, ref).minimum)
        findings += _ineffective(layout, ref, pods)
    for ref, workload in cluster.workloads.items():
        if (
            workload.template
            and not workload.owner
            and ref not in pods_of
            and namespace in (None, ref.namespace)
        ):
            findings += _ineffective(layout, ref, [workload.template])
    findings += _bad_loads(cluster, namespace)
    findings += _node_blockers(view, namespace, progress)
    return sorted(findings, key=lambda found: (found.severity.rank, found.workload, found.code))


def _ineffective(layout: Layout, ref: Ref, shapes: Iterable[PodShape]) -> list[Finding]:
    messages = dict.fromkeys(
        message for shape in shapes for _, message in ineffective_rules(layout, shape)
    )
    return [Finding(_INEFFECTIVE, Severity.WARNING, ref, message) for message in messages]


def _bad_loads(cluster: Cluster, namespace: str | None) -> Iterator[Finding]:
    on_pods = {
        workload_of(cluster, pod) for pod in cluster.pods.values() if LOAD in pod.annotations
    }
    for ref, workload in cluster.workloads.items():
        if cluster.owner_of(workload) or namespace not in (None, ref.namespace):
            continue
        text, shape = workload.annotations.get(LOAD), workload.template
        if text is None:
            if ref not in on_pods:
                continue
            message = f"{LOAD} does nothing on pods: move it from the template to the {ref.kind}"
        elif isinstance(source := parse_load_source(text), Reason):
            message = source.message
        elif shape and shape.host_network:
            message = f"{LOAD} does nothing: ebb does not call pods on the host's network"
        elif shape and isinstance(source.port, str) and source.port not in shape.named_ports:
            message = f"{LOAD} names the port {source.port}, which its template does not have"
        else:
            continue
        yield Finding(Code.BAD_LOAD.value, Severity.WARNING, ref, message)


def _broken_now(layout: Layout, ref: Ref, by_shape: dict[PodShape, list[Pod]]) -> Iterator[Finding]:
    against: dict[Reason, list[Pod]] = {}
    for shape, pods in by_shape.items():
        placed = [(pod, node) for pod in pods if (node := layout.node_of(pod)) is not None]
        nodes = np.array([node for _, node in placed], dtype=np.int64)
        placement_rules: list[PlacementRule] = [
            *requirements(layout, shape),
            *preferences(layout, shape, only_own=True),
        ]
        for placement in placement_rules:
            for index in np.flatnonzero(placement.unmet(nodes, True)):
                against.setdefault(placement.reason, []).append(placed[index][0])
    for rule, pods in against.items():
        code, severity = _BROKEN_NOW.get(rule.code, _PREFERENCE_UNMET)
        places = listed([f"{pod.name} on {pod.node_name}" for pod in pods], 3)
        message = f"{rule.message} is not met for {counted(len(pods), 'pod')}: {places}"
        yield Finding(code, severity, ref, message, tuple(str(pod.ref) for pod in pods))


def _at_risk(
    cluster: Cluster, now: float, choosers: ChooserFactory, ref: Ref, minimum: int | None
) -> Iterator[Finding]:
    own = cluster.workloads.get(ref)
    sets = [own] if own and ref.kind == "ReplicaSet" else cluster.replica_sets_of(ref)
    in_use = [workload for workload in sets if cluster.active_pods(workload)]
    if len(in_use) != 1:
        return
    chooser = choosers.create(cluster, in_use[0], now)
    replicas = len(chooser.pods) // 2 if minimum is None else minimum
    if not 0 < replicas < len(chooser.pods):
        return

    def broken_by(victims: list[Victim]) -> list[Reason]:
        return [reason for reason in chooser.worsened_by(victims) if reason.code not in _UNSTATED]

    by_stock = broken_by(chooser.stock_victims(replicas))
    # A preference that only an unlucky tie would break is not worth a finding.
    is_soft = {reason.code for reason in by_stock} == {Code.OVER_SOFT_MAX_SKEW}
    if not by_stock or (is_soft and not chooser.worsened_by(chooser.stock_victims(replicas, True))):
        return
    by_ebb = broken_by(chooser.victims(replicas).victims)
    if by_ebb:
        outlook = "ebb could not prevent it"
    elif opt_in(cluster, in_use[0]):
        outlook = "It has opted in, so a running ebb prevents it"
    else:
        outlook = "ebb would prevent it, once the workload opts in"
    why = "half" if minimum is None else "its HPA's minimum"
    message = f"after a stock scale-down from {len(chooser.pods)} to {replicas} ({why}), "
    message += f"{'; '.join(reason.message for reason in by_stock)}. {outlook}"
    yield Finding(_AT_RISK, Severity.WARNING, ref, message, preventable=not by_ebb)


def _node_blockers(
    view: ClusterView, namespace: str | None, progress: Progress
) -> Iterator[Finding]:
    """One finding for each cause and workload whose pods keep a node that could otherwise go."""
    candidates = Candidates(view, PlanOptions(), progress, despite_pods=True)
    table = candidates.layout.table
    reasons: list[tuple[str, Reason]] = []
    for node in sorted(candidates.nodes, key=lambda position: table.nodes[position].name):
        found = list(view.checks.blockers_on(table.nodes[node]))
        if found and not candidates.simulator.extend(node, NodeState.DRAINED, keeps=False):
            reasons += ((table.nodes[node].name, reason) for reason in found)
    blockers = grouped(view.cluster, reasons)
    on_node: dict[str, list[Key]] = {}
    for key, blocker in blockers.items():
        for name in blocker.nodes:
            on_node.setdefault(name, []).append(key)
    for (cause, workload), blocker in blockers.items():
        if workload and namespace in (None, workload.namespace):
            named = [f"Node/{name}" for name in blocker.nodes]
            named += [*(str(pod.ref) for pod in blocker.pods.values()), *blocker.example.objects]
            message = _what_it_keeps(blocker, on_node)
            objects = tuple(dict.fromkeys(named))
            yield Finding(PINS_NODE, Severity.INFO, workload, message, objects, cause=cause)


def _what_it_keeps(blocker: Blocker, on_node: dict[str, list[Key]]) -> str:
    alone = [name for name in blocker.nodes if len(on_node[name]) == 1]
    shared = [name for name in blocker.nodes if len(on_node[name]) > 1]
    parts = []
    if alone:
        parts.append(f"no other pod blocks {listed(alone, 2)}")
    if shared:
        keys = dict.fromkeys(key for name in shared for key in on_node[name] if key != blocker.key)
        others = listed([f"{subject} ({cause})" for cause, subject in keys], 1)
        parts.append(f"{listed(shared, 2)} would still be kept by {others}")
    kept = counted(len(blocker.nodes), "node")
    return f"it keeps {kept}: {'; '.join(parts)}. {blocker.example.message}"
