"""From what was read to the answer: is ebb steering, on what, and what has it done."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ebb.capacity.loop_limits import LoopLimits
from ebb.capacity.ranking import Ranking
from ebb.capacity.replacement.ordering import Ledger
from ebb.controller.telemetry.record import Count, Record
from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT, ENABLED, NOMINATION, PAUSED
from ebb.model.moves import detached_pods, nomination_of, surge_of
from ebb.model.node_removal import is_ebbing, was_emptied
from ebb.model.node_usage import must_move
from ebb.model.objects import Pod
from ebb.model.orders import Order
from ebb.model.ownership import has_pause_switch, workload_of, workload_ref
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.refs import Ref
from ebb.model.settings import Settings
from ebb.moves.eviction.serving import failed_request_warnings
from ebb.moves.missing_input import permission_warnings
from ebb.moves.run_state import RunState
from ebb.moves.scope import Scope
from ebb.moves.surge.in_flight import detached_pod_warnings, stray_pod_warnings
from ebb.moves.view import ClusterView
from ebb.status import setting_warnings
from ebb.status.holds import holds_on
from ebb.status.install import Install
from ebb.status.replicas import ControllerSetup, Replica, fresh_records, replicas_of, setup_of

_FAILURES_THAT_COUNT, _FAILURES_LAST_SECONDS = 3, 3600


class Reach(NamedTuple):
    """Whether the API server reaches the webhook, and how that is known."""

    is_reached: bool | None
    how: str


class EbbingNode(NamedTuple):
    """A node that scale-downs take pods from first."""

    name: str
    since: float | None
    pods: int
    holds: list[Reason]
    loop: str | None
    """The consolidation loop's last word on it."""


class MoveInFlight(NamedTuple):
    """A pod that is detached, gated, or on a node that ebb is draining."""

    pod: str
    state: str
    node: str | None
    to: str | None
    until: str | None
    is_overdue: bool = False


@dataclass
class Diagnosis:
    """The answer of `ebb status`."""

    is_installed: bool = False
    is_steering: bool | None = False
    """None if nothing is known to be wrong, and it cannot be shown to work either."""
    problems: list[Reason] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)
    namespace: str | None = None
    setup: ControllerSetup | None = None
    replicas: list[Replica] = field(default_factory=list)
    reach: Reach | None = None
    opted_in: list[Ref] = field(default_factory=list)
    workloads: int = 0
    """Those that could opt in."""
    movable: list[Ref] | None = None
    """The workloads whose pods the loops may move. None if no loop is on."""
    stateful: list[Ref] = field(default_factory=list)
    """Those that they leave: stateful, with neither a budget nor an opt-in of their own."""
    ebbing: list[EbbingNode] = field(default_factory=list)
    """In the order of their rank, but with the empty ones last."""
    drained: list[str] = field(default_factory=list)
    """The nodes that a drain has emptied, and that their autoscaler has yet to remove."""
    moves: list[MoveInFlight] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    done: Record | None = None
    earlier_evictions: int = 0
    """Those of `done` that are older than the record of `ebb status --since`."""


def diagnose(install: Install, now: float, settings: Settings) -> Diagnosis:
    if not install.exists:
        return Diagnosis(warnings=list(detached_pod_warnings(install.cluster)))
    cluster, setup = install.cluster, setup_of(install, now)
    scope = Scope.of_controller(setup.has("--all-workloads"), install.left_out)
    view = ClusterView(cluster, now, settings, run=RunState.of_loops(scope))
    replica_sets = [
        workload
        for ref, workload in cluster.workloads.items()
        if ref.traits.honours_deletion_costs and ref.namespace not in scope.left_out
    ]
    replicas = replicas_of(install, now)
    is_running = _is_running(install, setup, replicas)
    ledger = Ledger(view)
    status = Diagnosis(
        is_installed=True,
        namespace=install.namespace,
        setup=setup,
        # Without pods, all that shows a replica is a record that it can no longer take back.
        replicas=replicas if is_running or install.deployment else [],
        reach=_reach(install) if setup.mode == "admission" else None,
        opted_in=sorted(
            {workload_ref(each) for each in replica_sets if scope.steers(cluster, each)}
        ),
        workloads=len(set(map(workload_ref, replica_sets))),
        ebbing=sorted(_ebbing(install, view, setup), key=lambda node: not node.pods),
        drained=sorted(name for name, node in cluster.nodes.items() if was_emptied(cluster, node)),
        moves=sorted(_moves(cluster, now)),
        orders=list(ledger.open.values()),
        done=_done(install),
        earlier_evictions=install.days.head.earlier_evictions or 0,
    )
    failing: list[Pod] = []
    if setup.has("--consolidate") or setup.has("--rebalance"):
        status.movable, status.stateful, failing = _reach_of_loops(view)
    status.problems = list(_problems(install, now, status, setup, is_running))
    is_shown = is_running and status.opted_in and (not status.reach or status.reach.is_reached)
    if not status.problems:
        status.is_steering = True if is_shown else None
    status.warnings = [
        *(_own_warnings(install, now, status, setup) if is_running else ()),
        *_overdue_warnings(status.moves),
        *(stray_pod_warnings(cluster) if install.leader else detached_pod_warnings(cluster)),
        *(ledger.warnings() if setup.has("--consolidate") else ()),
        *failed_request_warnings(cluster, failing),
        *setting_warnings.node_pool_warnings(view),
        *setting_warnings.opt_in_warnings(cluster, scope),
        *permission_warnings(cluster.forbidden | ({"events"} if install.events is None else set())),
    ]
    return status


