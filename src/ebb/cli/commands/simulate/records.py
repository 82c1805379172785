"""What is known of a cluster's demand and prices, from the user's files or from Prometheus."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ebb.autoscalers.node_types import NodeType
from ebb.cli.output.progress import progress_bar
from ebb.cli.read_cluster import ClusterInput
from ebb.inputs.prometheus.client import Prometheus
from ebb.inputs.prometheus.node_prices import KARPENTER, OPENCOST, node_prices
from ebb.inputs.prometheus.replica_counts import replica_counts
from ebb.model.cluster import Cluster
from ebb.model.policies import Hpa
from ebb.model.reasons import Code, Reason, listed
from ebb.simulation.history import Recording
from ebb.simulation.setup import Setup


class Records(NamedTuple):
    """Replica counts and prices. Without them, demand is assumed and prices are estimated."""

    recording: Recording | None
    types: list[NodeType] | None
    prices: Mapping[str, float] = {}
    """Each node's price for an hour."""
    warnings: Sequence[Reason] = ()


def with_prometheus(
    records: Records, server: Prometheus, cluster_input: ClusterInput, setup: Setup
) -> Records:
    """Fetches what the files do not give, for the period that ends when the cluster was read."""
    cluster, now = cluster_input.cluster, cluster_input.now
    recording, prices = records.recording, {}
    warnings: list[Reason] = []
    with progress_bar() as progress:
        if not recording:
            recording, warnings = replica_counts(server, now, setup.end, setup.step, progress)
            warnings += _unrecorded(server, recording, cluster)
        if not records.types and not (prices := node_prices(server, cluster.nodes.values(), now)):
            message = (
                f"{server.url} has neither {OPENCOST} nor {KARPENTER} for these nodes, so ebb "
                "estimates their prices by size"
            )
            warnings.append(Reason(Code.UNPRICED_NODES, message))
    if server.warnings:
        message = f"{server.url} may have left data out. It warns: {listed([*server.warnings], 2)}"
        warnings.append(Reason(Code.PARTIAL_HISTORY, message))
    return Records(recording, records.types, prices, warnings)


def _unrecorded(server: Prometheus, recording: Recording, cluster: Cluster) -> Iterator[Reason]:
    targets = {hpa.target for hpa in cluster.every(Hpa)} & cluster.workloads.keys()
    if names := sorted(map(str, targets - recording.counts.keys())):
        message = f"these have an HPA, but no counts in {server.url}, so they keep their size"
        yield Reason(Code.PARTIAL_HISTORY, f"{message}: {listed(names)}", tuple(names))
