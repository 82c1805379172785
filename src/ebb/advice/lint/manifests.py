"""The objects to lint, with what their files say beyond the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ebb.advice.check.findings import Severity
from ebb.autoscalers.daemon_pods import waiting_pod
from ebb.model.cluster import Cluster
from ebb.model.location import Field, Location
from ebb.model.objects import PodShape, Workload
from ebb.model.ownership import workload_of
from ebb.model.policies import Pdb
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
    """The namespace and labels of the pod templates in custom resources."""
    passing_jobs: set[Ref] = field(default_factory=set)
    """The Jobs that leave no pod behind."""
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
        self.workloads = _with_templates(cluster)
        self.with_unseen_templates = {
            ref.namespace
            for ref, workload in cluster.workloads.items()
            if workload.template_from and ref not in self.workloads and ref not in running
        }
        """The namespaces in which a Rollout refers to a workload that the input lacks."""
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

    def selected_jobs(self, pdb: Pdb) -> list[Ref]:
        """The CronJobs whose pods it selects, although they may have none now."""
        return [
            ref
            for ref, labels in self._cron_jobs.get(pdb.ref.namespace, ())
            if pdb.selector is not None and pdb.selector.matches(labels)
        ]

    @cached_property
    def _cron_jobs(self) -> dict[str, list[tuple[Ref, Labels]]]:
        found: dict[str, list[tuple[Ref, Labels]]] = {}
        for ref, workload in sorted(self.cluster.workloads.items()):
            if workload.job_labels is not None:
                found.setdefault(ref.namespace, []).append((ref, workload.job_labels))
        return found

    def severity(self, pdbs: Iterable[Pdb], covered: Iterable[Ref]) -> Severity:
        """Of a fault in these PDBs. One that is in the cluster already fails no check."""
        is_new = self.stand_alone or any(
            pdb.status is None and self.is_manifest(pdb.ref) for pdb in pdbs
        )
        return Severity.ERROR if is_new or self.new & {*covered} else Severity.WARNING

    def locate(self, workload: Workload, path: Field) -> Location | None:
        """A field of the pods' template may stand in another workload."""
        source = workload.template_from if path[:2] == POD_SPEC[:2] else None
        return self.outline.locate(source.ref if source else workload.ref, path)

    def borrows_label_keys(self, workload: Workload) -> bool:
        """True if its template is another workload's, and may have matchLabelKeys.

        Those were resolved with that workload's labels, which lack a Rollout's revision.
        """
        if workload.template_from is None:
            return False
        lines = self.outline.objects.get(workload.template_from.ref)
        return lines is None or any("matchLabelKeys" in path for path in lines.fields)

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


def _with_templates(cluster: Cluster) -> dict[Ref, tuple[Workload, PodShape]]:
    """The workloads that make pods. A Rollout takes the place of the one that it refers to."""
    found = {}
    idle = set()
    for ref, workload in sorted(cluster.workloads.items()):
        source = workload.template_from
        if source and (other := cluster.workloads.get(source.ref)) and other.template:
            workload = replace(workload, template=other.template, template_node=other.template_node)
            if source.scales_it_down or not other.replicas:
                idle.add(source.ref)
        if workload.template and not (workload.owner and ref.kind in ("ReplicaSet", "Job")):
            found[ref] = workload, workload.template
    return {ref: pair for ref, pair in found.items() if ref not in idle}


def counts_one_revision(selector: Selector | None) -> bool:
    """A rule with this selector does not set a rollout's old pods against its new ones."""
    return selector is None or without_added_labels(selector) != selector


def without_added_labels(selector: Selector) -> Selector:
    """Leaves out the labels that controllers add to pods, since no template has them."""
    return Selector.of(rule for rule in selector.requirements if rule.key not in _ADDED_LABELS)
