"""PDBs that also select pods whose owner has no replica count."""

import pytest

from harness import builders as b
from harness.lint import findings, kind, pdb, said, web

FAILS, PASSES = "error budget-sync-failed", "info budget-sync-failed"
WEB = {"app": "web"}


def job(annotations=(), **spec):
    manifest = kind("Job", web(None, "migrate", labels=WEB), "batch/v1")
    manifest["metadata"]["annotations"] = dict(annotations)
    manifest["spec"] |= spec
    return manifest


def cron_job(app="web", ns="default"):
    template = {"metadata": {"labels": {"app": app}}}
    spec = {"jobTemplate": {"spec": {"template": template}}}
    return b.thing("batch/v1", "CronJob", "nightly", ns, spec=spec)


NOT_JOBS = {
    "matchLabels": WEB,
    "matchExpressions": [{"key": "job-name", "operator": "DoesNotExist"}],
}
CASES = {
    "a CronJob": ([cron_job(), pdb()], FAILS),
    "a Job": ([job(), pdb()], FAILS),
    "a DaemonSet": ([kind("DaemonSet", web(None, "agent", labels=WEB)), pdb()], FAILS),
    "a percentage": ([job(), pdb(minAvailable="50%")], FAILS),
    "a number needs no replica count": ([job(), pdb(minAvailable=1)], ""),
    "other labels": ([cron_job("report"), pdb()], ""),
    "another namespace": ([cron_job(ns="other"), pdb()], ""),
    "the selector leaves Jobs out": ([cron_job(), pdb(selector=NOT_JOBS, maxUnavailable=1)], ""),
    "a bare pod is skipped": ([b.pod("test", labels=WEB), pdb()], ""),
    "a hook that stays": ([job({"helm.sh/hook": "pre-upgrade"}), pdb()], FAILS),
    "a hook that is deleted": (
        [job({"helm.sh/hook-delete-policy": "hook-succeeded"}), pdb()],
        PASSES,
    ),
    "a Job with a time to live": ([job(ttlSecondsAfterFinished=60), pdb()], PASSES),
}


@pytest.mark.parametrize(("parts", "want"), CASES.values(), ids=CASES)
def test_a_budget_beside_a_deployment(parts, want):
    assert said([web(), parts]) == want


def test_a_snapshot_shows_a_cron_job_that_has_no_pod_now():
    running = [
        b.nodes("a1"),
        b.workload("web", "a1 a1"),
        b.budget("web", "web", 1, maxUnavailable=1),
    ]
    [finding] = findings([], [running, cron_job()])
    assert (finding.severity, finding.workload.name) == ("warning", "web")
    assert "CronJob/default/nightly" in finding.objects
