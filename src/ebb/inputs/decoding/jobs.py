"""Jobs: the fields that ebb reads, and what they make of an eviction."""

from collections.abc import Iterator
from typing import Literal

from msgspec import field

from ebb.inputs.decoding import wire
from ebb.inputs.decoding.wire import Wire, WorkloadSpec
from ebb.model.policies import JobRetries

_UNLIMITED = 2**31 - 1
# What a container exits with when SIGTERM or SIGKILL ends it.
_KILLED = {137, 143}
_MILDEST_FIRST = ("Ignore", "Count", "FailIndex", "FailJob")


class _ExitCodes(Wire):
    operator: str = "In"
    values: tuple[int, ...] = ()


class _ConditionPattern(Wire):
    type: str = ""
    status: str = "True"


class _FailureRule(Wire):
    action: Literal["Ignore", "Count", "FailIndex", "FailJob"]
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: tuple[_ConditionPattern, ...] = ()


class _FailurePolicy(Wire):
    rules: tuple[_FailureRule, ...] = ()


class _JobSpec(WorkloadSpec):
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy | None = None


class _Uncounted(Wire):
    failed: tuple[str, ...] = ()


class _JobStatus(Wire):
    failed: int = 0
    uncounted_terminated_pods: _Uncounted | None = None


class Job(wire.Workload, kw_only=True):
    """A Job."""

    spec: _JobSpec = field(default_factory=_JobSpec)
    status: _JobStatus = field(default_factory=_JobStatus)


class _PodLabels(Wire):
    metadata: wire.TemplateMetadata = field(default_factory=wire.TemplateMetadata)


class _JobTemplateSpec(Wire):
    template: _PodLabels = field(default_factory=_PodLabels)


class _JobTemplate(Wire):
    spec: _JobTemplateSpec = field(default_factory=_JobTemplateSpec)


class _CronJobSpec(WorkloadSpec):
    job_template: _JobTemplate = field(default_factory=_JobTemplate)


class CronJob(wire.Workload, kw_only=True):
    """A CronJob. Of its pods, ebb reads only the labels."""

    spec: _CronJobSpec = field(default_factory=_CronJobSpec)


def retries_of(job: Job) -> JobRetries:
    spec, uncounted = job.spec, job.status.uncounted_terminated_pods
    limit = spec.backoff_limit
    if limit is None:
        limit = 6 if spec.backoff_limit_per_index is None else _UNLIMITED
    left = limit - job.status.failed - len(uncounted.failed if uncounted else ())
    rules = spec.pod_failure_policy.rules if spec.pod_failure_policy else ()
    action = max(_possible_actions(rules), key=_MILDEST_FIRST.index)
    return JobRetries(action, left, spec.backoff_limit_per_index)


def _possible_actions(rules: tuple[_FailureRule, ...]) -> Iterator[str]:
    """The first rule that matches decides. Which code an evicted pod exits with is not known."""
    for rule in rules:
        if _ConditionPattern("DisruptionTarget") in rule.on_pod_conditions:
            yield rule.action
            return
        if codes := rule.on_exit_codes:
            listed = _KILLED.intersection(codes.values)
            if listed if codes.operator == "In" else listed != _KILLED:
                yield rule.action
    yield "Count"
