"""A user's own cluster as the start of a simulation."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from msgspec.structs import replace

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.cluster_autoscaler import (
    GPU_THRESHOLD,
    THRESHOLD,
)
from ebb.model.cluster import Cluster
from ebb.model.deletion_cost import has_trace_of_ebb, own_mark
from ebb.model.markers import (
    DELETION_COST,
    MANAGED_COST,
    OWN_TAINTS,
    SHELTERED_UNTIL,
    VICTIM_UNTIL,
    RemovalState,
)
from ebb.model.node_kinds import is_starting, once_started
from ebb.model.node_removal import removal_evidence
from ebb.model.node_state import EBBING_REF
from ebb.model.objects import Pod
from ebb.model.orders import orders
from ebb.model.policies import Hpa, Pdb, VerticalAutoscaler
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.refs import Ref
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.leftover_taints import without_taints
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.demand import History, ReplicaRange, generated_changes, replayed, with_rollouts
from ebb.simulation.deployments import scalable
from ebb.simulation.setup import Case, Scale, Setup, Stream


@dataclass(frozen=True)
class Observed:
    """Give it a cluster that `as_if_stock` has made."""

    cluster: Cluster
    now: float
    catalog: Catalog
    history: History | None = None
    rollouts_per_day: float = 0
    scale: Scale = field(default_factory=Scale)
    scales: Mapping[Hashable, Scale] = field(default_factory=dict)

    def case(self, setup: Setup, seed: int) -> Case:
        if self.history is not None:
            changes = replayed(self.history, setup)
        else:
            changes = generated_changes(self.replica_ranges(), setup, seed)
        rates = dict.fromkeys(scalable(self.cluster), self.rollouts_per_day)
        changes = with_rollouts(changes, rates, setup, seed)
        return Case(self.cluster, self.now, self.catalog, changes, seed, self.scale, self.scales)

    def replica_ranges(self) -> dict[Ref, ReplicaRange]:
        known, replica_ranges = set(scalable(self.cluster)), {}
        for hpa in self.cluster.every(Hpa):
            if hpa.target in known:
                start = self.cluster.workloads[hpa.target].replicas
                most = max(hpa.min_replicas, hpa.max_replicas or start)
                replica_ranges[hpa.target] = ReplicaRange(hpa.min_replicas, most, start=start)
        return replica_ranges

    def sizes(self) -> dict[Ref, tuple[int, float]]:
        """For each workload that scales: its replicas now, and about how many it has on average."""
        if self.history is None:
            means = {
                ref: (each.least + each.most) / 2 for ref, each in self.replica_ranges().items()
            }
        else:
            means = {ref: fmean(n for _, n in points) for ref, points in self.history.items()}
        return {ref: (self.cluster.workloads[ref].replicas, mean) for ref, mean in means.items()}

    def warnings(self) -> Iterator[Reason]:
        if failed := [pdb.ref for pdb in self.cluster.every(Pdb) if pdb.status]:
            message = (
                f"these PDBs are SyncFailed, and so allow no eviction in the model either: "
                f"{listed([ref.name for ref in failed])}. `ebb check` says why"
            )
            yield Reason(Code.BUDGET_SYNC_FAILED, message, tuple(map(str, failed)))
        replica_ranges, hpas = self.replica_ranges(), self.cluster.every(Hpa)
        if self.history:
            return
        if not any(
            replica_range.least < replica_range.most for replica_range in replica_ranges.values()
        ):
            yield Reason(
                Code.NO_DEMAND,
                "no Deployment has an HPA with a range, so nothing scales and ebb has nothing to "
                "steer. Give replica counts with --history",
            )
        if others := [str(hpa.target) for hpa in hpas if hpa.target not in replica_ranges]:
            message = (
                f"the targets of {counted(len(others), 'HPA')} keep their size, being missing or "
                f"having no ReplicaSet: {listed(others)}"
            )
            yield Reason(Code.NOT_SIMULATED, message, tuple(others))
        if open_ended := [str(hpa.ref) for hpa in hpas if hpa.max_replicas is None]:
            message = f"with no maxReplicas, these peak at their present size: {listed(open_ended)}"
            yield Reason(Code.NO_MAXIMUM, message, tuple(open_ended))


def as_if_stock(observed: Cluster, now: float) -> Cluster:
    """Without what ebb wrote, and with whatever is on its way out gone."""
    cluster, pdbs = observed.frozen(), Pdbs(observed)
    for own in (EBBING_REF, *orders(cluster)):
        cluster.remove(own)
    for pod in list(cluster.pods.values()):
        is_lost = pod.node_name not in cluster.nodes and (pod.node_name or pod.belongs_to_node)
        is_gated = pod.shape.is_gated and not pod.node_name
        if not pod.active or is_lost or is_gated or pod.is_placeholder:
            cluster.remove(pod.ref)
        elif pod.nominated_node or has_trace_of_ebb(pod) or SHELTERED_UNTIL in pod.annotations:
            cluster.put(replace(pod, nominated_node="", annotations=_without_marks(pod)))
    # A budget's status follows its pods from here on, unless its controller cannot count them.
    for pdb in cluster.every(Pdb):
        status = pdbs.status(pdb.ref)
        cluster.put(replace(pdb, status=status if status.has_failed else None))
    # Pods keep their size in a simulation.
    for resizer in cluster.every(VerticalAutoscaler):
        cluster.remove(resizer.ref)
    for workload in list(cluster.workloads.values()):
        if workload.autoscaler_flags is not None:
            # Each trial states its own threshold, with the flags that let an empty node go.
            flags = {**workload.autoscaler_flags, THRESHOLD: "1", GPU_THRESHOLD: "1"}
            cluster.put(replace(workload, autoscaler_flags=flags))
    simulated = SimulatedCluster(cluster, now, DEFAULT_SCHEDULERS, Stream.START.of(0))
    for node in sorted(cluster.nodes.values(), key=lambda node: node.name):
        if removal_evidence(RemovalState.GOING, cluster, node, now):
            simulated.remove_node(node.name)
        else:
            started = once_started(cluster, node) if is_starting(cluster, node, now) else node
            cluster.put(without_taints(started, *OWN_TAINTS))
    return cluster


def _without_marks(pod: Pod) -> dict[str, str]:
    ours = [MANAGED_COST, VICTIM_UNTIL, SHELTERED_UNTIL]
    if own_mark(pod):
        ours.append(DELETION_COST)
    return {key: value for key, value in pod.annotations.items() if key not in ours}
