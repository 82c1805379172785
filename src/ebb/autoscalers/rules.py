"""What every node autoscaler's file states."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from ebb.model.opt_outs import OPT_OUTS, OptOut
from ebb.model.reasons import Reason
from ebb.model.settings import AutoscalerSettings


class Cap(NamedTuple):
    """A limit that the nodes or pods of one plan share."""

    allowed: int
    reason: Reason
    """Why one more may not go."""


@dataclass(frozen=True, eq=False)
class PodRules:
    """The pods that keep their node. The defaults are the careful ones."""

    empty_dir: bool = True
    writable_host_path: bool = True
    read_only_host_path: bool = True
    system_pods: bool = True
    custom_controller_pods: bool = True
    bare_pods: bool = True
    static_pods: bool = True
    system_pods_lapse_from: tuple[int, ...] | None = None
    """From this Kubernetes version, a system pod keeps its node only for its first hour."""
    expendable_below: int | None = -10
    """A pod of a lower priority neither keeps a node nor gets one."""
    takes_waiver: bool = True
    """The autoscaler reads `safe-to-evict`, so that is the fix to name."""


class Consolidation(StrEnum):
    """When an autoscaler removes a node."""

    WHEN_EMPTY = "when-empty"
    WHEN_UNDERUSED = "when-underused"
    """As Cluster Autoscaler: once a node has been below the threshold for the delay."""
    WHEN_POSSIBLE = "when-possible"
    """As Karpenter: however full a node is, once no pod has come or gone for the delay."""


class Tuning(NamedTuple):
    """The settings of an autoscaler that decide when a node goes."""

    mode: Consolidation
    threshold: float
    delay_seconds: float
    """Infinite if it keeps even empty nodes."""
    policy: str = ""
    """A NodePool's `consolidationPolicy`, since two of them have the same mode."""
    is_frozen: bool = False
    """A NodePool's budget allows no node to go, at any time."""

    @property
    def removes_nodes(self) -> bool:
        return self.delay_seconds < math.inf and not self.is_frozen

    @property
    def delay(self) -> str:
        """In minutes where it can be, since AKS takes nothing else."""
        seconds = self.delay_seconds
        if seconds == math.inf:
            return "Never"
        return f"{seconds // 60:.0f}m" if seconds and not seconds % 60 else f"{seconds:.0f}s"

    def in_mode(self, mode: Consolidation) -> "Tuning":
        return self if mode is self.mode else self._replace(mode=mode, policy="")


@dataclass(frozen=True)
class AutoscalerFacts:
    """What ebb and its simulator need to know of one autoscaler."""

    rules: PodRules
    opt_outs: tuple[OptOut, ...] = OPT_OUTS
    """The annotations that it reads. ebb itself respects those of every tool."""
    modes: tuple[Consolidation, ...] = ()
    """Those that its users can choose for a whole cluster."""
    settings_for: Callable[[Tuning], dict[str, object]] = lambda _: {}
    """What its users must set, in its own words."""
    bolder_than_ebb: Mapping[str, bool] = field(default_factory=dict)
    """The settings of `nodes.manager` under which ebb would evict all that it evicts."""


def opt_outs_of(tool: str) -> tuple[OptOut, ...]:
    return tuple(opt_out for opt_out in OPT_OUTS if opt_out.tool == tool)


@lru_cache(maxsize=64)
def with_switches(rules: PodRules, stated: AutoscalerSettings) -> PodRules:
    switches: dict[str, Any] = {
        "empty_dir": stated.skip_nodes_with_empty_dir,
        "writable_host_path": stated.skip_nodes_with_host_path,
        "read_only_host_path": stated.skip_nodes_with_host_path,
        "system_pods": stated.skip_nodes_with_system_pods,
        "custom_controller_pods": stated.skip_nodes_with_custom_controller_pods,
        "bare_pods": stated.skip_nodes_with_bare_pods,
        "static_pods": stated.skip_nodes_with_static_pods,
        "expendable_below": stated.expendable_pods_priority_cutoff,
    }
    if stated.skip_nodes_with_system_pods:
        rules = replace(rules, system_pods_lapse_from=None)
    return replace(rules, **{name: value for name, value in switches.items() if value is not None})
