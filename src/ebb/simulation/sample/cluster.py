"""Makes a sample from the nodes and the workloads that were chosen for it."""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

from msgspec.structs import replace

from ebb.autoscalers import cluster_autoscaler
from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.provisioning.new_nodes import provision
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.model.cluster import Cluster
from ebb.model.node_state import AutoscalerStatus
from ebb.model.node_usage import must_move
from ebb.model.objects import Node
from ebb.model.ownership import workload_of, workload_ref
from ebb.model.policies import Hpa, Pdb, Service
from ebb.model.refs import Ref
from ebb.model.storage import Claim, Volume
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.observed import Observed
from ebb.simulation.sample.nodes import best_alike, by_kind, evenly
from ebb.simulation.sample.workloads import Member, choose_workloads
from ebb.simulation.scheduler import schedule
from ebb.simulation.setup import Scale, Setup, Stream


def sample_of(observed: Observed, share: float, setup: Setup) -> Observed:
    """Its nodes are as full as the cluster's, and once they are scaled up they cost as much."""
    whole, kinds = observed.cluster, by_kind(observed.cluster)
    chosen = {kind: evenly(nodes, share) for kind, nodes in kinds.items()}
    shares = {kind: _share_of_room(chosen[kind], nodes) for kind, nodes in kinds.items()}
    kind_by_node = {node.name: kind for kind, nodes in kinds.items() for node in nodes}
    swings = {ref: mean / max(now, 1) for ref, (now, mean) in observed.sizes().items()}
    members = choose_workloads(whole, kind_by_node, {**shares, None: share}, swings)
    # A pod that is tied to its node then usually finds it in the sample.
    held = Counter(pod.node_name for member in members.values() for pod in member.pods)
    chosen = {kind: best_alike(chosen[kind], nodes, held) for kind, nodes in kinds.items()}
    names = {node.name for nodes in chosen.values() for node in nodes}

    cluster = _cut_down(whole, names, members)
    if homeless := _place(cluster, observed, setup):
        members = {ref: member for ref, member in members.items() if ref not in homeless}
        cluster = _cut_down(whole, names, members)
        _place(cluster, observed, setup)

    history = observed.history and {
        ref: [(at, _scaled(count, members[ref].share)) for at, count in points]
        for ref, points in observed.history.items()
        if ref in members
    }
    pods = _pod_count(whole) / max(_pod_count(cluster), 1)
    scale = _scale(observed.catalog, [*whole.nodes.values()], [*cluster.nodes.values()])
    scales: dict[Hashable, Scale] = {
        kind: _scale(observed.catalog, nodes, chosen[kind]) for kind, nodes in kinds.items()
    }
    return dataclasses.replace(
        observed, cluster=cluster, history=history, scale=scale._replace(pods=pods), scales=scales
    )


def _share_of_room(chosen: Sequence[Node], nodes: Sequence[Node]) -> float:
    """The smaller of cpu's and memory's, so that the pods fit."""
    return min(
        max(sum(node.allocatable.get(resource, 0) for node in chosen), 1)
        / max(sum(node.allocatable.get(resource, 0) for node in nodes), 1)
        for resource in ("cpu", "memory")
    )


def _scale(catalog: Catalog, nodes: Sequence[Node], chosen: Sequence[Node]) -> Scale:
    count, price = len(nodes) / len(chosen), sum(map(catalog.price_of, chosen))
    return Scale(count, sum(map(catalog.price_of, nodes)) / price if price else count)


def _pod_count(cluster: Cluster) -> int:
    return sum(map(must_move, cluster.pods.values()))


def _scaled(count: int, share: float) -> int:
    return max(round(count * share), min(count, 1))


