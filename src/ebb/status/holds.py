"""What keeps an ebbing node from being empty, or from going once it is."""

from collections.abc import Iterator

from ebb.capacity.forecast.outlook import outlook_of
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason, counted
from ebb.model.refs import Ref
from ebb.moves.view import ClusterView

# A reason that blocks the node outright comes before all of these.
_LASTING_FIRST = (
    Code.NOT_STEERED,
    Code.NOT_OPTED_IN,
    Code.NO_HPA,
    Code.AT_MINIMUM,
    Code.JOB_RUNNING,
    Code.AWAITS_SCALE_DOWN,
)


def holds_on(view: ClusterView, node: Node) -> list[Reason]:
    """One for each workload, with the least likely to end by itself first."""
    by_workload: dict[Ref, list[Pod]] = {}
    for _, pod in sorted(view.cluster.pods_by_node[node.name].items()):
        if not pod.terminating:
            by_workload.setdefault(workload_of(view.cluster, pod), []).append(pod)
    found = list(view.checks.node_blockers(node))
    for ref, pods in by_workload.items():
        found += _holds_of(view, ref, pods)
    if not found:
        return [Reason(Code.AWAITS_REMOVAL, "it is empty, and waits for the node autoscaler")]
    rank: dict[str, int] = {code: index for index, code in enumerate(_LASTING_FIRST)}
    return sorted(found, key=lambda reason: rank.get(reason.code, -1))


def _holds_of(view: ClusterView, ref: Ref, pods: list[Pod]) -> Iterator[Reason]:
    code, outlook = _outlook(view, ref, pods[0])
    may_leave = code in (Code.JOB_RUNNING, Code.AWAITS_SCALE_DOWN)
    if blocker := next(
        (why for pod in pods for why in view.checks.lasting_blockers(pod, may_leave)), None
    ):
        yield blocker
    elif count := sum(map(must_move, pods)):
        yield Reason(code, f"{counted(count, 'pod')} of {ref}, {outlook}", (str(ref),))


def _outlook(view: ClusterView, ref: Ref, pod: Pod) -> tuple[Code, str]:
    cluster = view.cluster
    owner, outlook = cluster.owner_of(pod), outlook_of(cluster, ref)
    if outlook.finishes:
        return Code.JOB_RUNNING, "until it finishes"
    if owner is None or not owner.ref.traits.honours_deletion_costs:
        return Code.NOT_STEERED, "a kind that is not steered"
    if not view.run.scope.steers(cluster, owner):
        return Code.NOT_OPTED_IN, "which has not opted in"
    if outlook.minimum is None:
        return Code.NO_HPA, "which has no HPA"
    if outlook.surplus:
        return Code.AWAITS_SCALE_DOWN, f"which is {outlook.surplus} above its HPA's minimum"
    return Code.AT_MINIMUM, "which is at its HPA's minimum"
