"""PDBs that protect nothing, or that no drain can get past."""

from collections.abc import Iterator

from ebb.advice.check.findings import Finding, Severity
from ebb.advice.lint.codes import LintCode
from ebb.advice.lint.manifests import Manifests, without_added_labels
from ebb.advice.lint.pod_rules import mismatch
from ebb.advice.lint.topology_keys import likeness
from ebb.advice.lint.unscaled_pods import sync_failures
from ebb.model.location import Field
from ebb.model.ownership import operator_of, owner_note
from ebb.model.policies import Pdb, count_of
from ebb.model.reasons import counted, listed
from ebb.model.refs import Ref
from ebb.model.spec.selectors import Selector
from ebb.moves.eviction.pdbs import pdb_owner_note

_SELECTOR = ("spec", "selector")


def pdb_findings(manifests: Manifests) -> Iterator[Finding]:
    covering: dict[object, list[Pdb]] = {}
    for pdb in manifests.cluster.every(Pdb):
        namespace, selector = pdb.ref.namespace, pdb.selector
        shapes = manifests.applied.shapes_matching(namespace, selector) if selector else []
        if selector and without_added_labels(selector) != selector:
            continue
        if shapes:
            covered = manifests.owners(shapes)
            yield from _blocks(manifests, pdb, covered)
            yield from sync_failures(manifests, pdb, covered)
        else:
            yield from _selects_nothing(manifests, pdb)
        for shape in shapes:
            covering.setdefault(shape, []).append(pdb)
    overlaps: dict[Ref, list[Pdb]] = {}
    for shape in manifests.applied.pods_by_shape:
        if len(pdbs := covering.get(shape, [])) > 1:
            # Drains leave DaemonSets alone, and a chart's hooks soon end.
            owners = (ref for ref in manifests.owners([shape]) if ref.traits.has_replicas)
            overlaps |= dict.fromkeys(owners, pdbs)
    for ref, pdbs in overlaps.items():
        message = (
            f"the budgets {listed([pdb.ref.name for pdb in pdbs])} each select its pods, "
            "and Kubernetes refuses to evict a pod that has more than one. Keep one"
        )
        message += pdb_owner_note(manifests.cluster, pdbs)
        last = max(pdbs, key=lambda pdb: manifests.outline.locate(pdb.ref) or ())
        severity = manifests.severity(pdbs, [ref])
        location = manifests.outline.locate(last.ref, _SELECTOR)
        objects = tuple(str(pdb.ref) for pdb in pdbs)
        yield Finding(
            LintCode.BUDGETS_OVERLAP.value, severity, ref, message, objects, location=location
        )


def _selects_nothing(manifests: Manifests, pdb: Pdb) -> Iterator[Finding]:
    selector, severity = pdb.selector, Severity.WARNING
    if selector is None:
        message = "it has no selector, and so protects no pod. If it is a patch, build it first"
    elif manifests.selected_jobs(pdb) or _may_select_unseen_pods(
        manifests, pdb.ref.namespace, selector
    ):
        return
    elif _is_for_disabled_component(manifests, pdb, selector):
        severity = Severity.INFO
        message = f"it selects {selector}, which matches no pod. The workloads like it have budgets"
    else:
        message = f"it selects {selector}, which matches no pod{_hint(manifests, pdb, selector)}"
        if not manifests.applied.pods:
            severity, message = Severity.INFO, f"{message}: these files have no workload"
    location = manifests.outline.locate(pdb.ref, _SELECTOR)
    yield Finding(
        LintCode.BUDGET_SELECTS_NOTHING.value, severity, pdb.ref, message, location=location
    )


def _may_select_unseen_pods(manifests: Manifests, namespace: str, selector: Selector) -> bool:
    """An operator labels the pods that it makes with its resource's name."""
    outline = manifests.outline
    if any(where == namespace and selector.matches(labels) for where, labels in outline.other_pods):
        return True
    if namespace in manifests.with_unseen_templates:
        return True
    values = {value for rule in selector.requirements for value in rule.values}
    # A resource that is named after a workload, such as its ServiceMonitor, makes no pods.
    values -= {ref.name for ref in manifests.workloads}
    return any(
        ref.namespace == namespace and values & {ref.name, ref.kind.lower()}
        for ref in outline.custom_resources
    )


