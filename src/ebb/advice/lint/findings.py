"""All that is wrong with some manifests, beside what is wrong with their cluster."""

from collections.abc import Iterable

from ebb.advice.check.findings import Finding
from ebb.advice.lint.codes import LintCode
from ebb.advice.lint.manifests import Manifests, Outline
from ebb.advice.lint.pdbs import pdb_findings
from ebb.advice.lint.pod_rules import pod_rule_findings
from ebb.advice.lint.replicas import ReplicaLimits
from ebb.advice.lint.rollouts import Rollouts
from ebb.model.cluster import Cluster
from ebb.scheduling.profile import Schedulers


def lint(
    cluster: Cluster,
    outline: Outline,
    schedulers: Schedulers,
    of_cluster: Iterable[Finding] = (),
) -> list[Finding]:
    """The most severe come first. `of_cluster`, the findings of `check`, are merged in."""
    manifests = Manifests(cluster, outline)
    found = list(pdb_findings(manifests))
    limits = ReplicaLimits(manifests, schedulers) if cluster.nodes else None
    rollouts = Rollouts(manifests, limits)
    for ref, (workload, shape) in manifests.workloads.items():
        if ref in manifests.new:
            found += pod_rule_findings(manifests, workload, shape)
        if limits and not workload.owner:
            found += limits.findings(workload)
        found += rollouts.findings(workload)
    for finding in of_cluster:
        if finding.workload not in manifests.new:
            found.append(finding)
        # `pod_rule_findings` has judged these by the template, and knows their lines.
        elif finding.code != LintCode.RULE_DOES_NOTHING:
            found.append(finding._replace(location=outline.locate(finding.workload)))
    return sorted(found, key=lambda finding: finding.severity.rank)
