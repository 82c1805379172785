"""What every manager states."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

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
    """The manager reads `safe-to-evict`, so that is the cure to name."""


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
