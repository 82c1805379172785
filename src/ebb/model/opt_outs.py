"""Every way in which Cluster Autoscaler, Karpenter and the descheduler are told to keep off."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from ebb.model.times import parse_duration

CA = "cluster-autoscaler.kubernetes.io/"
DESCHEDULER = "descheduler.alpha.kubernetes.io/"
SAFE_TO_EVICT = CA + "safe-to-evict"
SAFE_LOCAL_VOLUMES = CA + "safe-to-evict-local-volumes"
DESCHEDULER_EVICT = DESCHEDULER + "evict"


class On(Enum):
    """The kind of object that carries an opt-out."""

    NODE = "node"
    POD = "pod"
    ANY_POD = "pod, a DaemonSet's too"


class OptOut(NamedTuple):
    """An annotation that tells some tool to keep off."""

    tool: str
    on: On
    key: str
    values: tuple[str, ...] | None
    """None if the key alone counts."""
    takes_duration: bool = False
    unless: str | None = None

    def applies(self, annotations: Mapping[str, str], age: float | None = None) -> bool:
        """`age` is the time since the pod started, if it has."""
        value = annotations.get(self.key)
        if value is None or self.unless in annotations:
            return False
        if self.values is None or value in self.values:
            return True
        seconds = parse_duration(value) if self.takes_duration else None
        return bool(seconds) and (age is None or age < (seconds or 0))


OPT_OUTS = (
    OptOut("Cluster Autoscaler", On.NODE, CA + "scale-down-disabled", ("true",)),
    OptOut("Cluster Autoscaler", On.POD, SAFE_TO_EVICT, ("false", "on-completion")),
    OptOut("Karpenter", On.NODE, "karpenter.sh/do-not-disrupt", ("true",)),
    OptOut("Karpenter", On.NODE, "karpenter.sh/do-not-consolidate", ("true",)),
    OptOut("Karpenter", On.ANY_POD, "karpenter.sh/do-not-disrupt", ("true",), takes_duration=True),
    OptOut("Karpenter", On.ANY_POD, "karpenter.sh/do-not-evict", ("true",)),
    OptOut(
        "descheduler", On.POD, DESCHEDULER + "prefer-no-eviction", None, unless=DESCHEDULER_EVICT
    ),
)

OPT_OUT_ANNOTATIONS = frozenset(
    {opt_out.key for opt_out in OPT_OUTS} | {SAFE_LOCAL_VOLUMES, DESCHEDULER_EVICT}
)


_POD_OPT_OUTS = tuple(opt_out for opt_out in OPT_OUTS if opt_out.on is not On.NODE)
_POD_OPT_OUT_KEYS = frozenset(opt_out.key for opt_out in _POD_OPT_OUTS)


def protected_for(annotations: Mapping[str, str], started: float | None, now: float) -> float:
    """For how many more seconds a pod asks not to be disrupted: 0 if not, and inf if for good."""
    if _POD_OPT_OUT_KEYS.isdisjoint(annotations):
        return 0
    age = None if started is None else now - started
    left = 0.0
    for opt_out in _POD_OPT_OUTS:
        if opt_out.applies(annotations, age):
            seconds = parse_duration(annotations[opt_out.key]) if opt_out.takes_duration else None
            left = max(left, seconds - age if seconds and age is not None else math.inf)
    return left


def is_waived(annotations: Mapping[str, str]) -> bool:
    """True if the pod may go even with no controller, with local data, or as a system pod."""
    return annotations.get(SAFE_TO_EVICT) == "true" or DESCHEDULER_EVICT in annotations
