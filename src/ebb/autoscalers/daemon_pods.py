"""The pods that a new node would run before any other."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec.structs import replace as changed

from ebb.model.cluster import Cluster
from ebb.model.node_kinds import is_part_of_each_node
from ebb.model.node_usage import SIZED
from ebb.model.objects import Node, Pod, PodShape, size_of
from ebb.model.refs import Owner, Ref
from ebb.model.spec.rules import untolerated
from ebb.model.spec.selectors import NodeFilter
from ebb.scheduling.incoming_pod import one_more


def waiting_pod(key: str, shape: PodShape, owner: Owner | None, now: float | None = None) -> Pod:
    return Pod(
        key=key,
        uid=key,
        shape=shape,
        node_name="",
        owner=owner,
        annotations={},
        has_annotations=False,
        phase="Pending",
        ready=False,
        ready_since=None,
        created=now,
        terminating=False,
        restarts=(0, 0),
        requests=shape.requests,
        was_resized=False,
        started=None,
        nominated_node="",
    )


class DaemonPods:
    """DaemonSets, and the static pods that most nodes run."""

    def __init__(self, cluster: Cluster) -> None:
        self._kinds: dict[object, tuple[str, Pod, PodShape]] = {}
        """The start of its pods' keys, an example, and the shape that says where it runs."""
        examples: dict[Ref, Pod] = {}
        for key in sorted(key for key, pod in cluster.pods.items() if pod.belongs_to_node):
            pod = cluster.pods[key]
            if pod.is_static:
                if is_part_of_each_node(cluster, pod):
                    self._kinds.setdefault(pod.static_name, (pod.static_name, pod, pod.shape))
            elif pod.owner and pod.active:
                examples.setdefault(pod.owner.ref, pod)
        for ref in sorted({*examples, *cluster.refs("DaemonSet")}):
            workload, prefix = cluster.workloads.get(ref), f"{ref.namespace}/{ref.name}"
            if ref.traits.runs_on_every_node and workload and workload.template:
                rules = one_more(cluster, workload).shape
                example = examples.get(ref) or waiting_pod(prefix, rules, Owner(ref, workload.uid))
                self._kinds[ref] = prefix, example, rules
            elif ref in examples:
                # Its controller has put the node's name in place of the template's affinity.
                shape = examples[ref].shape
                rules = replace(shape, node_filter=NodeFilter(shape.node_filter.selector))
                self._kinds[ref] = prefix, examples[ref], rules

    def on(self, node: Node) -> list[Pod]:
        return [
            changed(
                example,
                key=f"{prefix}-{node.name}",
                uid=f"{prefix}-{node.name}",
                node_name=node.name,
                phase="Running",
                ready=True,
            )
            for prefix, example, rules in self._kinds.values()
            if rules.node_filter.matches(node.name, node.labels)
            and (example.is_static or not untolerated(node.taints, rules.tolerations))
        ]

    def room_on(self, node: Node) -> tuple[int, ...]:
        """The cpu, memory and pods that they leave."""
        return room_beside(node, self.on(node))


def room_beside(node: Node, pods: Iterable[Pod]) -> tuple[int, ...]:
    held = zip(SIZED, size_of(list(pods)), strict=True)
    return tuple(max(0, node.allocatable.get(name, 0) - amount) for name, amount in held)