def _cut_down(whole: Cluster, nodes: Collection[str], members: Mapping[Ref, Member]) -> Cluster:
    """Pods whose node is not in the sample are Pending."""
    cluster = whole.frozen()
    kept = {pod.key for member in members.values() for pod in member.pods}
    for pod in whole.pods.values():
        is_on_sample = pod.node_name in nodes
        if not (is_on_sample if pod.belongs_to_node else pod.key in kept):
            cluster.remove(pod.ref)
        elif pod.node_name and not is_on_sample:
            cluster.put(replace(pod, node_name="", phase="Pending", ready=False))
    for name in whole.nodes.keys() - nodes:
        cluster.remove(whole.nodes[name].ref)
    _resize_workloads(cluster, whole, members)
    _resize_pdbs(cluster, whole)
    _drop_unused(cluster, whole)
    for status in whole.every(AutoscalerStatus):
        share = len(nodes) / len(whole.nodes)
        groups = (each._replace(minimum=_scaled(each.minimum, share)) for each in status.groups)
        cluster.put(replace(status, groups=tuple(groups)))
    return cluster


def _resize_workloads(cluster: Cluster, whole: Cluster, members: Mapping[Ref, Member]) -> None:
    for ref, workload in whole.workloads.items():
        member = members.get(ref) or members.get(workload_ref(workload))
        if member:
            cluster.put(replace(workload, replicas=_scaled(workload.replicas, member.share)))
        elif not (ref.traits.runs_on_every_node or cluster_autoscaler.is_its_deployment(workload)):
            cluster.remove(ref)
    for hpa in whole.every(Hpa):
        if member := members.get(hpa.target):
            least = _scaled(hpa.min_replicas, member.share)
            most = hpa.max_replicas and _scaled(hpa.max_replicas, member.share)
            cluster.put(replace(hpa, min_replicas=least, max_replicas=most))
        else:
            cluster.remove(hpa.ref)


def _resize_pdbs(cluster: Cluster, whole: Cluster) -> None:
    for pdb in whole.every(Pdb):
        real, left = _selected(whole, pdb), _selected(cluster, pdb)
        if real and not left:
            cluster.remove(pdb.ref)
        elif left < real and isinstance(pdb.min_available, int):
            # Rounding down keeps a PDB that allows an eviction so, and one that allows none.
            cluster.put(replace(pdb, min_available=math.floor(pdb.min_available * left / real)))


def _selected(cluster: Cluster, by: Pdb | Service) -> int:
    shapes = cluster.shapes_matching(by.ref.namespace, by.selector) if by.selector else []
    return sum(len(cluster.pods_by_shape[shape]) for shape in shapes)


def _drop_unused(cluster: Cluster, whole: Cluster) -> None:
    """A local volume of a pod that was left out would keep its node, and the rest takes time."""
    for claim_ref in _claims(whole) - _claims(cluster):
        claim = cluster.remove(claim_ref)
        if isinstance(claim, Claim):
            cluster.remove(Ref(Volume.kind, "", claim.volume))
    for service in whole.every(Service):
        if _selected(whole, service) and not _selected(cluster, service):
            cluster.remove(service.ref)


def _claims(cluster: Cluster) -> set[Ref]:
    shapes = cluster.pods_by_shape
    return {
        Ref(Claim.kind, each.namespace, name) for each in shapes for name in each.volumes.claims
    }


def _place(cluster: Cluster, observed: Observed, setup: Setup) -> set[Ref]:
    """Schedules the pods that have lost their node. Returns the workloads that this sample cannot
    hold, as when a pod needs a node or another workload that was left out.
    """
    simulated = SimulatedCluster(cluster, observed.now, setup.schedulers, Stream.START.of(0))
    schedule(simulated)
    real = observed.cluster.pods
    for pod in simulated.arrivals:
        if real[pod.key].node_name:
            # A ReplicaSet goes by its pods' ages.
            cluster.put(replace(real[pod.key], node_name=pod.node_name))
    moved = [pod for pod in simulated.pending if real[pod.key].node_name]
    view, supply = (
        setup.view(cluster, observed.now),
        NodeSupply(observed.catalog, DaemonPods(cluster)),
    )
    if not view.autoscalers.is_fixed_size:
        moved = [pod for pod, _ in provision(view, moved, supply).unplaced]
    return {workload_of(cluster, pod) for pod in moved}
