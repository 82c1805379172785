"""The cluster after it has lost some nodes at once, with no drain and no regard for PDBs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from ebb.advice.check.findings import Finding, Severity
from ebb.autoscalers.catalogue import Catalog, may_add_nodes
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.provisioning.advice import Advice
from ebb.capacity.provisioning.new_nodes import provision
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.capacity.provisioning.template_nodes import TemplateNodes
from ebb.model.cluster import Cluster
from ebb.model.markers import HOSTNAME
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod
from ebb.model.ownership import owner_note, workload_of
from ebb.model.policies import Pdb
from ebb.model.reasons import counted, listed
from ebb.model.refs import Ref
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Labels, Selector
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.view import ClusterView
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.moving_pods import largest_first
from ebb.scheduling.no_place import nearest_miss

_UNREACHABLE = tuple(
    Taint("node.kubernetes.io/unreachable", "", effect) for effect in ("NoSchedule", "NoExecute")
)


class LossCode(StrEnum):
    """The codes of the findings about lost nodes, the gravest first."""

    DROPS_TO_ZERO = "drops-to-zero"
    NOWHERE_TO_GO = "nowhere-to-go"
    BELOW_BUDGET = "below-budget"
    WAITS_FOR_DELETION = "waits-for-node-deletion"
    FIT_UNKNOWN = "fit-unknown"


class NodeLoss(NamedTuple):
    """What losing some nodes does."""

    nodes: list[str]
    pods: int
    """The pods on those nodes, without DaemonSet pods and static pods."""
    placed: int
    """How many of those pods have a replacement that fits on the other nodes."""
    findings: list[Finding]
    advice: Advice


def lose_nodes(view: ClusterView, selectors: list[Selector], namespace: str | None) -> NodeLoss:
    """Every namespace's pods compete for the room. Only the findings are narrowed to one."""
    cluster = view.cluster
    lost = [node for _, node in sorted(cluster.nodes.items()) if _matches(selectors, node.labels)]
    displaced = [pod for node in lost for _, pod in sorted(cluster.pods_by_node[node.name].items())]
    displaced = list(filter(must_move, displaced))
    replaced = [pod for pod in displaced if pod.owner]
    supply = NodeSupply(_catalog(view.catalog, selectors), DaemonPods(cluster))
    after = view.of(_once_deleted(cluster, lost))
    stuck, unknown = _place(TemplateNodes(after, supply, {}), replaced)
    waiting, _ = _place(TemplateNodes(view.of(_unreachable(cluster, lost)), supply, {}), replaced)
    provisioning = provision(after, replaced if stuck else [], supply)
    hopeless = {workload_of(cluster, pod) for pod, _ in provisioning.unplaced}
    findings = [
        *_down(cluster, displaced, {node.name for node in lost}),
        *_below_pdb(cluster, displaced),
        *_nowhere_to_go(cluster, stuck, hopeless),
        *_waiting(cluster, replaced, waiting, stuck),
        *_unknown(cluster, unknown),
    ]
    codes: list[str] = list(LossCode)
    findings.sort(key=lambda found: (found.severity.rank, codes.index(found.code), found.workload))
    return NodeLoss(
        [node.name for node in lost],
        len(displaced),
        len(replaced) - len(stuck) - len(unknown),
        [finding for finding in findings if namespace in (None, finding.workload.namespace)],
        Advice(provisioning, [], supply.catalog, supply.catalog.warnings(cluster)),
    )


def _matches(selectors: list[Selector], labels: Labels) -> bool:
    return any(selector.matches(labels) for selector in selectors)


def _catalog(catalog: Catalog, selectors: list[Selector]) -> Catalog:
    """A lost zone or pool cannot be bought again. A node that is lost by name can."""
    kinds = [one for one in selectors if all(rule.key != HOSTNAME for rule in one.requirements)]
    return catalog.only(lambda offering: not _matches(kinds, offering.labels))


def _once_deleted(cluster: Cluster, lost: list[Node]) -> Cluster:
    """Their pods stay in the index, on no known node, and so stand for their replacements."""
    after = cluster.frozen()
    for node in lost:
        after.remove(node.ref)
    return after


def _unreachable(cluster: Cluster, lost: list[Node]) -> Cluster:
    during = cluster.frozen()
    for node in lost:
        during.put(replace(node, ready=False, taints=node.taints + _UNREACHABLE))
    return during


_Why = list[tuple[Pod, str]]


def _place(nodes: TemplateNodes, pods: list[Pod]) -> tuple[_Why, _Why]:
    """The pods that fit nowhere, and those of which ebb cannot tell."""
    moving_pods = nodes.expect(sorted(pods, key=lambda pod: pod.key))
    for pod in pods:
        nodes.layout.remove_pod(pod)
    judged = [
        moving
        for moving in moving_pods
        if not any(doubt.may_relax for doubt in moving.kind.filters.unknowns)
    ]
    stuck = set(nodes.placer.place_all(largest_first(judged)))
    why = {kind: _objection(nodes, kind.filters) for kind in {moving.kind for moving in stuck}}
    nowhere: _Why = []
    unknown: _Why = []
    for moving in moving_pods:
        if moving in stuck:
            nowhere.append((moving.pod, why[moving.kind]))
        elif doubts := moving.kind.filters.unknowns:
            unknown.append((moving.pod, doubts[0].reason.message))
    return nowhere, unknown


