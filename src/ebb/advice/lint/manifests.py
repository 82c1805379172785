"""The objects to lint, with what their files say beyond the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebb.autoscalers.daemon_pods import waiting_pod
from ebb.model.cluster import Cluster
from ebb.model.location import Field, Location
from ebb.model.objects import PodShape, Workload
from ebb.model.ownership import workload_of
from ebb.model.refs import Owner, Ref
from ebb.model.spec.selectors import Labels, Selector
from ebb.scheduling.layout import Layout

POD_SPEC = ("spec", "template", "spec")
# Controllers put these on pods, so no template shows them.
_ADDED_LABELS = {
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    *(
        f"{prefix}{name}"
        for prefix in ("", "batch.kubernetes.io/")
        for name in ("job-name", "controller-uid", "job-completion-index")
    ),
}


class ObjectLines(NamedTuple):
    """Where an object starts, and the line of each of its fields."""

    start: Location
    fields: Mapping[Field, int]


@dataclass
class Outline:
    """What the files say that the model leaves out."""

    objects: dict[Ref, ObjectLines] = field(default_factory=dict)
    """This includes the kinds that ebb does not read."""
    custom_resources: list[Ref] = field(default_factory=list)
    other_pods: list[tuple[str, Labels]] = field(default_factory=list)
    """The namespace and labels of the pod templates in CronJobs and custom resources."""
    keda_ranges: dict[Ref, tuple[int, int]] = field(default_factory=dict)

    def locate(self, ref: Ref, path: Field = ()) -> Location | None:
        """The field's line, or that of the nearest one above it which is written out."""
        if (found := self.objects.get(ref)) is None:
            return None
        while path and path not in found.fields:
            path = path[:-1]
        return found.start._replace(line=found.fields[path]) if path else found.start


class Replicas(NamedTuple):
    """The counts that a workload can run with."""

    least: int
    most: int
    is_autoscaled: bool


class Manifests:
    """A cluster as it would be with a pod of each template."""

    def __init__(self, cluster: Cluster, outline: Outline) -> None:
        self.cluster, self.outline = cluster, outline
        self.stand_alone = not (cluster.nodes or cluster.is_whole)
        """True if the input has manifests only, and no cluster."""
        running = {workload_of(cluster, pod) for pod in cluster.pods.values() if pod.active}
        self.workloads = {
            ref: (workload, workload.template)
            for ref, workload in sorted(cluster.workloads.items())
            if workload.template and not (workload.owner and ref.kind in ("ReplicaSet", "Job"))
        }
        placed = (outline.locate(pod.ref) for pod in cluster.pods.values() if pod.node_name)
        self._dumps = {location.file for location in placed if location} if outline.objects else ()
        self.new = {
            ref
            for ref, (workload, _) in self.workloads.items()
            if self.stand_alone
            or (self.is_manifest(ref) and not workload.uid)
            or (ref not in running and (ref in outline.objects or not workload.uid))
        }
        """The workloads that are about to be applied. The others came from the cluster."""
        self.applied = cluster.frozen()
        for ref, (workload, template) in self.workloads.items():
            if ref in self.new or ref not in running:
                key = f"{ref.namespace}/({ref.kind} {ref.name})"
                self.applied.put(waiting_pod(key, template, Owner(ref, workload.uid)))
        self.layout = Layout(self.applied)

    def is_manifest(self, ref: Ref) -> bool:
        """True if the object is in a file, and that file is not a dump of a cluster."""
        location = self.outline.locate(ref)
        return location is not None and location.file not in self._dumps

    def owners(self, shapes: Iterable[PodShape]) -> list[Ref]:
        pods = (pod for shape in shapes for pod in self.applied.pods_by_shape[shape].values())
        return sorted({workload_of(self.applied, pod) for pod in pods})

    def selected(self, namespace: str, selector: Selector) -> list[Ref]:
        return self.owners(self.applied.shapes_matching(namespace, selector))

    def replicas(self, workload: Workload) -> Replicas:
        """An autoscaler overrides spec.replicas. At 0 there is nothing to place or to evict."""
        ranges = [
            (hpa.min_replicas, hpa.max_replicas or hpa.min_replicas)
            for hpa in self.cluster.hpas_by_target[workload.ref].values()
        ]
        if keda := self.outline.keda_ranges.get(workload.ref):
            ranges = [keda]
        if not ranges:
            return Replicas(workload.replicas, workload.replicas, False)
        least, most = min(ranges)
        return Replicas(max(least, 1), max(least, most, 1), True)


def without_added_labels(selector: Selector) -> Selector:
    """Leaves out the labels that controllers add to pods, since no template has them."""
    return Selector.of(rule for rule in selector.requirements if rule.key not in _ADDED_LABELS)
