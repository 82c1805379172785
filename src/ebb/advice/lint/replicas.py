"""Replicas that could not all be placed even if the cluster ran nothing else.

Each limit is an upper bound on the pods that fit, so no order of placing them would do better.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ebb.advice.check.findings import Finding, Severity
from ebb.advice.check.ineffective_rules import stated_rules
from ebb.advice.lint.codes import LintCode
from ebb.advice.lint.manifests import POD_SPEC, Manifests, counts_one_revision
from ebb.autoscalers.catalogue import may_add_nodes
from ebb.autoscalers.pool_templates import taints_when_new
from ebb.model.cluster import Cluster
from ebb.model.location import Field
from ebb.model.node_state import NodePool
from ebb.model.objects import PodShape, Workload
from ebb.model.reasons import counted, listed
from ebb.model.spec.resources import Volumes
from ebb.model.spec.rules import PodTerm
from ebb.scheduling.fit import PodFilters
from ebb.scheduling.incoming_pod import one_more
from ebb.scheduling.layout import Layout
from ebb.scheduling.no_place import nearest_miss
from ebb.scheduling.node_table import Mask, Numbers
from ebb.scheduling.profile import Schedulers
from ebb.scheduling.spread import SpreadGroup, spread_group

_PLACES = ("zone", "zone-id", "region")


class _Limit(NamedTuple):
    pods: int
    path: Field
    why: str


class NoSurge(NamedTuple):
    """Why there is no place for one pod more."""

    why: str
    may_grow: bool = False
    """A NodePool may have zones that ebb does not know of."""


class ReplicaLimits:
    """Judges each workload as if the cluster's nodes were empty, uncordoned and healthy."""

    def __init__(self, manifests: Manifests, schedulers: Schedulers) -> None:
        self._manifests, self._schedulers = manifests, schedulers
        cluster = manifests.cluster
        nodes = (
            structs.replace(node, cordoned=False, taints=taints_when_new(node))
            for node in cluster.nodes.values()
        )
        self._layout = Layout(Cluster(nodes))
        self._may_grow = may_add_nodes(cluster)

    def findings(self, workload: Workload) -> Iterator[Finding]:
        manifests, ref = self._manifests, workload.ref
        least, most, is_autoscaled = manifests.replicas(workload)
        if not ref.traits.has_replicas or workload.template_node or not most:
            return
        shape = manifests.workloads[ref][1]
        is_new = ref in manifests.new
        severity = Severity.ERROR if is_new else Severity.WARNING
        wanted = counted(least, "replica")
        wanted = f"the {wanted} of its HPA's minimum" if is_autoscaled else f"its {wanted}"
        by_zones = min(self._zone_limits(shape), default=None)
        by_nodes = self._node_limit(workload) if is_new or self._is_short(workload) else None
        if by_zones and by_zones.pods < least:
            limit = by_zones
        elif by_nodes and by_nodes.pods < least:
            limit = by_nodes
            if self._may_grow:
                severity = Severity.INFO if limit.pods else Severity.WARNING
                limit = limit._replace(why=f"{limit.why}. The rest need nodes to be added")
        elif by_zones and by_zones.pods < most:
            limit, severity = by_zones, Severity.WARNING
            wanted = f"the {most} replicas of its HPA's maximum"
        else:
            return
        share = f"at most {limit.pods} of {wanted}" if limit.pods else "no replica"
        message = f"{share} can be placed: {limit.why}"
        location = manifests.locate(workload, limit.path)
        yield Finding(LintCode.NEVER_FIT.value, severity, ref, message, location=location)

    def why_no_surge(self, workload: Workload, replicas: int) -> NoSurge | None:
        """None unless exactly that many pods fit. With room for fewer, `findings` has one."""
        if workload.template_node or self._manifests.borrows_label_keys(workload):
            return None
        shape = _across_revisions(self._manifests.workloads[workload.ref][1])
        limits = list(self._zone_limits(shape))
        if not self._may_grow and (by_nodes := self._node_limit(workload, is_for_rollout=True)):
            limits.append(by_nodes)
        limit = min(limits, key=lambda limit: limit.pods, default=None)
        if limit is None or limit.pods != replicas:
            return None
        pools = self._manifests.cluster.every(NodePool)
        return NoSurge(limit.why, self._may_grow and not all(map(_lists_its_zones, pools)))

    def _is_short(self, workload: Workload) -> bool:
        cluster = self._manifests.cluster
        owners = (workload, *cluster.replica_sets_of(workload.ref))
        placed = sum(bool(pod.node_name) for own in owners for pod in cluster.active_pods(own))
        return placed < workload.replicas

    def _own_anti_affinity(self, shape: PodShape) -> Iterator[tuple[Field, str]]:
        for path, name, rule in stated_rules(shape):
            if (
                name == "anti-affinity"
                and isinstance(rule, PodTerm)
                and self._manifests.cluster.term_matches(rule, shape)
            ):
                yield (*POD_SPEC, *path), rule.topology_key

    def _zone_limits(self, shape: PodShape) -> Iterator[_Limit]:
        """The limits that remain even if nodes are added."""
        for path, key in self._own_anti_affinity(shape):
            column = self._layout.table.label(key)
            # The rule does not hold on a node that lacks the label.
            takes_pods = self._layout.table.tolerable(shape.tolerations)
            if key.endswith(_PLACES) and column.values and (column.codes[takes_pods] >= 0).all():
                zones = self._zones(key)
                why = f"its anti-affinity allows one pod in each {key}, and there are only "
                yield _Limit(len(zones), path, why + listed(zones))
        for path, group in self._own_spreads(shape):
            zones = self._zones(key := group.topology_key)
            if key.endswith(_PLACES) and zones and group.lacks_domains(len(zones)):
                why = (
                    f"its spread wants {group.min_domains} values of {key} (minDomains), and with "
                    f"{len(zones)} each takes only {counted(group.max_skew, 'pod')}"
                )
                yield _Limit(len(zones) * group.max_skew, (*path, "minDomains"), why)

    def _zones(self, key: str) -> list[str]:
        """The zones that have nodes, and those in which Karpenter may launch one."""
        offered = (
            value
            for pool in self._manifests.cluster.every(NodePool)
            for rule in pool.requirements
            if (rule.key, rule.operator) == (key, "In")
            for value in rule.values
        )
        return sorted({*self._layout.table.label(key).values, *offered})

    def _own_spreads(self, shape: PodShape) -> Iterator[tuple[Field, SpreadGroup]]:
        for index, constraint in enumerate(shape.spread):
            group = spread_group(shape, constraint)
            if group and group.hard and group.selects(shape):
                yield (*POD_SPEC, "topologySpreadConstraints", index), group

    def _node_limit(self, workload: Workload, is_for_rollout: bool = False) -> _Limit | None:
        """The tightest limit on the nodes that exist today."""
        pod = one_more(self._manifests.cluster, workload)
        shape = _across_revisions(pod.shape) if is_for_rollout else pod.shape
        table = self._layout.table
        # The pods that its affinity needs, and its volumes, may be created later.
        alone = replace(shape, affinity=(), volumes=Volumes())
        filters = PodFilters(self._layout, pod._replace(shape=alone), self._schedulers)
        if filters.unknowns:
            return None
        usable: Mask = ~filters.rejects()
        if not usable.any():
            _, why = nearest_miss(filters, table.every())
            return _Limit(0, POD_SPEC, why)
        room = np.where(usable, table.allocatable("pods"), 0)
        for resource, amount in shape.requests.items():
            # A scheduler may ignore an extended resource that no node has.
            if amount and table.allocatable(resource)[usable].all():
                room = np.minimum(room, table.allocatable(resource) // amount)
        nodes = f"the {counted(int(usable.sum()), 'node')} that it can use"
        limits = [_Limit(int(room.sum()), ("spec", "replicas"), f"its requests would fill {nodes}")]
        if shape.host_ports:
            room = np.minimum(room, 1)
            why = f"host port {shape.host_ports[0].port} allows one pod on each of {nodes}"
            limits.append(_Limit(int(room.sum()), (*POD_SPEC, "containers"), why))
        apart = list(self._own_anti_affinity(shape))
        for path, key in apart:
            why = f"its anti-affinity allows one pod in each {key}, on {nodes}"
            limits.append(_Limit(self._apart(key, room), path, why))
            room = np.where(table.label(key).codes >= 0, np.minimum(room, 1), room)
        for path, group in self._own_spreads(shape):
            # Other workloads' pods could fill the emptiest domain.
            if self._manifests.selected(group.namespace, group.selector) == [workload.ref]:
                limits.append(self._spread_limit(path, group, room))
        return min(limits, key=lambda limit: limit.pods)

    def _apart(self, key: str, room: Numbers) -> int:
        codes = self._layout.table.label(key).codes
        domains_with_room = len(np.unique(codes[(codes >= 0) & (room > 0)]))
        # Anti-affinity does not limit the pods on a node that lacks the label.
        return domains_with_room + int(room[codes < 0].sum())

    def _spread_limit(self, path: Field, group: SpreadGroup, room: Numbers) -> _Limit:
        domains = self._layout.domains(group.topology_key, group.eligibility)
        holds: Counter[str] = Counter()
        for code, pods in zip(domains.codes.tolist(), room.tolist(), strict=True):
            if code >= 0:
                holds[domains.names[code]] += pods
        if not holds:
            return _Limit(int(room.sum()), path, "its spread counts no node")
        most = group.limit(group.least(holds.values()))
        smallest = min(holds, key=lambda name: (holds[name], name))
        cause = f"{smallest} can hold {holds[smallest]}"
        if group.lacks_domains(len(holds)):
            cause = f"there are fewer than minDomains {group.min_domains}"
        why = f"its spread allows {counted(most, 'pod')} in each {group.topology_key}, as {cause}"
        return _Limit(sum(min(pods, most) for pods in holds.values()), path, why)


def _across_revisions(shape: PodShape) -> PodShape:
    """With only those rules that count a rollout's old and new pods together."""
    apart = (term for term in shape.anti_affinity if not counts_one_revision(term.selector))
    spread = (rule for rule in shape.spread if not counts_one_revision(rule.selector))
    return replace(shape, anti_affinity=tuple(apart), spread=tuple(spread))


def _lists_its_zones(pool: NodePool) -> bool:
    return any(rule.key.endswith(_PLACES) and rule.operator == "In" for rule in pool.requirements)
