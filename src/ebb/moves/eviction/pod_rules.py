"""An autoscaler's rules applied to one pod, and what its Job would make of an eviction."""

from ebb.autoscalers.rules import Cap, PodRules
from ebb.model.cluster import Cluster
from ebb.model.markers import INDEX_FAILURES
from ebb.model.objects import Node, Pod, Workload
from ebb.model.opt_outs import SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT
from ebb.model.ownership import owner_note
from ebb.model.policies import JobRetries
from ebb.model.reasons import Code, Reason, counted
from ebb.model.spec.selectors import as_int64

_SYSTEM_POD_SECONDS = 3600


def blocker_for(pod: Pod, code: Code, said: str, *others: str) -> Reason:
    return Reason(code, f"{pod.key} {said}", (str(pod.ref), *others))


def naming_owner(cluster: Cluster, pod: Pod, blocker: Reason) -> Reason:
    """For a blocker that advises a change to the pod."""
    return blocker._replace(message=blocker.message + owner_note(cluster, pod.ref))


def _fix(rules: PodRules, switch: str) -> str:
    if rules.takes_waiver:
        return f'annotate it {SAFE_TO_EVICT}: "true"'
    return f"set nodes.manager.{switch}: false"


def owner_blocker(pod: Pod, rules: PodRules, is_owner_missing: bool) -> Reason | None:
    owner = pod.owner and pod.owner.ref
    if owner is None or owner.traits.is_made_again is False:
        whose = f"belongs to a {owner.kind}, which does not" if owner else "has no controller to"
        said = f"{whose} replace it. Delete it, or {_fix(rules, 'skipNodesWithBarePods')}"
        blocks = rules.bare_pods
    elif owner.traits.is_made_again is None:
        fix = _fix(rules, "skipNodesWithCustomControllerPods")
        said = f"belongs to a {owner.kind}, which may not replace it. If it does, {fix}"
        blocks = rules.custom_controller_pods
    else:
        said = f"belongs to {owner}, which cannot be found. Delete the pod, or export its owner"
        blocks = rules.bare_pods and is_owner_missing
    return blocker_for(pod, Code.UNOWNED_POD, said) if blocks else None


def system_pod_blocker(pod: Pod, node: Node | None, rules: PodRules, now: float) -> Reason | None:
    """For a pod in kube-system that no PDB covers."""
    since = rules.system_pods_lapse_from
    is_old = pod.created is not None and now - pod.created > _SYSTEM_POD_SECONDS
    if not rules.system_pods or (since and node and node.version >= since and is_old):
        return None
    fix = _fix(rules, "skipNodesWithSystemPods")
    return blocker_for(
        pod, Code.SYSTEM_POD, f"is a system pod. Give it a disruption budget, or {fix}"
    )


def local_data_blocker(pod: Pod, rules: PodRules) -> Reason | None:
    volumes = pod.shape.volumes

    def blocks(name: str) -> bool:
        if name in volumes.writable_host_paths:
            return rules.writable_host_path
        return rules.read_only_host_path if name in volumes.host_paths else rules.empty_dir

    safe = pod.annotations.get(SAFE_LOCAL_VOLUMES, "").split(",")
    names = [name for name in volumes.local if name not in safe and blocks(name)]
    if not names:
        return None
    switch = "skipNodesWithHostPath" if names[0] in volumes.host_paths else "skipNodesWithEmptyDir"
    fix = f"list it in {SAFE_LOCAL_VOLUMES}" if rules.takes_waiver else _fix(rules, switch)
    said = f"has local data in {','.join(names)}. If that may be lost, {fix}"
    return blocker_for(pod, Code.LOCAL_STORAGE, said)


def job_blocker(pod: Pod, job: JobRetries) -> Reason | None:
    failures = as_int64(pod.annotations.get(INDEX_FAILURES, "0")) or 0
    if job.action == "Ignore":
        return None
    if job.action != "Count":
        said = f"belongs to a Job whose failure policy may answer an eviction with {job.action}"
    elif job.per_index is not None and failures >= job.per_index:
        said = "runs an index of a Job that has no retries left"
    elif job.left < 1:
        said = "belongs to a Job with no retries left"
    else:
        return None
    return blocker_for(pod, Code.JOB_WOULD_FAIL, f"{said}. Let it finish")


def job_cap(job: Workload) -> Cap | None:
    """Each eviction counts as a failure, whichever node it is on."""
    if job.job is None or job.job.action != "Count":
        return None
    message = (
        f"{job.ref} survives {counted(job.job.left, 'eviction')} in all, and this would take more. "
        "Let it finish, or have its podFailurePolicy ignore DisruptionTarget"
    )
    return Cap(job.job.left, Reason(Code.JOB_WOULD_FAIL, message, (str(job.ref),)))
