"""The pod that the scheduler will really be asked to place."""

from dataclasses import replace
from typing import NamedTuple

from ebb.errors import InputError
from ebb.model.cluster import Cluster
from ebb.model.markers import VPA_MANAGED
from ebb.model.objects import Pod, PodShape, Workload
from ebb.model.ownership import newest_revision
from ebb.model.policies import DefaultRequests, Recommendation
from ebb.model.reasons import Code
from ebb.model.refs import Ref
from ebb.model.spec.memo import per_shape
from ebb.model.spec.resources import Amounts, Container, Sizing, Unmodelled, largest, summed_limits
from ebb.model.spec.rules import Toleration
from ebb.model.spec.selectors import Selector
from ebb.scheduling.revisions import lacks_rules_of, says_the_same

# Admission adds the first two to every pod, and the DaemonSet controller adds the rest to its own.
_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{state}", "Exists", "", "NoExecute")
    for state in ("not-ready", "unreachable")
)
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{state}", "Exists", "", "NoSchedule")
    for state in ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure")
)
_TEMPLATE_CHANGED = Unmodelled(
    Code.TEMPLATE_CHANGED, "its template has rules that it lacks, so its replacement will differ"
)


_ROLLED_BACK = Unmodelled(
    Code.TEMPLATE_CHANGED,
    "it is below its StatefulSet's partition, so it comes back from an older template",
)
_REVISION = "controller-revision-hash"


class IncomingPod(NamedTuple):
    """A pod as the scheduler will get it, with what admission adds."""

    shape: PodShape
    owner_selector: Selector | None = None
    """What the default spread constraints select by, beside Services."""
    only_node: str = ""
    """For a DaemonSet's or a static pod, and for a template that names a node."""
    name: str | None = None
    """Only a pod that exists has one, and so has its ephemeral claims."""
    like: PodShape | None = None
    """The shape of the pods that show which platforms its images run on."""

    is_raised: bool = False
    """A VerticalPodAutoscaler has raised its requests."""


def incoming_pod_for(cluster: Cluster, pod: Pod) -> IncomingPod:
    """A pod that waits is itself. For a bound one it is its replacement."""
    owner = cluster.owner_of(pod)
    if not pod.node_name:
        return IncomingPod(pod.shape, _selector(owner), name=pod.name, like=pod.shape)
    shape = pod.shape
    if owner and owner.members and _is_held_back(owner, pod):
        current = owner.members.current_revision
        if current and pod.labels.get(_REVISION, current) != current:
            shape = _with_unknown(shape, _ROLLED_BACK)
    elif owner and owner.template:
        if owner.ref.traits.runs_on_every_node:
            # Its controller swaps these rules for the node's name, after applying them itself.
            shape = replace(shape, node_filter=owner.template.node_filter)
        reverts = pod.was_resized and VPA_MANAGED not in pod.annotations
        shape = _replacement(shape, owner.template, reverts)
    only_node = pod.node_name if pod.belongs_to_node else owner.template_node if owner else ""
    shape = _with_limit_ranges(cluster, shape)
    raised = _with_vertical_autoscalers(cluster, shape, pod.owner.ref) if pod.owner else shape
    is_raised = raised is not shape
    return IncomingPod(raised, _selector(owner), only_node, like=pod.shape, is_raised=is_raised)


def _is_held_back(stateful_set: Workload, pod: Pod) -> bool:
    """Below the partition, a member is made from the current revision and not the template."""
    rules = stateful_set.members
    if rules is None or not rules.partition:
        return False
    if rules.current_revision and rules.current_revision == rules.update_revision:
        return False
    ordinal = stateful_set.ordinal_of(pod)
    return ordinal is not None and ordinal < rules.first_ordinal + rules.partition


@per_shape
def _with_unknown(shape: PodShape, unknown: Unmodelled) -> PodShape:
    return replace(shape, unmodelled=(*shape.unmodelled, unknown))


def one_more(cluster: Cluster, workload: Workload) -> IncomingPod:
    """The pod that scaling the workload up would make."""
    children = [workload for workload in cluster.replica_sets_of(workload.ref) if workload.template]
    current = max(children, key=newest_revision, default=workload)
    # Only a pod shows what admission adds.
    pods = (pod for pod in cluster.active_pods(current) if pod.node_name)
    example = max(pods, key=lambda pod: (pod.created or 0, pod.key), default=None)
    old, new = current.template, workload.template
    maker = workload if old and new and not says_the_same(old, new) else current
    # These two kinds make each pod differently.
    if example and maker is current and maker.ref.traits.is_stateless:
        return incoming_pod_for(cluster, example)
    shape = maker.template
    if shape is None:
        raise InputError(f"{workload.ref} has no pod, and no template that ebb reads. Name a pod.")
    if example and old:
        stated = {container.name for container in old.sizing.containers + shape.sizing.containers}
        injected = (each for each in example.shape.sizing.containers if each.name not in stated)
        containers = (*shape.sizing.containers, *injected)
        shape = _resized(shape, shape.sizing._replace(containers=containers))
    added = _DEFAULT_TOLERATIONS + (
        _DAEMON_TOLERATIONS if maker.ref.traits.runs_on_every_node else ()
    )
    shape = replace(shape, tolerations=shape.tolerations + added)
    shape = _with_vertical_autoscalers(cluster, _with_limit_ranges(cluster, shape), maker.ref)
    return IncomingPod(shape, _selector(maker), maker.template_node)


