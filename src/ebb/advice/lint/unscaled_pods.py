"""PDBs that count replicas, and also select pods whose owner has none.

The disruption controller asks each selected pod's owner for its scale. A Job or a DaemonSet has
none, so the PDB becomes SyncFailed and allows no eviction. A finished pod counts too.
"""

from collections.abc import Iterator

from ebb.advice.check.findings import Finding, Severity
from ebb.advice.lint.codes import LintCode
from ebb.advice.lint.manifests import Manifests
from ebb.model.ownership import owner_note
from ebb.model.policies import Pdb
from ebb.model.reasons import listed
from ebb.model.refs import Ref


def sync_failures(manifests: Manifests, pdb: Pdb, covered: list[Ref]) -> Iterator[Finding]:
    """`covered` are the workloads whose pods it selects."""
    replicated = [ref for ref in covered if ref.traits.has_replicas]
    if not (pdb.counts_replicas and replicated):
        return
    selected = dict.fromkeys([*covered, *manifests.selected_jobs(pdb)])
    unscaled = [ref for ref in selected if ref.traits.is_batch or ref.traits.runs_on_every_node]
    if not unscaled:
        return
    severity, effect = manifests.severity([pdb], [*selected]), "while such a pod exists"
    # A Job that runs once and is then deleted holds a drain up for minutes.
    if all(ref in manifests.outline.passing_jobs for ref in unscaled):
        severity, effect = Severity.INFO, "until that Job is deleted"
    names = listed([f"{ref.kind} {ref.name}" for ref in unscaled], 2)
    message = (
        f"the budget {pdb.ref.name} also selects the pods of {names}, so Kubernetes cannot count "
        f"its replicas, and allows no eviction {effect}. Give those pods other labels, or give "
        f"the budget a number as minAvailable{owner_note(manifests.cluster, pdb.ref)}"
    )
    yield Finding(
        LintCode.BUDGET_SYNC_FAILED.value,
        severity,
        replicated[0],
        message,
        tuple(map(str, (pdb.ref, *unscaled, *replicated[1:]))),
        location=manifests.outline.locate(pdb.ref, ("spec", "selector")),
    )