def _done(install: Install) -> Record | None:
    """The loops' evictions come from the daily record, so that `--since` cannot disagree."""
    record, earlier = install.record, install.days.head.earlier_evictions
    if record is None or earlier is None:
        return record
    evictions = {Count.EVICTIONS.value: earlier + install.days.loop_evictions}
    return replace(record, counts=record.counts | evictions)


def _reach_of_loops(view: ClusterView) -> tuple[list[Ref], list[Ref], list[Pod]]:
    """The workloads that they may move, the stateful ones, and pods that would fail requests."""
    cluster, scope = view.cluster, view.run.scope
    pods = filter(must_move, cluster.pods.values())
    alike = {(pod.owner, pod.shape, pod.ready): pod for pod in pods}
    movable, stateful, failing = set(), set(), []
    for pod in (pod for pod in alike.values() if pod.owner):
        if (why := scope.why_not_moved(cluster, pod, view.checks.pdbs)) is None:
            movable.add(workload_of(cluster, pod))
        elif why.code == Code.STATEFUL:
            stateful.add(workload_of(cluster, pod))
        elif why.code == Code.FAILS_REQUESTS:
            failing.append(pod)
    left = stateful | {workload_of(cluster, pod) for pod in failing}
    return sorted(movable - left), sorted(stateful), failing


def _is_running(install: Install, setup: ControllerSetup, replicas: list[Replica]) -> bool | None:
    if install.leader or install.answer:
        return True
    if setup.has("--dry-run") or setup.has("--no-leader-elect"):
        return any(replica.is_ready for replica in replicas)
    # Only a registration is there. It may be that of an ebb that takes no Lease.
    return None if setup.flags is None and not (install.lease or install.record) else False


def _reach(install: Install) -> Reach:
    if not install.webhook:
        return Reach(False, "it is not registered")
    if install.answer:
        return Reach(True, "a dry run of a scale-down has just reached it")
    if not install.why_not_probed:
        return Reach(False, "a dry run of a scale-down did not reach it")
    last = install.record.last if install.record else {}
    called = max(last.get(Count.HITS, 0), last.get(Count.MISSES, 0))
    if last.get(Count.UNREVIEWED, 0) > called:
        return Reach(False, "the last scale-down that ebb saw did not reach it")
    if called and install.leader:
        return Reach(True, "the last scale-down that ebb saw reached it")
    return Reach(None, install.why_not_probed)


