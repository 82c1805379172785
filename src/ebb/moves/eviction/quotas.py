"""Whether a namespace's ResourceQuotas would admit a pod."""

from collections import Counter

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, PodShape
from ebb.model.ownership import owner_note
from ebb.model.policies import DefaultRequests, Quota
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.spec.memo import per_shape
from ebb.model.spec.quantity import format_amount
from ebb.model.spec.resources import Resources
from ebb.scheduling.incoming_pod import incoming_pod_for

_MUST_BE_STATED = {
    f"{prefix}{name}" for prefix in ("", "requests.", "limits.") for name in ("cpu", "memory")
}


class Quotas:
    """The quota admission plugin's answers."""

    def __init__(self, cluster: Cluster, namespace: str | None = None) -> None:
        self._cluster = cluster
        self._by_namespace: dict[str, list[Quota]] = {}
        for quota in cluster.every(Quota, namespace):
            self._by_namespace.setdefault(quota.ref.namespace, []).append(quota)
        self._counted: dict[Ref, Resources] = {}

    def refusal(self, pod: Pod, beside_it: bool = False) -> Reason | None:
        """Of the pod's replacement: once the pod is gone, or while it still runs."""
        for quota in self._by_namespace.get(pod.namespace, ()):
            if not _is_in_scope(quota, pod):
                continue
            asked = _usage(incoming_pod_for(self._cluster, pod).shape)
            freed = {} if beside_it else _usage(pod.shape)
            used = self._used(quota) if quota.used is None else quota.used
            for name, hard in quota.hard.items():
                is_missing = name in _MUST_BE_STATED and name not in asked
                if is_missing and not self._is_defaulted(pod, name):
                    message = (
                        f"{pod.key} would not be made again: the quota {quota.ref.name} requires "
                        f"each new pod to state {name}. Add it to the template"
                    )
                    message += owner_note(self._cluster, pod.ref)
                    return Reason(Code.QUOTA_EXCEEDED, message, (str(pod.ref), str(quota.ref)))
                # Limits that a template leaves out come from a LimitRange, so some are asked for.
                is_asked = asked.get(name) or name in ("limits.cpu", "limits.memory")
                if is_asked and used.get(name, 0) - freed.get(name, 0) + asked.get(name, 0) > hard:
                    unit = name.rpartition(".")[2]
                    amounts = (format_amount(unit, amount) for amount in (used.get(name, 0), hard))
                    message = (
                        f"{pod.key} would not be made again: the quota {quota.ref.name} has "
                        f"{' of '.join(amounts)} {name} in use. Raise the quota"
                    )
                    message += owner_note(self._cluster, quota.ref)
                    return Reason(Code.QUOTA_EXCEEDED, message, (str(pod.ref), str(quota.ref)))
        return None

    def _is_defaulted(self, pod: Pod, name: str) -> bool:
        """A LimitRange fills in what a template leaves out."""
        ranges = self._cluster.every(DefaultRequests, pod.namespace)
        return name in _usage(pod.shape) or bool(ranges)

    def _used(self, quota: Quota) -> Resources:
        """For a quota from a file that states no status."""
        ref = quota.ref
        if ref not in self._counted:
            used: Counter[str] = Counter()
            for pod in self._cluster.pods.values():
                if pod.namespace == ref.namespace and not pod.finished and _is_in_scope(quota, pod):
                    used.update(_usage(pod.shape))
            self._counted[ref] = used
        return self._counted[ref]


@per_shape
def _usage(shape: PodShape) -> Resources:
    usage = {"pods": 1, "count/pods": 1, **shape.requests}
    usage |= {f"requests.{name}": amount for name, amount in shape.requests.items()}
    return usage | {f"limits.{name}": amount for name, amount in shape.limits.items()}


def _is_in_scope(quota: Quota, pod: Pod) -> bool:
    """ebb does not read activeDeadlineSeconds, which the pods of most controllers cannot have."""
    shape = pod.shape
    is_best_effort = not {"cpu", "memory"} & {*shape.requests, *shape.limits}
    scopes = {
        "BestEffort": is_best_effort,
        "NotBestEffort": not is_best_effort,
        "Terminating": pod.owner is None or pod.owner.ref.kind not in ("ReplicaSet", "StatefulSet"),
        "NotTerminating": True,
        "CrossNamespacePodAffinity": any(
            term.namespaces != (shape.namespace,) for term in shape.pod_terms
        ),
    }
    labels = {name: "" for name, holds in scopes.items() if holds}
    if shape.priority_class:
        labels["PriorityClass"] = shape.priority_class
    return all(scope.matches(labels) for scope in quota.scopes)
