"""Settings, ebb's own and other tools', that keep a running ebb from doing any good."""

from collections import Counter
from collections.abc import Iterator

from ebb.autoscalers import karpenter
from ebb.autoscalers.registry import no_removal_warnings
from ebb.model.cluster import Cluster
from ebb.model.deletion_cost import has_foreign_cost
from ebb.model.markers import ENABLED
from ebb.model.objects import Namespace, Workload
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.workload_kinds import why_not_steered
from ebb.moves.scope import Scope
from ebb.moves.view import ClusterView


def node_pool_warnings(view: ClusterView) -> Iterator[Reason]:
    cluster, autoscalers = view.cluster, view.autoscalers
    kept: Counter[Reason] = Counter()
    shrinking = []
    for node in filter(karpenter.manages, cluster.nodes.values()):
        if why := autoscalers.why_never_removed(node) or autoscalers.freeze(node, karpenter.EMPTY):
            kept[why] += 1
        elif pool := karpenter.pool_of(cluster, node):
            shrinking.append(pool)
    for why, count in sorted(kept.items()):
        said = why.message.removeprefix("its ")
        yield why._replace(message=f"{said}. It has {counted(count, 'node')}")
    yield from karpenter.repacking_warnings(shrinking, view.now)
    # `ebb status` reads no volumes, but it reads all that shows who removes a node.
    whole = cluster.frozen()
    whole.is_whole = True
    yield from no_removal_warnings(whole, view.of(whole).autoscalers)


def opt_in_warnings(cluster: Cluster, scope: Scope) -> Iterator[Reason]:
    found: dict[str, list[str]] = {}
    tops = (workload for workload in cluster.workloads.values() if not workload.owner)
    items: list[Namespace | Workload] = [*cluster.namespaces.values(), *tops]
    for item in items:
        ref = item.ref
        said = {
            place[ENABLED].lower() for place in (item.labels, item.annotations) if ENABLED in place
        }
        if said - {"true", "false"}:
            why = f'{ENABLED} must be "true" or "false".'
        elif said == {"true"} and (ref.namespace or ref.name) in scope.left_out:
            why = "kube-system and ebb's own namespace are never steered."
        elif said == {"true"} and ref.traits.why_not_steered:
            why = why_not_steered(ref.kind)
        else:
            continue
        found.setdefault(why, []).append(str(ref))
    for why, refs in found.items():
        message = f"the opt-in of {listed(sorted(refs), 3)} does nothing. {why[:-1]}"
        yield Reason(Code.OPT_IN_DOES_NOTHING, message, tuple(sorted(refs)))
    overruled = {
        str(workload_of(cluster, pod))
        for pod in filter(has_foreign_cost, cluster.pods.values())
        if pod.active and (owner := cluster.owner_of(pod))
        if owner.ref.traits.honours_deletion_costs and scope.steers(cluster, owner)
    }
    if refs := sorted(overruled):
        message = f"someone else sets deletion costs on {listed(refs, 3)}, and those outrank ebb's"
        yield Reason(Code.FOREIGN_COST, message, tuple(refs))