def _selector(owner: Workload | None) -> Selector | None:
    counts = owner and owner.ref.kind in ("ReplicaSet", "StatefulSet", "ReplicationController")
    return owner.selector if owner and counts else None


def _resized(shape: PodShape, sizing: Sizing) -> PodShape:
    sizing = sizing._replace(
        containers=tuple(sorted(sizing.containers, key=lambda container: not container.is_init))
    )
    if sizing == shape.sizing:
        return shape
    return replace(shape, sizing=sizing, requests=sizing.requests())


def _with_limit_ranges(cluster: Cluster, shape: PodShape) -> PodShape:
    ranges = cluster.every(DefaultRequests, shape.namespace)
    if not ranges:
        return shape
    return _with_defaults(shape, largest(*(limit_range.requests for limit_range in ranges)))


def _with_vertical_autoscalers(cluster: Cluster, shape: PodShape, maker: Ref) -> PodShape:
    """A VerticalPodAutoscaler names one of the owners above the pod."""
    owners = [maker]
    while (known := cluster.workloads.get(owners[-1])) and known.owner:
        if known.owner.ref in owners:
            break
        owners.append(known.owner.ref)
    for owner in owners:
        for autoscaler in cluster.resizers_by_target[owner].values():
            shape = _with_recommended(shape, autoscaler.recommendations)
    return shape


@per_shape
def _with_recommended(shape: PodShape, recommendations: tuple[Recommendation, ...]) -> PodShape:
    by_name = {each.container: each for each in recommendations}
    containers = tuple(
        _as_recommended(container, by_name[container.name])
        if container.name in by_name and not container.is_init
        else container
        for container in shape.sizing.containers
    )
    if containers == shape.sizing.containers:
        return shape
    limits = dict(largest(shape.limits.items(), summed_limits(containers).items()))
    return _resized(replace(shape, limits=limits), shape.sizing._replace(containers=containers))


def _as_recommended(container: Container, recommendation: Recommendation) -> Container:
    """A lower request is not counted on, since the autoscaler's webhook fails open."""
    requests, limits = dict(container.requests), dict(container.limits)
    for name, target in recommendation.requests:
        old = requests.get(name, 0)
        new = max(old, target)
        if name in limits and not recommendation.scales_limits:
            new = max(old, min(new, limits[name]))
        elif name in limits:
            limits[name] = limits[name] * new // old if old else new
        requests[name] = new
    return container._replace(requests=largest(requests.items()), limits=largest(limits.items()))


@per_shape
def _with_defaults(shape: PodShape, defaults: Amounts) -> PodShape:
    containers = tuple(
        container._replace(requests=largest((dict(defaults) | dict(container.requests)).items()))
        for container in shape.sizing.containers
    )
    return _resized(shape, shape.sizing._replace(containers=containers))


@per_shape
def _replacement(old: PodShape, template: PodShape, reverts: bool) -> PodShape:
    """The template, with what admission added to the old pod: containers, rules and requests.

    A request that differs from the template's was set either by admission, which will set it again,
    or by a resize, which is lost. Without a sign of a resize, the larger one is the safe guess.
    """
    stated = {container.name: container for container in template.sizing.containers}
    containers = []
    for container in old.sizing.containers:
        asked = stated.pop(container.name, container).requests
        kept = dict(container.requests) | dict(asked) if reverts else dict(container.requests)
        containers.append(container._replace(requests=largest(kept.items(), asked)))
    pod_level = largest(old.sizing.pod_level, template.sizing.pod_level)
    sizing = Sizing((*containers, *stated.values()), pod_level, old.sizing.overhead)
    if lacks_rules_of(old, template):
        # Which of the old pod's rules came from admission, and so will be back, cannot be told.
        unknowns = (*old.unmodelled, _TEMPLATE_CHANGED)
        tolerations = old.tolerations + template.tolerations
        return _resized(replace(template, tolerations=tolerations, unmodelled=unknowns), sizing)
    if gates := tuple(
        feature for feature in template.unmodelled if feature.code == Code.SCHEDULING_GATE
    ):
        old = replace(old, unmodelled=old.unmodelled + gates)
    return _resized(old, sizing)
