"""The pod that the scheduler will really be asked to place."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ebb.errors import InputError
from ebb.model.cluster import Cluster
from ebb.model.demands import Sizing, largest
from ebb.model.markers import VPA_MANAGED
from ebb.model.objects import Pod, PodShape, Workload
from ebb.model.ownership import newest_revision
from ebb.model.rules import Toleration
from ebb.model.selectors import Selector

# Admission adds these to every pod.
_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{it}", "Exists", "", "NoExecute")
    for it in ("not-ready", "unreachable")
)


class Newcomer(NamedTuple):
    shape: PodShape
    owner_selector: Selector | None = None
    """What the default spread constraints select by, beside Services."""
    only_node: str = ""
    """For a DaemonSet's or a static pod, and for a template that names a node."""
    name: str | None = None
    """Only a pod that exists has one, and so has its ephemeral claims."""


def newcomer_for(cluster: Cluster, pod: Pod) -> Newcomer:
    """A pod that waits is itself. For a bound one it is its replacement."""
    owner = cluster.owner_of(pod)
    if not pod.node_name:
        return Newcomer(pod.shape, _selector(owner), name=pod.name)
    shape = pod.shape
    if owner and owner.template:
        reverts = pod.was_resized and VPA_MANAGED not in pod.annotations
        shape = _replacement(shape, owner.template, reverts)
    only_node = pod.node_name if pod.belongs_to_node else owner.template_node if owner else ""
    return Newcomer(shape, _selector(owner), only_node)


def one_more(cluster: Cluster, workload: Workload) -> Newcomer:
    """The pod that scaling the workload up would make."""
    children = [it for it in cluster.replica_sets_of(workload.ref) if it.template]
    maker = max(children, key=newest_revision, default=workload)
    # Only a pod shows what admission adds. These two kinds make each pod differently.
    if maker.ref.kind not in ("StatefulSet", "DaemonSet"):
        pods = [pod for pod in cluster.active_pods(maker) if pod.node_name]
        if pods:
            return newcomer_for(cluster, max(pods, key=lambda it: (it.created or 0, it.key)))
    if maker.template is None:
        raise InputError(f"{workload.ref} has no pod, and no template that ebb reads. Name a pod.")
    shape = replace(maker.template, tolerations=maker.template.tolerations + _DEFAULT_TOLERATIONS)
    return Newcomer(shape, _selector(maker), maker.template_node)


def _selector(owner: Workload | None) -> Selector | None:
    counts = owner and owner.ref.kind in ("ReplicaSet", "StatefulSet", "ReplicationController")
    return owner.selector if owner and counts else None


@lru_cache(maxsize=8192)
def _replacement(old: PodShape, template: PodShape, reverts: bool) -> PodShape:
    """The template, with what admission added to the old pod: containers, rules and requests.

    A request that differs from the template's was set either by admission, which will set it again,
    or by a resize, which is lost. Without a sign of a resize, the larger one is the safe guess.
    """
    stated = {it.name: it for it in template.sizing.containers}
    containers = []
    for container in old.sizing.containers:
        asked = stated.pop(container.name, container).requests
        kept = dict(container.requests) | dict(asked) if reverts else dict(container.requests)
        containers.append(container._replace(requests=largest(kept.items(), asked)))
    containers = sorted([*containers, *stated.values()], key=lambda it: not it.is_init)
    pod_level = largest(old.sizing.pod_level, template.sizing.pod_level)
    sizing = Sizing(tuple(containers), pod_level, old.sizing.overhead)
    gates = tuple(it for it in template.unmodelled if it.code == "scheduling-gate")
    if sizing == old.sizing and not gates:
        return old
    return replace(
        old, sizing=sizing, requests=sizing.requests(), unmodelled=old.unmodelled + gates
    )
