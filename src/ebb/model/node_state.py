"""What is recorded about nodes outside their Node objects."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from ebb.model.provenance import Provenance
from ebb.model.refs import Ref, SupportingObject
from ebb.model.spec.resources import Resources
from ebb.model.spec.rules import Taint
from ebb.model.spec.selectors import Labels, Requirement

EBBING_REF = Ref("ConfigMap", "", "kube-ebb")


class NodeClaim(SupportingObject, frozen=True):
    """Karpenter's record of a node."""

    kind = "NodeClaim"
    node_name: str
    drifted: bool
    disrupting: bool
    created: float | None
    expires: float | None
    is_disrupted_by_choice: bool = False
    """True for consolidation or drift. False if the machine is being taken away."""


class PoolBudget(NamedTuple):
    """An entry of a NodePool's `disruption.budgets`."""

    nodes: str
    """A count or a percentage."""
    schedule: str = ""
    seconds: float = 0
    reasons: tuple[str, ...] = ()


class NodePool(SupportingObject, frozen=True):
    """A Karpenter NodePool."""

    kind = "NodePool"
    policy: str
    consolidate_after: float | None
    """None for Never."""
    budgets: tuple[PoolBudget, ...]
    is_static: bool
    startup_taints: tuple[str, ...]
    requirements: tuple[Requirement, ...] = ()
    limits: Resources = field(default_factory=dict)
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    has_min_values: bool = False
    """It launches a node only from a list of types that is long enough."""
    is_built_in: bool = False
    """One of EKS Auto Mode's own, which cannot be changed."""
    provenance: Provenance = Provenance()


class ReportedPrices(SupportingObject, frozen=True):
    """What the metrics of OpenCost and Karpenter say that nodes cost for an hour."""

    kind = "ReportedPrices"
    by_node: Mapping[str, float] = {}
    by_offering: Mapping[tuple[str, ...], float] = {}
    """By instance type, capacity type and zone."""


REPORTED_PRICES = Ref(ReportedPrices.kind, "", "")


class ComputeClass(SupportingObject, frozen=True):
    """A GKE ComputeClass."""

    kind = "ComputeClass"
    consolidation_delay: float | None


class ScalingGroup(NamedTuple):
    """One of Cluster Autoscaler's node groups."""

    name: str
    minimum: int


class AutoscalerStatus(SupportingObject, frozen=True):
    """Cluster Autoscaler's status ConfigMap."""

    kind = "AutoscalerStatus"
    groups: tuple[ScalingGroup, ...]
    updated: float | None
    """It is rounded to the hour, since it is rewritten every few seconds."""


class EbbingSet(Struct, frozen=True):
    """The nodes that all scale-downs draw from first. A cluster has one."""

    nodes: Mapping[str, float] = {}
    """When each joined."""
    given_back: float = 0
    """When rising demand last took a node out of the set."""
    anchors: Mapping[str, int] = {}
    """The nodes that scale-downs draw from last. The more one is needed, the higher its number."""
    anchored: float = 0
    """When those were chosen."""
    ref: Ref = EBBING_REF


def numbered(anchors: Sequence[str]) -> dict[str, int]:
    """`anchors` are ordered from the most needed to the least."""
    return {name: len(anchors) - index for index, name in enumerate(anchors)}