def _problems(
    install: Install, now: float, status: Diagnosis, setup: ControllerSetup, is_running: bool | None
) -> Iterator[Reason]:
    own = fresh_records(install, now).get(install.leader or "")
    speaker = install.answer or (own if setup.mode == "standing" else None)
    if is_running is False:
        fix = "Start it, or remove what it left with `ebb cleanup`"
        if deployment := install.deployment:
            namespace = deployment["metadata"]["namespace"]
            fix = f"See `kubectl -n {namespace} describe pods -l app.kubernetes.io/name=kube-ebb`"
            if deployment["spec"].get("replicas") == 0:
                fix = f"The Deployment {namespace}/kube-ebb is scaled to 0"
        yield Reason(Code.NOT_RUNNING, f"no replica leads or answers. {fix}")
    elif status.reach and status.reach.is_reached is False:
        message = (
            f"the API server does not call the webhook: {status.reach.how}. Look at ebb's log, "
            "and for a firewall or NetworkPolicy before its port"
        )
        yield Reason(Code.WEBHOOK_NOT_REACHED, message)
    elif speaker and not speaker.has_cache:
        yield Reason(Code.CACHE_STALE, "its watch on the cluster is broken. Its log says why")
    record = install.record if install.record and is_running else Record()
    failures = record.failures_in_a_row
    failed = max(record.last.get(count, 0) for count in (Count.MISSES, Count.FAILED_REVIEWS))
    if failures >= _FAILURES_THAT_COUNT and now - failed < _FAILURES_LAST_SECONDS:
        message = f"it has missed or failed {failures} times since its last hit. Its log says why"
        yield Reason(Code.KEEPS_FAILING, message)
    if setup.has("--dry-run"):
        yield Reason(Code.DRY_RUN, "it is a dry run, which only logs its choices")
    if not status.opted_in and setup.flags is not None and not setup.has("--all-workloads"):
        message = f"no workload has opted in. Run `kubectl label namespace NAME {ENABLED}=true`"
        yield Reason(Code.NOT_OPTED_IN, message)


def _own_warnings(
    install: Install, now: float, status: Diagnosis, setup: ControllerSetup
) -> Iterator[Reason]:
    if not (install.leader or setup.has("--dry-run") or setup.has("--no-leader-elect")):
        message = "no replica leads, so the ebbing set is not kept and marks do not expire"
        yield Reason(Code.NO_LEADER, message)
    if unready := [replica.name for replica in status.replicas if not replica.is_ready]:
        yield Reason(Code.NOT_READY, f"not every replica is ready: {listed(unready)}")
    if has_pause_switch(install.cluster, install.pause_namespaces):
        yield Reason(Code.PAUSED, f"{PAUSED} is set, so ebb steers but moves no pod")
    if yielded := max((own.yielded for own in fresh_records(install, now).values()), default=0):
        message = f"ebb leaves {counted(yielded, 'workload')} to another writer of deletion costs"
        yield Reason(Code.YIELDED, message)
    if setup.flags is None:
        message = "this ebb does not state its flags. With --all-workloads, it steers more"
        yield Reason(Code.FLAGS_UNKNOWN, message)


def _overdue_warnings(moves: list[MoveInFlight]) -> Iterator[Reason]:
    if pods := [move.pod for move in moves if move.is_overdue]:
        message = f"the move of {listed(pods, 3)} is overdue. A leader or `ebb cleanup` ends it"
        yield Reason(Code.MOVE_OVERDUE, message, tuple(f"Pod/{pod}" for pod in pods))


def _ebbing(install: Install, view: ClusterView, setup: ControllerSetup) -> Iterator[EbbingNode]:
    cluster = install.cluster
    events = install.events if setup.has("--consolidate") else None
    said = {
        event.name: event.note
        for event in events or ()
        if event.reason in ("NotDrained", "DrainStopped", "Emptied")
    }
    loop = LoopLimits(view, refused={}) if setup.has("--consolidate") else None
    ebbing = {name: node for name, node in cluster.nodes.items() if is_ebbing(cluster, node)}
    ranked = [node.name for node in Ranking(view, loop=loop).in_order(ebbing.values())]
    # A node that has just become blocked has no rank.
    for name in [*ranked, *sorted(ebbing.keys() - ranked)]:
        pods = sum(map(must_move, cluster.pods_by_node[name].values()))
        since = cluster.ebbing.nodes.get(name) or None
        yield EbbingNode(name, since, pods, holds_on(view, ebbing[name]), said.get(name))


def _moves(cluster: Cluster, now: float) -> Iterator[MoveInFlight]:
    for pod in detached_pods(cluster):
        if surge := surge_of(pod):
            is_overdue = surge.is_overdue(now)
            yield MoveInFlight(
                pod.key, "lent", pod.node_name, surge.to or None, surge.until, is_overdue
            )
    for pod in cluster.pods_by_mark[NOMINATION].values():
        if pod.active and (mark := nomination_of(pod)):
            yield MoveInFlight(pod.key, "gated", None, mark.node, mark.until, mark.is_overdue(now))
    for node in cluster.nodes.values():
        for pod in cluster.pods_by_node[node.name].values() if node.taint(DRAINING_TAINT) else ():
            if not (pod.belongs_to_node or (pod.active and surge_of(pod))):
                state = "leaving" if pod.terminating else "waiting"
                yield MoveInFlight(pod.key, state, node.name, None, None)
