"""The nodes that a NodePool would launch of a type, for which a price list gives only a size."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from ebb.autoscalers.node_types import NodeType
from ebb.model import markers
from ebb.model.markers import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL
from ebb.model.node_kinds import lasting_taints
from ebb.model.node_state import NodePool
from ebb.model.objects import Node
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Labels, Requirement

_NODE_STATES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_PASSING_TAINTS = (*markers.REMOVAL_TAINTS, *markers.OWN_TAINTS, *_NODE_STATES)
# Labels that differ by type or place, even if a pool's nodes happen to agree on them now.
_NOT_THE_POOLS = re.compile(r"instance-|/sku-|zone|capacity-|nvidia\.com/")
# EC2's names, as m6gd.large: category, generation, options and size. A first option of g is Arm.
_EC2_NAME = re.compile(r"(([a-z]+)([0-9]+)([a-z-]*))\.([a-z0-9-]+)")
_DISK = "ephemeral-storage"


def taints_when_new(node: Node) -> tuple[Taint, ...]:
    taints = lasting_taints(None, node)
    return tuple(sorted(taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)))


def shared_labels(nodes: Sequence[Node]) -> dict[str, str]:
    """The labels that all have, but for those that name one machine."""
    if not nodes:
        return {}
    return {
        key: value
        for key, value in nodes[0].labels.items()
        if key != markers.HOSTNAME
        and value != nodes[0].name
        and all(node.labels.get(key) == value for node in nodes)
    }


class PoolTemplate:
    """What all nodes of one NodePool have. Its present nodes show what its spec does not."""

    def __init__(self, name: str, pool: NodePool | None, nodes: Sequence[Node]) -> None:
        self.name = name
        self._nodes = nodes
        self._requirements = pool.requirements if pool else ()
        seen = shared_labels(nodes)
        self._labels = {key: seen[key] for key in seen if not _NOT_THE_POOLS.search(key)}
        for wanted in self._requirements:
            if wanted.operator == "In" and not _NOT_THE_POOLS.search(wanted.key):
                self._labels.setdefault(wanted.key, next(iter(wanted.values), ""))
        self._stated_labels = {**(pool.labels if pool else {}), NODE_POOL: name}
        self._taints = pool.taints if pool else ()
        if nodes and not self._taints:
            common = set.intersection(*(set(taints_when_new(node)) for node in nodes))
            self._taints = tuple(sorted(common))
        self._keys = {wanted.key for wanted in self._requirements}
        self._keys.update(key for node in nodes for key in node.labels)
        self._disk = min((node.allocatable.get(_DISK, 0) for node in nodes), default=0)
        self._capacity_types = self._allowed_capacity_types()

    @property
    def has_unseen_types(self) -> bool:
        """False if it names its instance types, and runs a node of each."""
        seen = {node.labels.get(INSTANCE_TYPE) for node in self._nodes}
        return not any(seen.issuperset(each.values) for each in self._listing(INSTANCE_TYPE))

    def allows(self, labels: Labels) -> bool:
        """A label that is not known counts as allowed."""
        return all(each.matches(labels) for each in self._requirements if each.key in labels)

    def launches(self, node_type: NodeType) -> Iterator[NodeType]:
        """The type as this pool would launch it, once for each capacity type."""
        own = node_type.labels
        if any(own.get(key, value) != value for key, value in self._stated_labels.items()):
            return
        labels = {**self._labels, **self._facts(node_type), **self._stated_labels, **own}
        room = {_DISK: self._disk, **node_type.allocatable} if self._disk else node_type.allocatable
        for capacity in [own[CAPACITY_TYPE]] if CAPACITY_TYPE in own else self._capacity_types:
            yield dataclasses.replace(
                node_type,
                allocatable=room,
                labels={**labels, CAPACITY_TYPE: capacity},
                taints=node_type.taints or self._taints,
            )

    def _listing(self, key: str) -> list[Requirement]:
        return [each for each in self._requirements if (each.key, each.operator) == (key, "In")]

    def _allowed_capacity_types(self) -> list[str]:
        """Spot only if the pool asks for it or runs it. Nobody can count on a free reservation."""
        known = {node.labels.get(CAPACITY_TYPE) for node in self._nodes}
        known.update(value for each in self._listing(CAPACITY_TYPE) for value in each.values)
        return ["on-demand", "spot"] if "spot" in known else ["on-demand"]

    def _facts(self, node_type: NodeType) -> dict[str, str]:
        """The labels that follow from a type's size and name, under the keys that the pool uses."""
        cpus = str(math.ceil(node_type.allocatable["cpu"] / 1000))
        by_word = {"instance-cpu": cpus, "sku-cpu": cpus}
        facts = {}
        if named := _EC2_NAME.fullmatch(node_type.name):
            family, category, generation, options, size = named.groups()
            by_word |= {"instance-family": family, "instance-category": category}
            by_word |= {"instance-generation": generation, "instance-size": size}
            facts[ARCH] = "arm64" if options.startswith("g") or family == "a1" else "amd64"
        words = {key: key.rpartition("/")[2] for key in sorted(self._keys)}
        return facts | {key: by_word[word] for key, word in words.items() if word in by_word}


def pool_templates(pools: Iterable[NodePool], nodes: Sequence[Node]) -> list[PoolTemplate]:
    """Of the pools that launch nodes for Pending pods. A dump may have only their nodes."""
    stated = {pool.ref.name: pool for pool in pools}
    members: dict[str, list[Node]] = {name: [] for name in stated}
    for node in nodes:
        name = node.labels.get(NODE_POOL)
        if name and (name in stated or not stated):
            members.setdefault(name, []).append(node)
    return [
        PoolTemplate(name, stated.get(name), members[name])
        for name in sorted(members)
        if not (name in stated and stated[name].is_static)
    ]