def _is_for_disabled_component(manifests: Manifests, pdb: Pdb, selector: Selector) -> bool:
    """Charts render PDBs for components that are switched off, which harms no pod."""
    others = [other.selector for other in manifests.cluster.every(Pdb, pdb.ref.namespace)]
    siblings = [
        shape.labels
        for ref, (_, shape) in manifests.workloads.items()
        if ref.namespace == pdb.ref.namespace
        and ref.traits.has_replicas
        and len(selector.requirements) > 1
        and sum(not rule.matches(shape.labels) for rule in selector.requirements) == 1
    ]
    return bool(siblings) and all(
        any(other and other.matches(labels) for other in others) for labels in siblings
    )


def _hint(manifests: Manifests, pdb: Pdb, selector: Selector) -> str:
    near = {}
    for ref, (_, shape) in manifests.workloads.items():
        if selector.matches(shape.labels) and ref in manifests.new:
            return f" in namespace {pdb.ref.namespace}. {ref} is in another"
        if ref.namespace == pdb.ref.namespace and ref.traits.has_replicas:
            near[ref] = shape.labels
    ref = max(near, key=lambda ref: likeness(ref.name, pdb.ref.name), default=pdb.ref)
    if ref not in near or likeness(ref.name, pdb.ref.name) < 0.6:
        return ""
    return f". Is it for {ref.kind} {ref.name}? {mismatch(selector, near[ref])}"


def _allows_eviction(pdb: Pdb, replicas: int) -> bool:
    """Assumes that every pod is Ready. The disruption controller rounds both percentages up."""
    if pdb.max_unavailable is not None:
        return count_of(pdb.max_unavailable, replicas) > 0
    return pdb.min_available is not None and count_of(pdb.min_available, replicas) < replicas


def _blocks(manifests: Manifests, pdb: Pdb, covered: list[Ref]) -> Iterator[Finding]:
    # A chart's hooks and tests often have its labels, and soon end.
    covered = [ref for ref in covered if not ref.traits.is_batch and ref.kind != "Pod"]
    if not all(ref.traits.has_replicas and ref in manifests.workloads for ref in covered):
        return
    counts = [manifests.replicas(manifests.workloads[ref][0]) for ref in covered]
    least, most = sum(count.least for count in counts), sum(count.most for count in counts)
    if not least or _allows_eviction(pdb, least):
        return
    severity = manifests.severity([pdb], covered)
    now = sum(manifests.workloads[ref][0].replicas for ref in covered)
    if severity is Severity.WARNING and not _allows_eviction(pdb, now):
        return  # It is a blocker already, and is reported as one.
    path: Field = ("spec", "minAvailable" if pdb.max_unavailable is None else "maxUnavailable")
    stated = pdb.min_available if pdb.max_unavailable is None else pdb.max_unavailable
    rule = "neither minAvailable nor maxUnavailable" if stated is None else f"{path[1]}: {stated}"
    when = f"with {counted(least, 'replica')}"
    if any(count.is_autoscaled for count in counts):
        when = f"at the HPA's minimum of {counted(least, 'replica')}"
        severity = Severity.WARNING if _allows_eviction(pdb, most) else severity
    can_grow = _allows_eviction(pdb, 100 + 100 * least)
    alternative = ", or run more replicas" if can_grow else ""
    hpas = manifests.cluster.hpas_by_target[covered[0]]
    if can_grow and (owner := operator_of(manifests.cluster, min(hpas, default=covered[0]))):
        alternative += f" through {owner}"
    message = (
        f"the budget {pdb.ref.name} has {rule}, which allows no eviction {when}, so drains "
        f"hang. Use maxUnavailable: 1{alternative}{owner_note(manifests.cluster, pdb.ref)}"
    )
    yield Finding(
        LintCode.BUDGET_BLOCKS.value,
        severity,
        covered[0],
        message,
        tuple(map(str, (pdb.ref, *covered[1:]))),
        location=manifests.outline.locate(pdb.ref, path),
    )