def _objection(nodes: TemplateNodes, filters: PodFilters) -> str:
    left = nodes.placer.targets & nodes.layout.is_open
    if not left.any():
        return "no node is left"
    name, why = nearest_miss(filters, left)
    return f"on {name}, {why}"


def _by_workload(cluster: Cluster, pods: Iterable[Pod]) -> dict[Ref, list[Pod]]:
    groups: dict[Ref, list[Pod]] = {}
    for pod in pods:
        groups.setdefault(workload_of(cluster, pod), []).append(pod)
    return groups


def _finding(code: LossCode, severity: Severity, ref: Ref, text: str, pods: list[Pod]) -> Finding:
    return Finding(code.value, severity, ref, text, tuple(str(pod.ref) for pod in pods))


def _down(cluster: Cluster, displaced: list[Pod], lost: set[str]) -> Iterator[Finding]:
    survivors = {
        workload_of(cluster, pod)
        for pod in cluster.pods.values()
        if pod.active and pod.ready and pod.node_name not in lost
    }
    for ref, pods in _by_workload(cluster, displaced).items():
        ready = [pod for pod in pods if pod.ready]
        if ref.kind == "Pod":
            message = "it is lost, and has no controller to replace it"
            yield _finding(LossCode.DROPS_TO_ZERO, Severity.ERROR, ref, message, pods)
        elif ready and ref not in survivors and not ref.traits.is_batch:
            which = "its only Ready pod" if len(ready) == 1 else f"all {len(ready)} Ready pods"
            yield _finding(LossCode.DROPS_TO_ZERO, Severity.ERROR, ref, f"it loses {which}", ready)


def _below_pdb(cluster: Cluster, displaced: list[Pod]) -> Iterator[Finding]:
    pdbs = Pdbs(cluster)
    losses: dict[Pdb, list[Pod]] = {}
    for pod in displaced:
        if pod.ready:
            for pdb in pdbs.covering(pod.shape):
                losses.setdefault(pdb, []).append(pod)
    for pdb, pods in losses.items():
        status = pdbs.status(pdb.ref)
        if (left := max(0, status.healthy - len(pods))) < status.desired:
            message = (
                f"{left} of {counted(status.healthy, 'Ready pod')} left, and the budget "
                f"{pdb.ref.name} wants {status.desired}"
            )
            for ref, own in _by_workload(cluster, pods).items():
                found = _finding(LossCode.BELOW_BUDGET, Severity.WARNING, ref, message, own)
                yield found._replace(objects=(str(pdb.ref), *found.objects))


def _nowhere_to_go(cluster: Cluster, stuck: _Why, hopeless: set[Ref]) -> Iterator[Finding]:
    why, may_grow = {pod.key: text for pod, text in stuck}, may_add_nodes(cluster)
    for ref, pods in _by_workload(cluster, (pod for pod, _ in stuck)).items():
        if ref not in hopeless:
            outlook = "New nodes would help"
        elif len(pods) > 1:
            outlook = "New nodes would not place them all"
        else:
            outlook = "No new node would help"
        severity = Severity.WARNING if may_grow and ref not in hopeless else Severity.ERROR
        message = f"no place for {counted(len(pods), 'pod')}: {why[pods[0].key]}. {outlook}"
        yield _finding(LossCode.NOWHERE_TO_GO, severity, ref, message, pods)


def _waiting(
    cluster: Cluster, replaced: list[Pod], waiting: _Why, stuck: _Why
) -> Iterator[Finding]:
    """An unreachable node is still a spread's domain, and its pods are never confirmed dead."""
    anyway = Counter(workload_of(cluster, pod) for pod, _ in stuck)
    held = _by_workload(cluster, (pod for pod, _ in waiting))
    for ref, pods in _by_workload(cluster, replaced).items():
        spreads = [rule for rule in pods[0].shape.spread if rule.hard and not rule.honors_taints]
        if pods[0].owner and pods[0].owner.ref.traits.is_ordered:
            cause = "a StatefulSet does not replace a pod that may still run"
        elif spreads:
            pods = held.get(ref, [])
            keys = listed([spread.topology_key for spread in spreads])
            cause = f"they still count in its spread over {keys}. Set nodeTaintsPolicy: Honor"
            cause += owner_note(cluster, ref)
        else:
            continue
        if len(pods) > anyway[ref]:
            message = f"{counted(len(pods), 'pod')} down until the Nodes are deleted: {cause}"
            yield _finding(LossCode.WAITS_FOR_DELETION, Severity.WARNING, ref, message, pods)


def _unknown(cluster: Cluster, unknown: _Why) -> Iterator[Finding]:
    why = {pod.key: text for pod, text in unknown}
    for ref, pods in _by_workload(cluster, (pod for pod, _ in unknown)).items():
        message = f"ebb cannot tell where {counted(len(pods), 'pod')} would go: {why[pods[0].key]}"
        yield _finding(LossCode.FIT_UNKNOWN, Severity.WARNING, ref, message, pods)
