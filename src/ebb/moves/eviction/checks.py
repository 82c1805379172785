"""May this node be emptied, and may this pod be evicted now? All that disrupts asks here.

A blocker holds whatever room there is elsewhere. Its message says what would lift it.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ebb.autoscalers.karpenter import EMPTY, UNDERUTILIZED
from ebb.autoscalers.registry import NodeAutoscalers
from ebb.autoscalers.rules import Cap
from ebb.model.cluster import Cluster
from ebb.model.markers import NODE_POOL, SURGE, SYSTEM_NAMESPACE, RemovalState
from ebb.model.moves import MoveKind
from ebb.model.node_kinds import (
    is_control_plane,
    is_part_of_each_node,
    is_starting,
    is_uninitialized,
    is_virtual,
)
from ebb.model.node_removal import is_empty, removal_evidence, was_emptied
from ebb.model.node_usage import must_move
from ebb.model.objects import Node, Pod
from ebb.model.opt_outs import OPT_OUTS, On, OptOut, is_waived, protected_for
from ebb.model.orders import placeholders
from ebb.model.ownership import owner_note, workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.model.settings import AutoscalerSettings
from ebb.model.spec.rules import untolerated
from ebb.model.storage import Claim
from ebb.model.times import format_time
from ebb.moves.eviction.local_volumes import LocalVolumes, host_path_blockers
from ebb.moves.eviction.move_rules import MoveRules
from ebb.moves.eviction.pdbs import Pdbs, pdb_owner_note
from ebb.moves.eviction.pod_rules import (
    blocker_for,
    job_blocker,
    job_cap,
    local_data_blocker,
    naming_owner,
    owner_blocker,
    system_pod_blocker,
)
from ebb.moves.eviction.quotas import Quotas
from ebb.moves.run_state import RunState
from ebb.scheduling.layout import DRAIN

_CORDONED = Reason(
    Code.CORDONED, "it is cordoned, so someone may be draining it. Uncordon it first"
)


_KEEP_PODS_TOO = (Code.OPTED_OUT, Code.ALREADY_GOING)


# A pod that is gone as soon as this holds up no autoscaler.
_SHORT_GRACE_SECONDS = 300


@dataclasses.dataclass(eq=False)
class EvictionChecks:
    """Answers for one cluster at one moment."""

    _cluster: Cluster
    _now: float
    _settings: AutoscalerSettings
    _run: RunState
    _opt_outs: Sequence[OptOut] = OPT_OUTS

    def __post_init__(self) -> None:
        self.autoscalers = NodeAutoscalers(self._cluster, self._now, self._settings)
        self._in_scope: set[object] = set()
        self._unblocked: set[object] = set()

    @cached_property
    def pdbs(self) -> Pdbs:
        return Pdbs(self._cluster)

    @cached_property
    def moves(self) -> MoveRules:
        return MoveRules(self._cluster, self._now, self._run, self.pdbs, self.quotas)

    @cached_property
    def quotas(self) -> Quotas:
        return Quotas(self._cluster)

    @cached_property
    def local_volumes(self) -> LocalVolumes:
        return LocalVolumes(self._cluster)

    @cached_property
    def ordered_nodes(self) -> set[str]:
        return {pod.node_name for pod in placeholders(self._cluster) if pod.requests.get("cpu")}

    def node_blockers(self, node: Node) -> Iterator[Reason]:
        """Those that are about the node itself."""
        cluster, about = self._cluster, (str(node.ref),)
        if is_control_plane(node):
            yield Reason(Code.CONTROL_PLANE, "it is a control-plane node", about)
        elif is_virtual(node):
            message = "it is a virtual node, which bills by the pod: removing it saves nothing"
            yield Reason(Code.VIRTUAL_NODE, message, about)
        elif sign := removal_evidence(RemovalState.GOING, cluster, node, self._now):
            is_done = was_emptied(cluster, node)
            said = "ebb has emptied it, and it awaits its autoscaler" if is_done else ""
            yield Reason(Code.ALREADY_GOING, said or f"it {sign} already", about)
        elif never := self.autoscalers.why_never_removed(node):
            yield never
        elif freeze := self._freeze(node):
            yield freeze
        if is_starting(cluster, node, self._now) or is_uninitialized(node):
            yield Reason(Code.JOINING, "it is still joining the cluster", about)
        elif node.name in self.ordered_nodes:
            yield Reason(Code.JOINING, "ebb has ordered it, and holds it for pods to come", about)
        for opt_out in self._opt_outs:
            is_stated = opt_out.on is On.NODE and opt_out.key in node.annotations
            if is_stated and opt_out.applies(node.annotations):
                yield _opted_out("the node", opt_out, node.annotations, about)
        for pod in self._nominees.get(node.name, ()):
            message = f"its room is promised to {pod.key}, which is about to start there"
            yield Reason(Code.NOMINATED_POD, message, (str(pod.ref),))

    def _freeze(self, node: Node) -> Reason | None:
        if NODE_POOL not in node.labels:
            return None
        freeze = self.autoscalers.freeze(node, EMPTY)
        if not freeze and (busy := self.autoscalers.freeze(node, UNDERUTILIZED)):
            return None if is_empty(self._cluster, node) else busy
        return freeze

    def caps(self, node: Node, pods: Sequence[Pod], is_drain: bool = False) -> Counter[Cap]:
        """What emptying the node of these pods takes from limits that other nodes share."""
        shared = [self.autoscalers.minimum_cap(node)]
        if is_drain and pods:
            shared.append(self.autoscalers.budget_cap(node))
        return Counter(filter(None, shared)) + self.job_caps(pods)

    def job_caps(self, pods: Iterable[Pod]) -> Counter[Cap]:
        of_jobs = (pod for pod in pods if pod.owner and pod.owner.ref.traits.is_batch)
        jobs = (self._cluster.owner_of(pod) for pod in of_jobs if not is_waived(pod.annotations))
        return Counter(filter(None, map(job_cap, filter(None, jobs))))

    def blockers_on(self, node: Node) -> Iterator[Reason]:
        """Those that are about its pods and their data."""
        pods, rules = self._cluster.pods_by_node[node.name], self.autoscalers.rules(node.name)
        for key in sorted(pods):
            pod = pods[key]
            # All that decides for a pod without annotations. Most of a workload's are alike.
            like = pod.shape, pod.origin, pod.phase, pod.ready, rules
            if pod.is_placeholder:
                continue
            if pod.terminating:
                yield from self._still_finishing(pod)
                continue
            if like in self._unblocked and not pod.annotations:
                continue
            if reasons := list(self.pod_blockers(pod)):
                yield from reasons
            elif not (pod.annotations or pod.belongs_to_node or pod.namespace == SYSTEM_NAMESPACE):
                self._unblocked.add(like)
        if "Job" in self._kinds:
            for cap, count in self.job_caps(filter(must_move, pods.values())).items():
                if count > cap.allowed > 0:
                    yield cap.reason

        users = (
            pod for pod in pods.values() if pod.active and not self.autoscalers.is_expendable(pod)
        )
        yield from self.local_volumes.blockers(node.name, users)

    def left_behind(self, node_name: str) -> Iterator[Reason]:
        """What is still on the node once its pods have moved, and would be lost with it."""
        pods = [pod for _, pod in sorted(self._cluster.pods_by_node[node_name].items())]
        for pod in pods:
            if pod.terminating:
                yield from self._still_finishing(pod)
        yield from self.local_volumes.blockers(node_name, (pod for pod in pods if pod.active))

    def _still_finishing(self, pod: Pod) -> Iterator[Reason]:
        ends = pod.grace_ends or 0
        left = min(ends - self._now, protected_for(pod.annotations, pod.started, self._now))
        if left > _SHORT_GRACE_SECONDS and not pod.belongs_to_node:
            said = f"has opted out, and has until {format_time(ends)} to finish. Wait for it"
            yield blocker_for(pod, Code.STILL_FINISHING, said)

    def pod_blockers(self, pod: Pod) -> Iterator[Reason]:
        yield from self.lasting_blockers(pod)
        if not pod.belongs_to_node:
            found = [*self._would_not_leave(pod), *filter(None, [self.quotas.refusal(pod)])]
            # These also stand against a surge, so the rollout's rule would only repeat them.
            is_said = any(why.code in (Code.QUOTA_EXCEEDED, Code.SHARED_VOLUME) for why in found)
            yield from found
            for why in self._by_availability(pod):
                if not (is_said and why.code == Code.ROLLOUT_FORBIDS):
                    yield why

    def drain_blockers(self, node: Node) -> list[Reason]:
        """What keeps this run from draining a node that a plan may count as removable."""
        blockers = [_CORDONED] if node.cordoned else []
        for pod in self._cluster.pods_by_node[node.name].values():
            # One yes serves for all the pods that are alike.
            alike = pod.owner or pod.key, pod.shape, pod.ready
            if alike not in self._in_scope and must_move(pod):
                if objection := self._run.objection(self._cluster, pod, self.pdbs):
                    blockers.append(objection)
                else:
                    self._in_scope.add(alike)
        return sorted(blockers)

    def opted_out_of_ebb(self, node: Node) -> list[Reason]:
        """Of the `drain_blockers`, those that hold for every run, and so for a plan too."""
        return [why for why in self.drain_blockers(node) if why.code == Code.OPTED_OUT]

    def move_blocker(self, pod: Pod) -> Reason | None:
        """Why the pod may not be moved off a node that stays."""
        cluster, about = self._cluster, (str(pod.ref),)
        if objection := self._run.objection(cluster, pod, self.pdbs):
            return objection
        if pod.owner is None:
            return Reason(Code.UNOWNED_POD, f"{pod.key} has no controller to replace it", about)
        node = cluster.nodes[pod.node_name]
        of_node = [why for why in self.node_blockers(node) if why.code in _KEEP_PODS_TOO]
        for why in filter(None, [*of_node, self.autoscalers.freeze(node, UNDERUTILIZED)]):
            return why._replace(message=f"{pod.key} is on {pod.node_name}, and {why.message}")
        if blockers := self._eviction_blockers(pod):
            return min(blockers, key=lambda blocker: blocker.code == Code.BUDGET_SPENT)
        if not _is_settled(cluster, pod, workload := workload_of(cluster, pod)):
            said = f"{workload} is scaling, rolling out, or has Pending pods. Let it settle"
            return Reason(Code.NOT_SETTLED, said, about)
        return None

    def may_start(self, pod: Pod, how: MoveKind) -> bool:
        """The last look before a move."""
        node = self._cluster.nodes.get(pod.node_name)
        if node and self.autoscalers.freeze(node, UNDERUTILIZED):
            return False
        return not self._eviction_blockers(pod) and how in self.moves.options(pod).allowed()

    def _eviction_blockers(self, pod: Pod) -> list[Reason]:
        return [why for why in self.pod_blockers(pod) if why.code != Code.TOLERATES_DRAIN]

    def lasting_blockers(self, pod: Pod, may_be_scaled_away: bool = False) -> Iterator[Reason]:
        """Those that node autoscalers respect too, and that no waiting lifts."""
        if pod.annotations:
            yield from self._opt_outs_of(pod)
        if pod.belongs_to_node:
            blocks = pod.is_static and self.autoscalers.rules(pod.node_name).static_pods
            if blocks and not is_part_of_each_node(self._cluster, pod):
                yield blocker_for(
                    pod, Code.STATIC_POD, "is a static pod. Move its manifest to another node"
                )
        elif not may_be_scaled_away and not is_waived(pod.annotations):
            takes_waiver = self.autoscalers.rules(pod.node_name).takes_waiver
            for blocker in filter(None, self._by_autoscaler(pod)):
                advises_annotation = takes_waiver and blocker.code != Code.JOB_WOULD_FAIL
                yield naming_owner(self._cluster, pod, blocker) if advises_annotation else blocker

    def _opt_outs_of(self, pod: Pod) -> Iterator[Reason]:
        age = None if pod.started is None else self._now - pod.started
        for opt_out in self._opt_outs:
            counts = opt_out.on is On.ANY_POD or (opt_out.on is On.POD and not pod.belongs_to_node)
            if counts and opt_out.applies(pod.annotations, age):
                blocker = _opted_out(pod.key, opt_out, pod.annotations, (str(pod.ref),))
                yield naming_owner(self._cluster, pod, blocker)

    def _by_autoscaler(self, pod: Pod) -> Iterator[Reason | None]:
        cluster, rules = self._cluster, self.autoscalers.rules(pod.node_name)
        owner = cluster.owner_of(pod)
        is_listed = cluster.is_whole or (
            pod.owner is not None and pod.owner.ref.kind in self._kinds
        )
        yield owner_blocker(pod, rules, is_listed and owner is None)
        if owner and owner.job:
            yield job_blocker(pod, owner.job)
        if self.autoscalers.is_expendable(pod):
            rules = dataclasses.replace(
                rules, system_pods=False, empty_dir=False, read_only_host_path=False
            )
        if pod.namespace == SYSTEM_NAMESPACE and not self.pdbs.covering(pod.shape):
            yield system_pod_blocker(pod, cluster.nodes.get(pod.node_name), rules, self._now)
        if pod.shape.volumes.local:
            yield local_data_blocker(pod, rules)

    def _would_not_leave(self, pod: Pod) -> Iterator[Reason]:
        if pod.shape.tolerations and not untolerated([DRAIN], pod.shape.tolerations):
            said = "tolerates the drain's taint, so it could come back. Give its toleration a key"
            yield blocker_for(pod, Code.TOLERATES_DRAIN, said + owner_note(self._cluster, pod.ref))
        if SURGE in pod.annotations:
            said = "is being moved already. Wait for that move to end"
            yield blocker_for(pod, Code.BEING_MOVED, said)
        owner = self._cluster.owner_of(pod)
        if owner and owner.template_node:
            said = "would come back, since its template sets nodeName. Use a nodeSelector instead"
            yield blocker_for(pod, Code.NODE_NAME, said + owner_note(self._cluster, pod.ref))
        yield from host_path_blockers(self._cluster, pod)
        for name in pod.shape.volumes.claims:
            claim = self._cluster.find(Claim, name, pod.namespace)
            is_single = claim and not claim.is_shared
            # The scheduler does not check this, and the moved pod would wait for its volume.
            if is_single and self._claim_users[pod.namespace, name] > 1:
                said = f"shares the one-node claim {name}. Move its users together, by hand"
                yield blocker_for(pod, Code.SHARED_VOLUME, said)

    def _by_availability(self, pod: Pod) -> Iterator[Reason]:
        if len(pdbs := self.pdbs.consulted(pod)) > 1:
            names = " and ".join(pdb.ref.name for pdb in pdbs)
            said = f"is under the budgets {names}, and the Eviction API refuses that. Keep only one"
            said += pdb_owner_note(self._cluster, pdbs)
            yield blocker_for(pod, Code.SEVERAL_BUDGETS, said, *(str(pdb.ref) for pdb in pdbs))
        elif not self.moves.options(pod).allowed(self._run.is_under_way):
            yield from self.why_not_evicted_first(pod)

    def why_not_evicted_first(self, pod: Pod) -> Iterator[Reason]:
        options = self.moves.options(pod)
        obstacles = options.against[MoveKind.EVICT_FIRST]
        # A PDB can only make the rollout's rule stricter, so it says all.
        for code, said, _, objects in obstacles[:1]:
            also = f". Its replacement cannot start first: it {options.why_no_surge}"
            if code == Code.ROLLOUT_FORBIDS and MoveKind.REPLACE_FIRST in options.allowed(True):
                # To give up surging would be the wrong fix for what passes by itself.
                said, also = said.partition(". ")[0], f"{also}. Wait for that"
            if options.why_no_surge == said:
                also = ""
            yield blocker_for(pod, code, said + also, *objects)

    @cached_property
    def _kinds(self) -> set[str]:
        return {ref.kind for ref in self._cluster.workloads}

    @cached_property
    def _claim_users(self) -> Counter[tuple[str, str]]:
        by_shape = self._cluster.pods_by_shape
        users: Counter[tuple[str, str]] = Counter()
        for shape in by_shape:
            for name in set(shape.volumes.claims):
                running = (pod.active and bool(pod.node_name) for pod in by_shape[shape].values())
                users[shape.namespace, name] += sum(running)
        return users

    @cached_property
    def _nominees(self) -> dict[str, list[Pod]]:
        nominees: dict[str, list[Pod]] = {}
        for _, pod in sorted(self._cluster.pods_by_node[""].items()):
            nominees.setdefault(pod.nominated_node, []).append(pod)
        return nominees


def _opted_out(
    who: str, opt_out: OptOut, annotations: Mapping[str, str], objects: tuple[str, ...]
) -> Reason:
    stated = f'{opt_out.key}: "{annotations[opt_out.key]}"'
    message = f"{who} has {stated} ({opt_out.tool}). Remove that annotation"
    return Reason(Code.OPTED_OUT, message, objects)


def _is_settled(cluster: Cluster, pod: Pod, workload: Ref) -> bool:
    """While it is not, the rule may soon be met anyway, or the replacement may differ."""
    owner = cluster.owner_of(pod)
    if owner is None:
        return True
    pods = cluster.active_pods(owner)
    in_use = [workload for workload in cluster.replica_sets_of(workload) if workload.replicas]
    is_counted = owner.ref.traits.is_batch or len(pods) == owner.replicas
    return len(in_use) <= 1 and is_counted and all(pod.node_name for pod in pods)
