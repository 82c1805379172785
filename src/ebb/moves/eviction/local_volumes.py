"""Claims whose data is on a node's own disk, and is lost with that node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from ebb.model.cluster import Cluster
from ebb.model.markers import HOSTNAME
from ebb.model.objects import Node, Pod
from ebb.model.reasons import Code, Reason
from ebb.model.spec.selectors import NodeTerm
from ebb.model.storage import Claim, Volume
from ebb.moves.eviction.pod_rules import blocker_for

_NAME_FIELD = "metadata.name"
# TopoLVM, OpenEBS and other local drivers name a node by a label of their own.
_NODE_KEYS = ("/hostname", "/node", "/nodeid", "/nodename")


class LocalVolumes:
    """Finds the bound claims whose volume names the nodes that can mount it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_node: defaultdict[str, list[Claim]] = defaultdict(list)
        for claim in sorted(cluster.every(Claim), key=lambda claim: claim.ref):
            if not (claim.deleting or claim.is_ephemeral) and (holders := self._holders(claim)):
                # Of a replicated volume one copy must stay, and always the same one.
                keeper = max(holders, key=lambda node: (node.ready, node.name))
                self._by_node[keeper.name].append(claim)

    def blockers(self, node_name: str, accounted_for: Iterable[Pod]) -> Iterator[Reason]:
        """Without the claims of those pods, which either need a place or go with the node."""
        if node_name not in self._by_node:
            return
        in_use = {(pod.namespace, name) for pod in accounted_for for name in _claim_names(pod)}
        for claim in self._by_node[node_name]:
            ref = claim.ref
            if (ref.namespace, ref.name) not in in_use:
                message = (
                    f"the data of the claim {ref.namespace}/{ref.name} is on the disk of "
                    f"{node_name}. If that data may be lost, delete the claim"
                )
                yield Reason(Code.LOCAL_VOLUME, message, (str(ref),))

    def is_used_by(self, pod: Pod) -> bool:
        """No new node could run such a pod."""
        claims = (self._cluster.find(Claim, name, pod.namespace) for name in _claim_names(pod))
        return any(self._holders(claim) for claim in claims if claim and not claim.is_ephemeral)

    def _holders(self, claim: Claim) -> list[Node]:
        """Empty if nodes that its volume does not name can mount it too."""
        volume = self._cluster.find(Volume, claim.volume)
        holders = []
        for term in (volume and volume.node_terms) or ():
            names = _required_labels(term)
            if not any(name in self._named or name[0].endswith(_NODE_KEYS) for name in names):
                return []
            holders += [self._named[name] for name in names if name in self._named]
        return holders

    @cached_property
    def _named(self) -> dict[tuple[str, str], Node]:
        """Each node, by the labels that name it."""
        return {
            (key, value): node
            for name, node in self._cluster.nodes.items()
            for key, value in {HOSTNAME: name, **node.labels, _NAME_FIELD: name}.items()
            if value == name or key.endswith(_NODE_KEYS)
        }


def host_path_blockers(cluster: Cluster, pod: Pod) -> Iterator[Reason]:
    """With no node affinity, the scheduler would start the pod elsewhere, on an empty folder."""
    for name in pod.shape.volumes.claims:
        claim = cluster.find(Claim, name, pod.namespace)
        # A claim for many nodes says that they all have the folder.
        volume = cluster.find(Volume, claim.volume) if claim and not claim.is_shared else None
        if volume and volume.is_host_path and volume.node_terms is None:
            said = (
                f"would leave its data behind, since the claim {name} is a hostPath. "
                "Move that data by hand"
            )
            yield blocker_for(pod, Code.LOCAL_VOLUME, said)


def _required_labels(term: NodeTerm) -> list[tuple[str, str]]:
    return [
        (key, value)
        for key, operator, values in (*term.labels.requirements, *term.fields.requirements)
        if operator == "In"
        for value in values
    ]


def _claim_names(pod: Pod) -> list[str]:
    volumes = pod.shape.volumes
    return [*volumes.claims, *(f"{pod.name}-{name}" for name in volumes.ephemeral)]
